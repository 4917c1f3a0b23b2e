package diagnose

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
)

// maxRemembered is how many lines of one tally can be recognised when another file or section repeats them.
const maxRemembered = 1024

// moment is where a line lies in the logs.
type moment struct {
	// order counts the lines that mattered, in the order in which they were read.
	order, section int
	prefix
}

// lead is how long before other the wall clock puts m, or zero if the clocks do not tell.
func (m moment) lead(other moment) time.Duration {
	if m.wall == other.wall {
		return 0
	}
	a := parseTime(m.wall)
	b := parseTime(other.wall)
	if a.Year() == 0 || b.Year() == 0 {
		a, b = withoutYear(a), withoutYear(b)
	}
	// Without years, December must come before January.
	const halfYear = 183 * 24 * time.Hour
	if a.IsZero() || b.IsZero() || (a.Year() == 0 && a.Sub(b).Abs() >= halfYear) {
		return 0
	}
	return b.Sub(a)
}

// before goes by the wall clock where both have it, since files may be given in any order.
func (m moment) before(other moment) bool {
	if lead := m.lead(other); lead != 0 {
		return lead > 0
	}
	return m.order < other.order
}

// surelyBefore does not guess, for it lets a later line cancel a fault.
func (m moment) surelyBefore(other moment) bool {
	const widestZone = 14 * time.Hour
	lead := m.lead(other)
	sameClock := m.hasZone() == other.hasZone()
	if lead != 0 {
		return lead > widestZone || (lead > 0 && sameClock)
	}
	return m.section == other.section && m.form() == other.form() && m.order < other.order
}

func withoutYear(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.AddDate(-t.Year(), 0, 0)
}

// tally sums up the lines of one kind. A bug report has the same line from syslog, the journal and dmesg, each in a
// section of its own, and it must count once.
type tally struct {
	line string
	jobs []check.Job
	// first and last are those of the runs that have ended, and runFirst and runLast of the latest. A run is lines of
	// one section and day, so that few times have to be parsed to put logs that were joined in any order right.
	first, last       moment
	runFirst, runLast moment
	// counts holds the lines by their form of time. Each form has the same events.
	counts map[timeForm]int
	// sections holds the section in which each line was first seen, by its hash.
	sections     map[uint64]int
	firstSection int
}

func newTally(line string) *tally {
	return &tally{line: line, counts: map[timeForm]int{}, sections: map[uint64]int{}}
}

var seed = maphash.MakeSeed()

func (t *tally) add(line string, at moment, job check.Job) {
	if last := t.runLast; at.section != last.section || at.form() != last.form() || at.date() != last.date() {
		t.endRun()
		t.runFirst = at
	}
	t.runLast = at
	t.firstSection = cmp.Or(t.firstSection, at.section)
	if job.PID != 0 && len(t.jobs) < check.MaxJobs && !slices.Contains(t.jobs, job) {
		t.jobs = append(t.jobs, job)
	}
	count := max(1, at.repeats)
	if len(t.sections) == maxRemembered && at.section == t.firstSection { // no other section can have had it
		t.counts[at.form()] += count
		return
	}
	hash := maphash.Comparable(seed, [2]string{cmp.Or(at.wall, at.uptime), line})
	seenIn, seen := t.sections[hash]
	if !seen && len(t.sections) < maxRemembered {
		t.sections[hash] = at.section
	}
	if !seen || seenIn == at.section {
		t.counts[at.form()] += count
	}
}

// endRun prefers a time of day to an uptime.
func (t *tally) endRun() {
	first := t.runFirst
	last := t.runLast
	if last.before(first) { // as journalctl --reverse has them
		first, last = last, first
	}
	switch {
	case first.order == 0, first.wall == "" && t.first.wall != "":
	case t.first.order == 0, first.wall != "" && t.first.wall == "":
		t.first = first
		t.last = last
	default:
		if first.before(t.first) {
			t.first = first
		}
		if t.last.before(last) {
			t.last = last
		}
	}
}

func (t *tally) count() (most int) {
	for _, count := range t.counts {
		most = max(most, count)
	}
	return most
}
