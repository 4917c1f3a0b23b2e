package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Result is what the logs show.
type Result struct {
	Verdict  status.Verdict `json:"verdict"`
	Findings []Finding      `json:"findings"`
	// Events are the errors that raise nothing.
	Events []Event `json:"events"`
	Files  []File  `json:"files"`
	// Notes say what bears on the verdict, and Limits what logs cannot show.
	Notes  []string `json:"notes"`
	Limits []string `json:"limits"`
}

// Occurrences is how often something was logged. The times are as the log has them, and empty if it has none.
type Occurrences struct {
	Count int    `json:"count"`
	First string `json:"first"`
	Last  string `json:"last"`
}

// Finding is one cause. A GPU is named by its PCI address, since logs do not tell its number.
type Finding struct {
	status.Key
	Severity check.Severity `json:"severity"`
	Message  string         `json:"message"`
	Occurrences
	Evidence []string         `json:"evidence"`
	Jobs     []check.Job      `json:"jobs,omitempty"`
	Device   check.Device     `json:"device,omitzero"`
	Symptoms []status.Symptom `json:"symptoms,omitempty"`
	Remedy   check.Remedy     `json:"remedy"`
	NextStep string           `json:"next_step"`
	// Note says what the logs show to have happened since.
	Note string `json:"note,omitempty"`
}

// Event is an Xid or SXid that raises nothing.
type Event struct {
	Kind    check.EventKind `json:"kind"`
	Number  int             `json:"number"`
	Entity  check.Entity    `json:"entity"`
	Summary string          `json:"summary"`
	Occurrences
	Jobs []check.Job `json:"jobs,omitempty"`
}

func (t *tally) occurrences() Occurrences {
	return Occurrences{t.count(), text.Line(t.first.when()), text.Line(t.last.when())}
}

// inOrder lists keys by when each was first logged.
func inOrder(tallies map[key]*tally) []key {
	for _, t := range tallies {
		t.endRun()
	}
	return slices.SortedFunc(maps.Keys(tallies), func(a, b key) int {
		return cmp.Compare(tallies[a].first.order, tallies[b].first.order)
	})
}

// Result judges all that has been read.
func (l *Logs) Result() Result {
	r := Result{Findings: []Finding{}, Events: []Event{}, Files: l.files, Notes: []string{}, Limits: l.limits()}
	for _, k := range inOrder(l.harmless) {
		e := l.events[k]
		t := l.harmless[k]
		kind := check.EventXid
		if e.Kind == kmsg.SXid {
			kind = check.EventSXid
		}
		summary := e.Summary(l.kernel.Xids)
		r.Events = append(r.Events, Event{kind, e.Number, check.Entity(e.Address), summary, t.occurrences(), t.jobs})
	}
	// A fault from before the driver was last loaded is not the cause of one since.
	keys := inOrder(l.faults)
	earlier := func(k key) bool { return k.fm == "" && l.loadedSince(l.faults[k]) }
	present := slices.DeleteFunc(slices.Clone(keys), earlier)
	past := slices.DeleteFunc(keys, func(k key) bool { return !earlier(k) })
	r.Findings = l.withReported(slices.Concat(
		l.findings(present, l.savedLog(present, &r)), l.findings(past, l.savedLog(past, &r))))
	if l.faults[key{fm: fm.NothingToDo}] != nil && !l.hasSwitches {
		r.Notes = append(r.Notes, "Fabric Manager found no switch. That is a fault only if the board has NVSwitches.")
	}
	r.Verdict = cmp.Or(l.reported.Verdict, status.Healthy)
	if len(l.reported.Checks) == 0 || r.Verdict == status.NotApplicable {
		r.Verdict = status.Healthy // no agent ran, or it saw no GPU, so the logs alone decide
	} else if !r.Verdict.Usable() {
		r.Notes = append(r.Notes, "When the report was written, the agent said: "+text.Line(l.reported.Headline()))
	}
	if len(r.Findings) > 0 && r.Findings[0].Severity == check.Fatal {
		r.worsen(status.Unhealthy)
	} else if len(r.Findings) > 0 {
		r.worsen(status.Warning)
	}
	l.noteFiles(&r)
	return r
}

func (r *Result) worsen(to status.Verdict) {
	if to.WorseThan(r.Verdict) {
		r.Verdict = to
	}
}

func (l *Logs) noteFiles(r *Result) {
	doubts := 0
	doubt := func(note string) {
		r.worsen(status.Unknown)
		r.Notes = slices.Insert(r.Notes, doubts, note)
		doubts = doubts + 1
	}
	for _, f := range l.files {
		switch {
		case f.Error != "":
			doubt(fmt.Sprintf("%s could not be read to its end: %s.", f.Name, f.Error))
		case f.Known == 0:
			doubt(f.Name + " has no line that fabricwarden knows: none from NVIDIA's driver or Fabric Manager.")
		}
		if f.Quoted > 0 {
			doubt(fmt.Sprintf("%s has the words of a fault in %s that the kernel does not seem to have written. "+
				"If it did, cut off what comes before NVRM or nvidia-nvswitch.", f.Name, text.Count(f.Quoted, "line")))
		}
		if f.Damaged > 0 {
			doubt(fmt.Sprintf("%s has an Xid that is cut short or joined to another in %s. Get the log afresh.",
				f.Name, text.Count(f.Damaged, "line")))
		}
		if f.Skipped > 0 {
			r.Notes = append(r.Notes,
				fmt.Sprintf("%s: skipped %s longer than %d KiB.", f.Name, text.Count(f.Skipped, "line"), MaxLine>>10))
		}
	}
	for _, k := range inOrder(l.unjudged) {
		if t := l.unjudged[k]; k.fm == "" || !l.configuredSince(t) {
			doubt("Only `fabricwarden check` on the node can tell whether this error still matters: " + t.line)
		}
	}
	if l.overflowed {
		doubt(fmt.Sprintf("The logs have more than %d kinds of error, and the rest are left out.", maxTallies))
	}
}

func (l *Logs) limits() []string {
	limits := []string{
		"Logs do not show the present state: whether Fabric Manager runs, links and ports are up, " +
			"GPUs are missing or slowed, or a reset has cured a fault since. `fabricwarden check` on the node does.",
	}
	if !l.hasKernel {
		limits = append(limits, "There is no line of the driver's, so Xids cannot be seen. Add the output of `dmesg`.")
	}
	if !l.hasFM {
		limits = append(limits, "There is no line of Fabric Manager's. On a board with NVSwitches, add its log.")
	}
	return limits
}
