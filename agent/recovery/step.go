package recovery

import (
	"errors"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
)

// Op tells a strategy what a step does. The machine only compares it.
type Op string

// Step is one part of a plan. It is data, saved with the attempt, so that another agent can carry on.
//
// Steps run in order. After a failure only those run that have If set: they put back what was changed.
// One of those that does not work is still owed when the attempt ends, and so is the proof.
type Step struct {
	Op   Op       `json:"op"`
	Args []string `json:"args,omitempty"`
	Text string   `json:"text"`
	// If makes the step run exactly when a step with that Op has begun; Unless, only if none with that Op is done.
	If     Op `json:"if,omitempty"`
	Unless Op `json:"unless,omitempty"`
	// Resumable steps are run again if the agent dies in them. For any other that is a failure.
	Resumable bool `json:"resumable,omitempty"`
	// ResetsDevices says that once the step is done, GPU errors from before it no longer count.
	ResetsDevices bool `json:"resets_devices,omitempty"`
	// Latch is a condition that the step causes. It is latched before the step runs, or by a late step itself.
	Latch        check.Code `json:"latch,omitempty"`
	LatchMessage string     `json:"latch_message,omitempty"`
	// Proof steps come last, and run once a fresh poll has found the node well.
	// One with Args proves only the GPU that they name.
	Proof bool `json:"proof,omitempty"`
	// AwaitsBoot marks the step that the next boot ends.
	AwaitsBoot bool `json:"awaits_boot,omitempty"`

	// Effect is what the step does to the node. Restores is the unit that it starts again, or Node for a setting.
	Effect   Effect       `json:"effect,omitempty"`
	Restores check.Entity `json:"restores,omitempty"`
	// OwedAfter makes a step owed, whatever fails in between, once a step with that Op is done.
	OwedAfter Op `json:"owed_after,omitempty"`
	// Optional steps hold up neither the steps after them nor the proof if they fail.
	Optional bool `json:"optional,omitempty"`

	Progress Progress `json:"progress,omitempty"`
	// Error is why the step did not work.
	Error string `json:"error,omitempty"`
	// Started is when the step first began.
	Started check.Uptime `json:"started,omitempty"`
}

// Effect is how much a step changes. The zero value is the most: it touches the GPUs or the unit under repair.
// From then on the attempt counts against the budget, and owes its proof.
type Effect string

// The lesser effects.
const (
	// Passive steps only read, wait or lock.
	Passive Effect = "passive"
	// Reversible steps stop a monitor or change a setting, which a later step puts back.
	Reversible Effect = "reversible"
)

// Progress is how far a step has come. The zero value means not reached.
type Progress string

// The kinds of progress.
const (
	Skipped Progress = "skipped"
	Begun   Progress = "begun"
	Done    Progress = "done"
	Broke   Progress = "failed"
)

// Task is a step to run now.
type Task struct {
	Strategy check.Remedy
	Step
	Devices []check.Device
	// FabricUnit, Device and Cure are those of the repair.
	FabricUnit check.Entity
	Device     check.Device
	Cure       check.Cure
	// Resumed says that an earlier agent began the step, or that it is a debt.
	Resumed bool
	// Restoring says that the step puts the node back together, and so runs even if it cannot be saved first.
	Restoring bool
	// Late says that the plan is from an earlier agent or attempt, so that the node may have changed since.
	Late bool
	// Owed says that it is a debt.
	Owed bool
	// Since is when the attempt began, or zero if that was in an earlier boot.
	Since check.Uptime
}

// ErrNotStarted is wrapped by the result of a step that changed nothing, so that nothing is put back for it.
var ErrNotStarted = errors.New("not started")

// ErrChecksOnly is wrapped by a proof that had no way to copy bytes. It passes on the word of the checks alone.
var ErrChecksOnly = errors.New("no bytes were copied")

func worked(err error) bool { return err == nil || errors.Is(err, ErrChecksOnly) }

func (s Step) provesAll() bool { return s.Proof && len(s.Args) == 0 }

func (s Step) howProved(err error) string {
	switch {
	case err != nil:
		return "by the checks alone: " + err.Error()
	case !s.provesAll():
		return "with real copies on that GPU, and to each idle peer"
	}
	return "with real copies between the GPUs"
}

// ErrTimedOut is wrapped by a step that would hang again if it were tried again. Only a last resort
// can follow it.
var ErrTimedOut = errors.New("timed out")

// Attempt is a repair in progress.
type Attempt struct {
	Case
	Steps   []Step       `json:"steps"`
	Started check.Uptime `json:"started"`
	// Failure is the first thing that went wrong.
	Failure  string `json:"failure,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// Postponed says that the Failure is only a proof that could not run yet, and Proved how the proof passed.
	Postponed bool   `json:"postponed,omitempty"`
	Proved    string `json:"proved,omitempty"`
	// WasFailed is why the state was failed when an operator began the attempt.
	WasFailed string `json:"was_failed,omitempty"`
	// Hung says that it ended with a step that timed out and still runs.
	Hung bool `json:"hung,omitempty"`
	// BeforeBoot is how long it had run when the node rebooted for it. Started is zero from then on.
	BeforeBoot time.Duration `json:"before_boot,omitempty"`
}

func (a *Attempt) clone() *Attempt {
	if a == nil {
		return nil
	}
	c := *a
	c.Steps = slices.Clone(a.Steps)
	return &c
}

func (a *Attempt) fail(why string) {
	if a.Failure == "" {
		a.Failure = why
	}
}

func (a *Attempt) has(op Op, progress ...Progress) bool {
	return slices.ContainsFunc(a.Steps, func(s Step) bool {
		return s.Op == op && slices.Contains(progress, s.Progress)
	})
}

func (a *Attempt) due(s Step) bool {
	if s.Unless != "" && a.has(s.Unless, Done) {
		return false
	}
	if s.If != "" {
		return a.has(s.If, Done, Broke)
	}
	return a.Failure == ""
}

// current returns the step that is running or is next to run, or nil.
func (a *Attempt) current() *Step {
	for i := range a.Steps {
		s := &a.Steps[i]
		switch {
		case s.Progress == Begun, s.Progress == "" && a.due(*s):
			return s
		case s.Progress == "":
			s.Progress = Skipped
		}
	}
	return nil
}

// touched reports whether the attempt may have changed the GPUs or the unit under repair.
func (a *Attempt) touched() bool {
	touches := func(s Step) bool { return s.If == "" && s.Effect == "" && !s.Proof && s.ran() }
	return slices.ContainsFunc(a.Steps, touches)
}

func (s Step) ran() bool { return s.Progress == Begun || s.Progress == Done || s.Progress == Broke }

// calledOff reports whether the attempt ended before it had tried anything that it could not put back.
func (a *Attempt) calledOff() bool {
	broke := func(s Step) bool { return s.If == "" && s.Effect == Reversible && s.Progress == Broke && !s.Optional }
	return a.Failure != "" && !a.touched() && !slices.ContainsFunc(a.Steps, broke)
}

func (a *Attempt) stoppedAny() bool {
	return slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Effect == Reversible && s.ran() })
}

// owed lists the steps that must still be done if the attempt ends now.
func (a *Attempt) owed() []Step {
	return slices.DeleteFunc(slices.Clone(a.Steps), func(s Step) bool {
		switch {
		case s.Progress == Done, s.Unless != "" && a.has(s.Unless, Done):
			return true
		case s.Proof:
			return !a.touched()
		case s.If != "":
			return !a.has(s.If, Begun, Done, Broke)
		}
		return s.OwedAfter == "" || !a.has(s.OwedAfter, Done)
	})
}

// unrestored is the first optional step that was owed and did not work, or "".
func (a *Attempt) unrestored() string {
	for _, s := range a.owed() {
		if s.Optional && s.Error != "" {
			return s.Text + ": " + s.Error
		}
	}
	return ""
}

func (a *Attempt) progress() string {
	if i := slices.IndexFunc(a.Steps, func(s Step) bool { return s.Progress == Begun }); i >= 0 {
		return a.Steps[i].Text
	}
	return "verify with a fresh poll"
}

// rebooted ends the steps that wait for this boot, and reports whether the attempt had asked for it.
func (a *Attempt) rebooted(uptime check.Uptime) bool {
	i := slices.IndexFunc(a.Steps, func(s Step) bool { return s.AwaitsBoot && s.Progress != Done })
	if i < 0 || !a.touched() || a.Failure != "" {
		return false
	}
	for n := range a.Steps[:i+1] {
		a.Steps[n].Progress = Done
	}
	a.BeforeBoot, a.Started = max(0, uptime.Sub(a.Started)), 0
	return true
}
