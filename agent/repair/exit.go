package repair

import (
	"context"
	"errors"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Stop ends the runner, once the context of Start has ended and the loop has given its last turn. In the middle of a
// repair it leaves it to systemd to start what the repair has stopped, since no agent may follow this one.
func (r *Runner) Stop(ctx context.Context) {
	close(r.turns.begin)
	debts := r.machine.LeftDown()
	if len(debts) == 0 {
		// No start is queued behind a reset that has timed out. It could come at any time, even during a later pause.
		if owes := r.machine.Owes(); owes != "" {
			r.log.Warn("The agent stops, and this stays undone until it runs again: " + owes + ".")
		}
		return
	}
	var queued []string
	var err error
	// A step that is still running could yet stop a unit, or launch the reset.
	select {
	case <-r.turns.exited:
		queued, err = queueStarts(ctx, r.loop.Host().Units, debts)
	case <-ctx.Done():
		err = errors.New("its last step has not ended")
	}
	if len(queued) > 0 {
		r.log.Warn("The agent stops in the middle of a repair. Once any reset has ended, systemd starts " +
			text.Join(queued) + ". The node is not proved until the agent runs again.")
	}
	if err != nil {
		r.log.Error("The agent stops in the middle of a repair, and units may stay down until it runs again.",
			"error", err)
	}
}

// queueStarts asks systemd to start the units among the debts, and returns those whose start is queued. The reset's
// unit is ordered before them, so they wait for it.
func queueStarts(ctx context.Context, units unit.Manager, debts []recovery.Debt) (queued []string, err error) {
	// The next boot starts them.
	if stopping, _ := units.ShuttingDown(ctx); stopping {
		return nil, nil
	}
	for _, debt := range debts {
		if debt.Op != recovery.OpStart {
			continue
		}
		name := debt.Args[0]
		state, problem := units.Get(ctx, name)
		if problem != nil {
			err = errors.Join(err, problem)
			continue
		}
		cameBack := state.Phase() == unit.Running || state.Up > debt.Since
		// A job that is queued for a unit which still runs is the repair's own stop.
		if cameBack && !state.JobQueued {
			continue
		}
		if problem := units.QueueStart(ctx, name); problem != nil {
			err = errors.Join(err, problem)
			continue
		}
		queued = append(queued, name)
	}
	return queued, err
}
