package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// recheckTimeout is how long a step waits for the checks to answer again.
const recheckTimeout = 15 * time.Second

// runStep runs a step of an attempt, or a debt, once the state is saved.
func (a *Agent) runStep(ctx context.Context, task recovery.Task) {
	if task.Latch != "" && !task.Late {
		a.latch(task)
	}
	a.Log.Info(fmt.Sprintf("%s: %s.", task.Strategy, task.Text))
	select {
	case a.progress <- task.Text:
	default:
	}
	env, receipt, done := a.env(), a.save(), make(chan struct{})
	a.stepDone = done
	var resetBegan, resetEnded check.Uptime
	env.OnReset = func(began, ended check.Uptime) { resetBegan, resetEnded = began, ended }
	// What is only being put back heeds the vetoes alone.
	candidate := recovery.Candidate{Strategy: task.Strategy}
	if attempt := a.recovery.State().Attempt; attempt != nil && !task.Restoring {
		candidate = attempt.Case
	}
	env.Recheck = func(ctx context.Context) error { return a.recheck(ctx, candidate) }
	env.Latch = func(ctx context.Context) { a.latchAndSave(ctx, task) }
	go func() {
		defer close(done)
		err := receipt.Wait(ctx)
		if err != nil && !task.Restoring {
			err = fmt.Errorf("%w, since the intent cannot be saved: %w", recovery.ErrNotStarted, err)
		} else if ctx.Err() == nil {
			err = strategy.Run(ctx, env, task)
		}
		a.postUnlessEnded(ctx, func() {
			now := a.Node.Clock.Now()
			if err == nil && task.ResetsDevices {
				// The kernel rounds time stamps down, so a line of the reset's first microsecond may be newer.
				before := cmp.Or(resetBegan, task.Started, task.Since).Add(-time.Microsecond)
				a.noteReset(task.Device.Entity, before, cmp.Or(resetEnded, now))
			}
			a.recovery.Finished(err, now)
		})
	}()
}

// noteReset ends the latches of one GPU, or of all if only is empty.
func (a *Agent) noteReset(only check.Entity, began, ended check.Uptime) {
	if only == "" {
		a.health.Cured(check.CureFabricReset, began, ended, "the GPUs were reset")
	} else {
		a.health.GPUWasReset(only, began)
	}
	a.pollAgain()
}

func (a *Agent) latch(task recovery.Task) {
	o := check.Observation{Code: task.Latch, Entity: check.Entity(task.Args[0]), Message: task.LatchMessage}
	a.health.Latch(o, a.now())
}

// latchAndSave is latch for the goroutine of a step.
func (a *Agent) latchAndSave(ctx context.Context, task recovery.Task) {
	var receipt *store.Receipt
	err := a.do(func() error {
		a.latch(task)
		receipt = a.save()
		return nil
	})
	if err == nil {
		_ = receipt.Wait(ctx) // the unit is put back even if the latch cannot be saved
	}
}

// recheck polls every check, and returns what they now have against the repair.
func (a *Agent) recheck(ctx context.Context, c recovery.Candidate) error {
	var since check.Uptime
	if err := a.do(func() error {
		since, a.nextPoll = a.Node.Clock.Now(), 0
		return nil
	}); err != nil {
		return err
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		clock.Sleep(waiting, a.Node.Clock, recheckTimeout)
		cancel()
	}()
	s, _ := a.Await(waiting, func(s Snapshot) bool {
		_, settled := recovery.Recheck(c, s.input, since)
		return settled
	})
	if refusal, _ := recovery.Recheck(c, s.input, since); refusal != "" {
		return errors.New(refusal)
	}
	return nil
}

// handOver leaves it to systemd to start what a repair has stopped, since no agent may follow this one.
func (a *Agent) handOver(ctx context.Context) {
	tasks := a.recovery.Handover()
	if len(tasks) == 0 || !a.recovery.Repairing() {
		// Starts that wait for a reset which has hung could come at any time, even in a later pause.
		if owes := a.pushed.Recovery.Owes; owes != "" {
			a.Log.Warn("The agent stops, and this stays undone until it runs again: " + owes + ".")
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	var queued []string
	err := errors.New("its last step has not ended")
	// A step that is still running could yet stop a unit, or launch the reset.
	if a.stepDone == nil || closesBefore(ctx, a.stepDone) {
		queued, err = strategy.HandOver(ctx, a.env(), tasks)
	}
	if len(queued) > 0 {
		a.Log.Warn("The agent stops in the middle of a repair. Once any reset has ended, systemd starts " +
			text.Join(queued) + ". The node is not proved until the agent runs again.")
	}
	if err != nil {
		a.Log.Error("The agent stops in the middle of a repair, and units may stay down until it runs again.",
			"error", err)
	}
}

func closesBefore(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
