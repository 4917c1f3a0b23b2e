package strategy

import (
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// fabricReset is NVIDIA's sequence for starting Fabric Manager anew: never without resetting every GPU.
var fabricReset = &rung{
	Descriptor: recovery.Descriptor{
		Name: check.FabricReset, Scope: recovery.ScopeNode,
		Cures: "a dead, frozen or stale Fabric Manager, GPUs or links that need a reset, and a memory error",
		Does:  "stops Fabric Manager and the clients, resets all GPUs, and starts them again",
	},
	claim: claimFabric, prepare: prepareFabricReset, run: runResetStep,
}

// claimFabric also takes a Fabric Manager that only needs starting, for sites that allow just this strategy.
// A reset of all GPUs stands in for that of one, but only for a fatal finding whose condition says so.
func claimFabric(f status.Finding, units []check.ResetUnit) (check.Entity, bool) {
	standsIn := f.Remedy == check.GPUReset && f.OnRequest == check.FabricReset && f.Severity == check.Fatal
	return check.Node, f.Code == "" || f.Remedy == check.FabricReset || standsIn || startsFabric(f, units)
}

func startsFabric(f status.Finding, units []check.ResetUnit) bool {
	isFabric := slices.Contains(units, check.ResetUnit{Name: string(f.Entity), Role: check.RoleFabric})
	return f.Remedy == check.StartUnit && isFabric
}

func prepareFabricReset(ctx context.Context, env Env, c recovery.Candidate) Plan {
	s := takeSurvey(ctx, env, c)
	plan := Plan{Steps: append(s.takeDown(), s.bringUp(env)...)}
	markEffects(plan.Steps)
	plan.addGuard(GuardFabricManager, "Fabric Manager is this node's to restart", cannotIf(s.fabric.Name == "",
		s.unitErr, "no check vouches that Fabric Manager is this node's to restart"))
	plan.addGuard(GuardUnit, nobodyStoppedFabric,
		refuseIf(s.fabric.Phase() == unit.Stopped && !c.Manual, s.unitErr,
			s.fabric.Name+" was stopped on purpose; `fabricwarden repair` resets the GPUs and starts it"))
	plan.addGuard(GuardDependents, noDependents, s.dependent(ctx, env, append(slices.Clone(s.clients), s.fabric)))
	plan.addGuard(GuardMIG, "MIG is off on every GPU",
		cannotIf(s.gpus.anyGPU(func(g gpu.GPU) bool { return g.MIG }), s.gpus.err, migIsOn))
	s.addResetGuards(ctx, env, c, &plan)
	return plan
}
