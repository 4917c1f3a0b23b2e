package diagnose

import (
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
	order int
	prefix
}

// before goes by the wall clock where both have it, since files may be given in any order.
func (m moment) before(other moment) bool {
	if m.wall != other.wall {
		a, b := parseTime(m.wall), parseTime(other.wall)
		if a.Year() == 0 || b.Year() == 0 {
			a, b = withoutYear(a), withoutYear(b)
		}
		// Without years, December must come before January.
		const halfYear = 183 * 24 * time.Hour
		if !a.IsZero() && !b.IsZero() && !a.Equal(b) && (a.Year() != 0 || a.Sub(b).Abs() < halfYear) {
			return a.Before(b)
		}
	}
	return m.order < other.order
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
	// first and last are those of the sections that have ended, and sectionFirst and sectionLast of the latest.
	first, last               moment
	section                   int
	sectionFirst, sectionLast moment
	// counts holds the lines by the form of time that their section began with. Each form has the same events.
	counts map[timeForm]int
	form   timeForm
	// sections holds the section in which each line was first seen, by its hash.
	sections map[uint64]int
}

// timeForm tells forms of time apart by their length and first character.
type timeForm struct {
	length  int
	numeric bool
}

func newTally(line string) *tally {
	return &tally{line: line, counts: map[timeForm]int{}, sections: map[uint64]int{}}
}

var seed = maphash.MakeSeed()

func (t *tally) add(line string, at moment, section int, job check.Job) {
	if section != t.section {
		t.endSection()
		t.section, t.sectionFirst = section, at
		t.form = timeForm{len(at.wall), at.wall != "" && isDigit(at.wall[0])}
	}
	t.sectionLast = at
	if job.PID != 0 && len(t.jobs) < check.MaxJobs && !slices.Contains(t.jobs, job) {
		t.jobs = append(t.jobs, job)
	}
	if len(t.sections) == maxRemembered && t.first.order == 0 { // no earlier section can have had it
		t.counts[t.form]++
		return
	}
	hash := maphash.Comparable(seed, [2]string{at.when(), line})
	seenIn, seen := t.sections[hash]
	if !seen && len(t.sections) < maxRemembered {
		t.sections[hash] = section
	}
	if !seen || seenIn == section {
		t.counts[t.form]++
	}
}

// endSection prefers a time of day to an uptime.
func (t *tally) endSection() {
	first, last := t.sectionFirst, t.sectionLast
	if last.before(first) { // as journalctl --reverse has them
		first, last = last, first
	}
	switch {
	case first.order == 0, first.wall == "" && t.first.wall != "":
	case t.first.order == 0, first.wall != "" && t.first.wall == "":
		t.first, t.last = first, last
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
