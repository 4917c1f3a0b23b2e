package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// The keys of the problems with the configuration: at the latest reload, and at the start.
const (
	reloadProblem = "reload"
	configProblem = "configuration"
)

// settleWait is how long a command waits for the polls that it caused, so that the next `status` shows them.
const settleWait = 5 * time.Second

// ReloadConfig reads the configuration again. If it is bad the old one stays, and the status says so.
func (a *Agent) ReloadConfig(ctx context.Context) error {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	current, err := a.Latest(ctx)
	if err != nil {
		return err
	}
	c, err := a.Reload()
	if err == nil && (c.StateDir != current.Config.StateDir || c.RuntimeDir != current.Config.RuntimeDir) {
		err = errors.New("[paths] has changed, which takes a restart")
	}
	return a.do(func() error {
		if err != nil {
			problem := text.Line("the new configuration was refused, and the old one stays: " + err.Error())
			a.setProblem(reloadProblem, problem)
			return err
		}
		a.setProblem(reloadProblem, "")
		a.setProblem(configProblem, "")
		a.reloaded = c
		a.Log.Info("The configuration was reloaded.")
		return nil
	})
}

// NoteScheduler shows what an integration has to say, until it says something else. An empty note is taken away.
func (a *Agent) NoteScheduler(s status.Scheduler) error {
	s.Name = text.Line(s.Name)
	s.Note = text.Line(s.Note)
	return a.do(func() error {
		if s.Note != "" && !slices.Contains(a.schedulers, s) {
			a.Log.Info(s.Name + ": " + s.Note + ".")
		}
		replaced := func(other status.Scheduler) bool { return other.Name == s.Name }
		a.schedulers = slices.DeleteFunc(slices.Clone(a.schedulers), replaced)
		if s.Note != "" {
			a.schedulers = append(a.schedulers, s)
		}
		a.schedulerSyncs++
		return nil
	})
}

// Clear records that an operator has repaired the node: for one code, or for all if code is empty.
// With counts, it also forgets which devices the node should have.
func (a *Agent) Clear(ctx context.Context, code check.Code, counts bool) error {
	a.expireGPUs()
	var receipt *store.Receipt
	err := a.do(func() error {
		codes := a.health.Codes()
		for _, own := range recovery.Conditions() {
			codes = append(codes, own.Code)
		}
		if code != "" && !slices.Contains(codes, code) {
			return fmt.Errorf("there is no code %s%s", text.Line(string(code)), text.SuggestCode(code, codes))
		}
		owed := a.runner.Record().State().Owes()
		if err := a.runner.Clear(code); err != nil {
			return err
		}
		a.health.Clear(code, a.Node.Clock.Now())
		cleared := "latches and budgets"
		if code != "" {
			cleared = string(code) + " and the budgets"
		} else if owed {
			cleared = "latches, budgets and what a repair still owed"
		}
		if counts {
			a.health.ForgetDevices()
			a.State.Learned = nil
			cleared += ", and the learned counts"
		}
		a.emit(status.Transition{Event: status.Action, Message: "An operator cleared " + cleared + "."})
		a.pollAgain()
		receipt = a.save()
		return nil
	})
	if err == nil {
		err = errors.Join(a.OnClear(code), a.do(func() error {
			a.pollAgain()
			return nil
		}))
	}
	if err != nil {
		return err
	}
	settling, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	_, _ = a.Await(settling, func(s Snapshot) bool { return s.Settled })
	return receipt.Wait(ctx)
}

// expireGPUs has the next poll read even the GPUs that must be booted for it, since an operator is at work on the node.
func (a *Agent) expireGPUs() {
	if err := a.Node.GPUs.Expire(); err != nil {
		a.Log.Warn("Idle GPUs without persistence mode may not be read again for ten minutes.", "error", err)
	}
}
