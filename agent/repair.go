package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
)

// maxProgress is how many steps can wait for a slow `repair` command to show them.
const maxProgress = 64

// repair is the loop's side of recovery.
type repair struct {
	wasInGrace bool
	// task is a step that recovery has asked for and that has not been started.
	task *recovery.Task
	// progress and outcome lead to the operator who asked for a repair, and are nil if none did.
	progress chan string
	outcome  chan recovery.Outcome
	// stepDone is closed when the latest step has returned.
	stepDone chan struct{}
	// readOnly keeps any step from running.
	readOnly bool
	// stopWaiting ends the wait for the process that blocks a repair.
	stopWaiting context.CancelFunc
}

// act starts what recovery asks for. The result comes back through the inbox.
func (a *Agent) act(ctx context.Context, action recovery.Action) {
	if action.Run != nil && !a.readOnly {
		a.task = action.Run
	}
	// A latch needs its check's conditions, so just after a restart the step waits until every plugin is up or down.
	undescribed := func(p *plugin) bool { return !p.up && p.down == nil }
	if task := a.task; task != nil && (task.Latch == "" || !slices.ContainsFunc(a.plugins, undescribed)) {
		a.task = nil
		a.runStep(ctx, *task)
	}
	switch {
	case action.Look:
		a.nextPoll = 0
	case action.Judge != nil:
		a.evaluateGuards(ctx, *action.Judge)
	}
}

func (a *Agent) env() strategy.Env {
	return strategy.Env{
		Node: a.Node, Config: a.Config.Recovery, Ignored: a.Config.Platform.IgnoreGPUs, StateDir: a.Config.StateDir,
		Status: func() status.Status { return a.published.Load().Status },
		ProveGPU: func(ctx context.Context, d check.Device) error {
			if a.ProveGPU == nil {
				return a.Prove(ctx, *a.published.Load())
			}
			return a.ProveGPU(ctx, *a.published.Load(), d)
		},
		SaveReport: func(ctx context.Context) (string, error) {
			if a.SaveReport == nil {
				return "", errors.ErrUnsupported
			}
			return a.SaveReport(ctx, *a.published.Load())
		},
		Prove: func(ctx context.Context) error { return a.Prove(ctx, *a.published.Load()) },
		SaveEvidence: func(ctx context.Context) {
			if err := a.SaveEvidence(ctx, *a.published.Load()); err != nil {
				a.Log.Warn("The evidence could not be saved. The repair goes on.", "error", err)
			}
		},
	}
}

func (a *Agent) evaluateGuards(ctx context.Context, c recovery.Candidate) {
	env, receipt := a.env(), a.save()
	if a.stopWaiting != nil && !c.Manual {
		a.stopWaiting()
	}
	go func() {
		plan := strategy.EvaluateGuards(ctx, env, c, receipt.Wait(ctx))
		a.postUnlessEnded(ctx, func() {
			a.recovery.Judged(c, plan.Answers, plan.Steps, a.input(a.Node.Clock.Now()))
			if plan.WaitFor != 0 && !c.Manual {
				a.reevaluateAfter(ctx, plan.WaitFor)
			}
		})
	}()
}

// reevaluateAfter evaluates the guards again as soon as the process that blocks a repair exits.
func (a *Agent) reevaluateAfter(ctx context.Context, pid int) {
	ctx, a.stopWaiting = context.WithCancel(ctx)
	go func() {
		if a.Node.Procs.AwaitExit(ctx, pid) {
			a.post(a.recovery.Reevaluate)
		}
	}()
}

// postUnlessEnded drops the result of work that the agent's own stop cut short. The next agent takes it up.
func (a *Agent) postUnlessEnded(ctx context.Context, event func()) {
	if ctx.Err() == nil {
		a.post(event)
	}
}

func (a *Agent) answer(outcomes []recovery.Outcome) {
	for _, outcome := range outcomes {
		a.outcome <- outcome
		a.progress, a.outcome = nil, nil
	}
}

// Repair runs a repair at an operator's request, and shows each step as it begins.
// If ctx ends the repair goes on. A dry run that names no strategy also tries every rung of the ladder.
func (a *Agent) Repair(ctx context.Context, r recovery.Request, show func(step string)) (recovery.Outcome, error) {
	a.yieldProbe(ctx)
	a.expireGPUs()
	outcome, err := a.request(ctx, r, show)
	if err != nil || !r.DryRun || r.Strategy != "" {
		return outcome, err
	}
	for _, name := range strategy.Names() {
		rung := outcome
		if name != outcome.Strategy {
			rung, err = a.request(ctx, recovery.Request{Strategy: name, DryRun: true}, show)
		}
		if err != nil {
			return outcome, err
		}
		rung.Strategy, rung.Ladder = name, nil
		allowed := slices.Contains(a.published.Load().Config.Recovery.Allow, name)
		outcome.Ladder = append(outcome.Ladder, recovery.Rung{Outcome: rung, Allowed: allowed})
	}
	return outcome, nil
}

func (a *Agent) request(ctx context.Context, r recovery.Request, show func(step string)) (recovery.Outcome, error) {
	progress, outcome := make(chan string, maxProgress), make(chan recovery.Outcome, 1)
	err := a.do(func() error {
		err := a.recovery.Ask(r)
		if err == nil {
			a.progress, a.outcome = progress, outcome
		}
		return err
	})
	for err == nil {
		select {
		case step := <-progress:
			show(step)
		case result := <-outcome:
			for len(progress) > 0 {
				show(<-progress)
			}
			return result, a.do(func() error { return nil })
		case <-a.stopped:
			err = errStopped
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return recovery.Outcome{}, err
}
