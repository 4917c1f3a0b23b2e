package strategy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// GuardUnit refuses to start a unit that someone has stopped. For start-unit it must also still be down.
const GuardUnit status.Guard = "unit"

// startUnit starts a service that crashed or never came up. It stops nothing.
var startUnit = &rung{
	Descriptor: recovery.Descriptor{
		Name: check.StartUnit, Scope: recovery.ScopeUnit,
		Cures: "a unit that crashed, or is enabled and never came up; " +
			"Fabric Manager only if it certainly has not configured the fabric in this boot",
		Does: "resets the unit's failed state and starts it",
	},
	claim: claimUnit, prepare: prepareStartUnit, run: runStartUnit,
}

func claimUnit(f status.Finding, _ []check.ResetUnit) (check.Entity, bool) {
	return f.Entity, f.Remedy == check.StartUnit && strings.HasSuffix(string(f.Entity), ".service")
}

func prepareStartUnit(ctx context.Context, env Env, c recovery.Candidate) Plan {
	name := string(c.Target)
	plan := Plan{Steps: []recovery.Step{{Op: opStart, Args: []string{name}, Text: "start " + name, Resumable: true}}}
	if c.TouchesFabric() {
		plan.Steps = append(plan.Steps, proof)
	}
	state, err := env.Units.Get(ctx, name)
	startable := state.Load == unit.Loaded && (state.Phase() == unit.Crashed || state.Phase() == unit.NeverStarted)
	reason := fmt.Sprintf("%s has not crashed; it is %s and %s", name, state.Load, state.Active)
	plan.addGuard(GuardUnit, name+" is down, and nobody stopped it", refuseIf(!startable, err, reason))
	return plan
}

func runStartUnit(ctx context.Context, env Env, task recovery.Task) error {
	if task.Op == opProve {
		return prove(ctx, env, task)
	}
	if !task.Resumed {
		return start(ctx, env, task)
	}
	// The guards passed for an earlier agent, so this one only waits for a start that is under way.
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	switch state, err := getUnitWithRetry(asking, env, task.Args[0]); {
	case err != nil:
		return err
	case state.Phase() == unit.Running || state.Phase() == unit.Starting:
		return start(ctx, env, task)
	case state.Started > task.Since:
		return fmt.Errorf("the agent was stopped, and the unit is %s", state.Active)
	}
	return notStarted(errors.New("the agent was stopped"))
}
