package repair

import (
	"context"
	"errors"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// startAgain pays the start of a unit that a repair has stopped.
func startAgain(ctx context.Context, env Env, debt recovery.Debt, origin origin) error {
	name := debt.Args[0]
	state, err := getUnitWithRetry(ctx, env, name)

	// An agent that was exiting may have had systemd start Fabric Manager, which is a start with no reset all the same.
	fromEarlierAgent := origin == inherited || origin == interrupted
	mayHaveStarted := err != nil || state.Started > env.since
	if debt.Stale && fromEarlierAgent && mayHaveStarted {
		env.latchStale(ctx, check.Entity(name))
	}
	if err != nil {
		return err
	}

	isDown := state.Phase() != unit.Running && state.Phase() != unit.Starting
	if origin != madeHere && isDown {
		if !stillOwed(env, state) {
			return nil
		}
		if err := mayStartLate(ctx, env, debt, origin); err != nil {
			return notStarted(err)
		}
		if debt.Stale {
			env.latchStale(ctx, check.Entity(name))
		}
	}
	return startUnit(ctx, env, state)
}

// stillOwed is false for a unit that is down, but no longer because the repair stopped it.
func stillOwed(env Env, state unit.State) bool {
	if env.rebootedSince() && state.FileState == "disabled" {
		// The reboot would have left it down anyway.
		return false
	}
	if state.Phase() == unit.Stopped {
		// If it has run since, someone else has stopped it.
		return state.Started <= env.since
	}
	// A Fabric Manager that came up and crashed needs another reset, and not just a start.
	isFabric := state.Name == string(env.repair.FabricUnit)
	return !isFabric || state.Up <= env.since
}

// mayStartLate checks the guards again for a start that was planned by an earlier agent or attempt.
func mayStartLate(ctx context.Context, env Env, debt recovery.Debt, origin origin) error {
	if origin >= interrupted {
		if err := undisturbed(ctx, env); err != nil {
			return err
		}
	}
	if debt.Args[0] != string(env.repair.FabricUnit) {
		return nil
	}
	// With no target or finding, only the checks' vetoes count against the repair.
	if err := env.recheck(ctx, recovery.Candidate{Strategy: env.repair.Strategy}); err != nil {
		return err
	}
	// A start with no reset before it can abort a job. After a reboot the GPUs have been reset.
	if debt.Bare && !env.rebootedSince() {
		_, err := foreignHolders(ctx, env, env.Config.AllClients())
		return err
	}
	return nil
}

// startUnit starts a unit even if it has hit its start limit, and gives it all of its own timeout.
func startUnit(ctx context.Context, env Env, state unit.State) error {
	if state.Phase() == unit.Running {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := env.Units.ResetFailed(asking, state.Name); err != nil {
		return err
	}
	timeout := state.StartTimeout + jobTimeout
	starting, cancel := context.WithTimeoutCause(ctx, timeout, errors.New("its start job did not end"))
	defer cancel()
	return env.Units.Start(starting, state.Name)
}

// getUnitWithRetry reads a unit, and retries for a while, since the bus may be restarting.
func getUnitWithRetry(ctx context.Context, env Env, name string) (unit.State, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for {
		state, err := env.Units.Get(ctx, name)
		if err == nil || !clock.Sleep(ctx, env.Clock, time.Second) {
			return state, err
		}
	}
}
