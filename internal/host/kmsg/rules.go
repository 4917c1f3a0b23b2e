package kmsg

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// RuleMatch is the code under which a Reader hears of lines that match a site's rules. It is no condition.
const RuleMatch check.Code = "RULE_MATCH"

// matches holds the latest lines that each rule has matched, by its name.
type matches map[string][]Event

// processReport captures the kernel's own words in its report of a process that crashed or ran out of memory. They
// follow the name of the process, and may come before that of its file. Any user can choose both.
var processReport = sync.OnceValue(func() *regexp.Regexp {
	const crash = `\[\d+\]:? (?:segfault at|general protection|trap |unhandled exception)`
	const memory = ` invoked oom-killer: |: page allocation failure: `
	return regexp.MustCompile(`^.{1,67}((?:` + crash + `|` + memory + `).*?)(?: in .*)?$`)
})

// matchRules names the rules that a line matches, without the help of words that a user chose.
func matchRules(rules site.Matcher, line []byte) []string {
	if rules == nil || len(line) == 0 {
		return nil
	}
	line = bytes.TrimLeft(line, " ")
	names := rules(line)
	if names != nil {
		if parts := processReport().FindSubmatch(line); parts != nil {
			return rules(parts[1])
		}
	}
	return names
}

func (l *Log) applyRules(r record) {
	for _, name := range matchRules(l.Rules, r.body) {
		l.keepMatch(name, l.dated(Event{Line: text.Line(string(r.body))}, r.position, l.drained))
	}
}

func (l *Log) keepMatch(rule string, e Event) {
	kept := l.matches[rule]
	i, _ := slices.BinarySearchFunc(kept, e, func(a, b Event) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.stamp, b.stamp))
	})
	kept = slices.Insert(kept, i, e)
	l.matches[rule] = slices.Delete(kept, 0, max(0, len(kept)-site.MaxCount))
	l.quietFrom = max(l.quietFrom, e.Seq+1)
	l.changes[RuleMatch]++
}

// from returns the matches that a cursor has not passed.
func (m matches) from(c Cursor) map[string][]Event {
	unseen := map[string][]Event{}
	for rule, events := range m {
		unseen[rule] = slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Seq < c.Seq })
	}
	return unseen
}

// applyRules takes an entry of the journal, which gives the newest first.
func (s *stretchSearch) applyRules(rules site.Matcher, entry Entry) {
	if entry.Stamp == s.after.stamp || entry.Stamp == s.before.stamp {
		return // it was read from the ring
	}
	for _, name := range matchRules(rules, []byte(entry.Line)) {
		if len(s.matches[name]) < site.MaxCount {
			s.matches[name] = append(s.matches[name], Event{Line: text.Line(entry.Line), stamp: entry.Stamp})
		}
	}
}
