package strategy

import (
	"context"
	"errors"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// start starts a unit even if it has hit its start limit, and gives it all of its own timeout.
func start(ctx context.Context, env Env, task recovery.Task) error {
	name := task.Args[0]
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := getUnitWithRetry(asking, env, name)
	// systemd may have started Fabric Manager on the word of an agent that was stopping.
	if task.Late && !task.Owed && (err != nil || state.Started > task.Since) {
		latch(ctx, env, task)
	}
	if err != nil || state.Phase() == unit.Running {
		return err
	}
	if task.Late && state.Phase() != unit.Starting {
		if !stillOwed(state, task) {
			return nil
		}
		if err := mayStartLate(ctx, env, task); err != nil {
			return notStarted(err)
		}
		latch(ctx, env, task)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	asking, cancel = context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := env.Units.ResetFailed(asking, name); err != nil {
		return err
	}
	timeout := state.StartTimeout + jobTimeout
	starting, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("its start job did not end"))
	defer cancel()
	return env.Units.Start(starting, name)
}

// stillOwed is false for a unit that is down, but no longer because the repair stopped it.
func stillOwed(state unit.State, task recovery.Task) bool {
	switch {
	case task.Since == 0 && state.FileState == "disabled":
		return false // the reboot would have left it down anyway
	case state.Phase() == unit.Stopped:
		return state.Started <= task.Since
	}
	// A Fabric Manager that came up and crashed needs another reset, and not just a start.
	return state.Name != string(task.FabricUnit) || state.Up <= task.Since
}

// mayStartLate checks the guards again for a start that was planned by an earlier agent or attempt.
func mayStartLate(ctx context.Context, env Env, task recovery.Task) error {
	if task.Resumed {
		if err := undisturbed(ctx, env); err != nil {
			return err
		}
	}
	if task.Args[0] != string(task.FabricUnit) {
		return nil
	}
	if err := vetoed(ctx, env); err != nil {
		return err
	}
	// A start with no reset before it can abort a job.
	if task.Unless != "" && task.Since > 0 {
		_, err := foreignHolders(ctx, env, env.Config.AllClients(), task.Devices)
		return err
	}
	return nil
}

func latch(ctx context.Context, env Env, task recovery.Task) {
	if task.Latch != "" && env.Latch != nil {
		env.Latch(ctx)
	}
}

// getUnitWithRetry reads a unit, and retries until ctx ends, since the bus may be restarting.
func getUnitWithRetry(ctx context.Context, env Env, name string) (unit.State, error) {
	for {
		state, err := env.Units.Get(ctx, name)
		if err == nil || !clock.Sleep(ctx, env.Clock, time.Second) {
			return state, err
		}
	}
}

// HandOver asks systemd to start the units that a repair has stopped, for an agent that stops before it can.
// The reset's unit is ordered before them, so they wait for it. It returns the units whose start is queued.
func HandOver(ctx context.Context, env Env, tasks []recovery.Task) (queued []string, err error) {
	if stopping, _ := env.Units.ShuttingDown(ctx); stopping {
		return nil, nil // the next boot starts them
	}
	for _, task := range tasks {
		if task.Op != opStart {
			continue
		}
		name := task.Args[0]
		state, problem := env.Units.Get(ctx, name)
		if problem == nil && (state.Phase() == unit.Running || state.Up > task.Since) && !state.JobQueued {
			continue
		}
		if problem == nil {
			problem = env.Units.QueueStart(ctx, name)
		}
		if problem == nil {
			queued = append(queued, name)
		}
		err = errors.Join(err, problem)
	}
	return queued, err
}
