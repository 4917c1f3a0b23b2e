package recovery_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// resetPlan has each kind of step that a reset has.
var resetPlan = []recovery.Step{
	{Op: "check", Text: "check"},
	{Op: "stop", Text: "stop"},
	{Op: "reset", Text: "reset", Resumable: true, ResetsDevices: true},
	{Op: "await", Text: "await", If: "reset", Unless: "reset"},
	{Op: "setup", Text: "setup"},
	{Op: "start", Text: "start", If: "stop"},
	{Op: "prove", Text: "prove", Proof: true, Resumable: true},
}

// newReset is a node that the reset step cures, and on which the steps in errs fail.
func newReset(t *testing.T, errs map[string]error) *rig {
	t.Helper()
	r := newRig(t)
	r.plan = resetPlan
	r.find(fatal)
	r.onStep = func(task recovery.Task) error {
		if task.Text == "reset" && errs["reset"] == nil {
			r.find()
		}
		return errs[task.Text]
	}
	return r
}

func TestAfterAFailureOnlyRestoringStepsRun(t *testing.T) {
	notStarted := fmt.Errorf("%w: the disk is full", recovery.ErrNotStarted)
	for name, c := range map[string]struct {
		errs map[string]error
		want []string
	}{
		"none":           {nil, []string{"check", "stop", "reset", "setup", "start", "prove"}},
		"check":          {map[string]error{"check": errBroke}, []string{"check"}},
		"stop":           {map[string]error{"stop": errBroke}, []string{"check", "stop", "start"}},
		"stop not begun": {map[string]error{"stop": notStarted}, []string{"check", "stop"}},
		"reset":          {map[string]error{"reset": errBroke}, []string{"check", "stop", "reset", "await", "start"}},
		"prove": {
			map[string]error{"prove": errBroke}, []string{"check", "stop", "reset", "setup", "start", "prove"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReset(t, c.errs)
			r.run(0)
			r.wantSteps(c.want...)
			r.wantLogged(1-len(c.errs), "succeeded")
			r.wantLogged(len(c.errs), "failed after")
		})
	}
}

func TestTheFirstFailureIsTheOneReported(t *testing.T) {
	r := newReset(t, map[string]error{"stop": errBroke, "start": errBroke})
	r.run(0)
	r.wantLogged(1, "failed after 0s: stop: it broke.")
}

func TestOnlyStepsThatRestoreMayRunUnsaved(t *testing.T) {
	for name, c := range map[string]struct {
		errs map[string]error
		want string
	}{
		"after a reset":   {nil, "[setup start prove]"},
		"after a failure": {map[string]error{"stop": errBroke}, "[start]"},
	} {
		r := newReset(t, c.errs)
		r.run(0)
		var got []string
		for _, task := range r.tasks {
			if task.Restoring {
				got = append(got, task.Text)
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestANewAgentCarriesOn(t *testing.T) {
	t.Run("a resumable step runs again", func(t *testing.T) {
		r := newReset(t, nil)
		r.dieIn("reset")
		r.wantSteps("check", "stop", "reset")
		r.restart()
		if s := r.Status(r.in); !r.Repairing() || s.Detail != "reset" || s.Attempts != 1 {
			t.Errorf("got %+v", s)
		}
		r.run(0)
		if len(r.tasks) == 0 || !r.tasks[0].Resumed || !r.tasks[0].Restoring {
			t.Errorf("got %+v", r.tasks)
		}
		r.wantSteps("reset", "setup", "start", "prove")
		r.wantPhase(status.PhaseHealthy)
	})
	t.Run("any other has failed", func(t *testing.T) {
		r := newReset(t, nil)
		r.dieIn("stop")
		r.wantSteps("check", "stop")
		r.run(0)
		r.wantSteps("start", "prove")
		r.wantLogged(1, "stop: the agent was stopped")
	})
	t.Run("no step towards a reset begins", func(t *testing.T) {
		r := newReset(t, nil)
		for len(r.tasks) < 2 {
			r.turn()
		}
		r.wantSteps("check", "stop")
		r.restart()
		r.run(0)
		r.wantSteps("start")
		r.wantLogged(1, "the agent was stopped")
	})
}

func TestAResetThatTimesOutGetsNoSecondTry(t *testing.T) {
	r := newReset(t, map[string]error{"reset": recovery.ErrTimedOut})
	r.run(time.Hour)
	r.wantSteps("check", "stop", "reset", "await", "start")
	r.wantPhase(status.Failed)
	r.wantLogged(1, "failed after")
}

func TestARepairCountsOnlyOnceItIsVerified(t *testing.T) {
	mild := warning
	mild.Remedy = check.Operator
	for name, c := range map[string]struct {
		finding status.Finding
		// after is what the repair leaves behind on a node that it has otherwise cured.
		after   func(*rig)
		failure string
	}{
		"cured":                 {fatal, func(*rig) {}, ""},
		"another warning":       {fatal, func(r *rig) { r.find(mild) }, ""},
		"a fault elsewhere":     {warning, func(r *rig) { r.in.Seen = []status.Finding{needsReboot} }, ""},
		"still seen":            {warning, func(r *rig) { r.find(warning) }, "UNIT_DOWN is seen on a.service"},
		"another fatal finding": {fatal, func(r *rig) { r.find(needsReboot) }, "GPU_LOST is seen on gpu1"},
		"a check is unknown":    {fatal, func(r *rig) { unavailable("units")(&r.in) }, "the units check cannot see"},
		"no fresh poll":         {fatal, func(r *rig) { r.silent = "units" }, "the checks have not answered again"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.plan = append(r.plan, recovery.Step{Op: "prove", Text: "prove", Proof: true})
			r.find(c.finding)
			r.onStep = func(task recovery.Task) error {
				if task.Text == "fix" {
					r.find()
					c.after(r)
				}
				return nil
			}
			r.run(4 * time.Second)
			if c.failure == "" {
				r.wantSteps("fix", "prove")
				r.wantLogged(1, "verified by a fresh poll")
				r.wantPhase(status.PhaseHealthy)
				return
			}
			r.wantSteps("fix")
			r.run(4 * time.Second)
			r.wantLogged(1, "failed after 5s: not verified within 5s: "+c.failure)
			r.wantLogged(0, "succeeded")
		})
	}
}

func TestVerificationPollsUntilTheNodeIsUp(t *testing.T) {
	r := newRig(t)
	r.find(fatal)
	r.onStep = func(recovery.Task) error { return nil }
	r.run(3500 * time.Millisecond)
	r.wantPhase(status.Recovering)
	if age := r.in.Now.Sub(r.in.FreshAsOf["links"]).Round(time.Millisecond); age != 500*time.Millisecond {
		t.Errorf("the last poll is %s old, want one every second", age)
	}
	r.find()
	r.run(0)
	r.wantPhase(status.PhaseHealthy)
}

func TestASuccessWithOtherFindingsEndsInDegraded(t *testing.T) {
	r := newRig(t)
	r.find(warning)
	r.onStep = func(recovery.Task) error {
		r.find(needsReboot)
		return nil
	}
	r.run(0)
	r.wantLogged(1, "succeeded")
	r.wantLogged(0, "to healthy")
	r.wantPhase(status.Degraded)
}
