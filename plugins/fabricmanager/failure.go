package fabricmanager

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// shortRun is how soon a run must end to count as a failed start, if it does not log that it configured the fabric.
const shortRun = time.Minute

// failedStart is the latest start, if it failed.
type failedStart struct {
	Run string `json:"run"`
	// Words is a checksum of what it said, and Before that of the failed start before it. Zero is for no words.
	Words  uint32 `json:"words,omitempty"`
	Before uint32 `json:"before,omitempty"`
	// Since is when a start was first seen to fail with these words.
	Since check.Uptime `json:"since,omitempty"`
}

func (s *failedStart) note(failure fm.Failure, now check.Uptime) {
	if failure.Run != s.Run {
		s.Run, s.Before = failure.Run, s.Words
	}
	if words := failure.Checksum(); words != s.Words {
		s.Words, s.Since = words, now
	}
}

func (s *failedStart) repeated() bool { return s.Words != 0 && s.Words == s.Before }

// noteStart remembers how the latest start failed, until one works.
func (m *memory) noteStart(f facts) {
	if !f.ours() || f.causePending {
		return
	}
	u := f.unit
	configured := m.Log.Latest[fm.Configured].At >= max(1, u.Started.Add(-fm.LogPrecision))
	failure, stayedUp := m.residentFailure(f)
	switch {
	case stayedUp:
		m.Failed.note(failure, f.now)
	case f.running() && (configured || f.now.Sub(u.Up) >= shortRun):
		m.Failed = failedStart{}
	case f.failure.Run != fm.RunOf(u):
	case u.Up >= u.Started && (configured || u.Down.Sub(u.Up) >= shortRun):
		m.Failed = failedStart{}
	default:
		m.Failed.note(f.failure, f.now)
	}
}

// residentFailure is that of a run that failed to configure the fabric and stayed up.
func (m *memory) residentFailure(f facts) (fm.Failure, bool) {
	line, failed := m.failedToConfigure(f.started())
	if !failed || !f.running() {
		return fm.Failure{}, false
	}
	return fm.Failure{Run: fm.RunOf(f.unit), Cause: line, Lines: fm.LastLines(f.started(), m.Log)}, true
}

// giveUp keeps a start that has failed twice in the same way from being tried so again. A reset may still help,
// unless one came between the failures, and then a reboot may.
func (m *memory) giveUp(f facts, o *check.Observation) {
	if !m.Failed.repeated() || m.Failed.Run != fm.RunOf(f.unit) {
		return
	}
	o.Remedy = check.Operator
	switch {
	case f.lastReset >= m.Failed.Since:
		o.Cure = check.CureReboot
	case !f.running() && vetoes(f) == nil:
		o.Remedy = check.FabricReset
	}
	o.NextStep = "Two starts in a row failed with the same words, so another like them would too. " +
		"Mend what the evidence names, then run " + m.startCommand(f) + "."
}

// lastWords are the last lines of the run that is down, even if it left none in the journal.
func (m *memory) lastWords(f facts) []string {
	if f.failure.Run == fm.RunOf(f.unit) {
		return f.failure.Evidence()
	}
	if f.unit.Phase() == unit.Stopped {
		return fm.Failure{Cause: f.failure.Cause}.Evidence()
	}
	began := max(f.unit.Started, m.Configurer.Started)
	return fm.Failure{Cause: f.failure.Cause, Lines: fm.LastLines(began, m.Log)}.Evidence()
}

// switchesAtFault reports whether the nvswitch check will name the cause of the failure.
func (f facts) switchesAtFault() bool {
	return f.failure.Cause.Kind == fm.WrongTopology || (f.failure.Run != "" && f.hardware.BoardLacksSwitches())
}

func (m *memory) whyItFailed(f facts) []check.Observation {
	var o check.Observation
	line, evidence := f.failure.Cause, slices.Concat(f.lacking, f.failure.Evidence())
	switch {
	case line.Kind == fm.VersionMismatch:
		o = observeLine(line)
		if f.installed != "" && f.installed == f.hardware.Driver.Version {
			o.NextStep = "The versions match now, at " + f.installed + ". Start Fabric Manager with " + startAgain + "."
		}
	case f.switchesAtFault():
		return nil
	case line.Kind == fm.Prerequisite && len(f.hardware.Switches) > 0:
		o = observeLine(line)
		o.NextStep = "Install the program or load the module that the evidence names, then run " + startAgain + "."
	case line.Kind == fm.BadConfig, line.Kind == fm.Prerequisite:
		o = observeLine(line)
	case len(f.lacking) > 0 && !f.mismatched():
		message := "Fabric Manager cannot start: " + strings.Join(f.lacking, ", and ")
		o = check.Observation{Code: prerequisiteMissing.Code, Message: message}
	case line.Kind == fm.NothingToDo:
		o = observeLine(line)
	case f.mismatched() && f.unit.Phase() == unit.Crashed:
		message := fmt.Sprintf("Fabric Manager %s does not match driver %s", f.installed, f.hardware.Driver.Version)
		o = check.Observation{Code: versionMismatch.Code, Message: message}
		evidence = slices.Concat([]string{f.unit.Evidence()}, f.failure.Evidence())
	default:
		return nil
	}
	o.Evidence, o.NextStep = evidence, strings.ReplaceAll(nextStep(o), startAgain, m.startCommand(f))
	return []check.Observation{o}
}
