package strategy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// GuardPlatform refuses where NVIDIA does not support a reset of one GPU alone.
const GuardPlatform status.Guard = "platform"

// gpuReset leaves Fabric Manager and the other GPUs as they are.
var gpuReset = &rung{
	Descriptor: recovery.Descriptor{
		Name: check.GPUReset, Scope: recovery.ScopeGPU, OptIn: true,
		Cures: "a memory error, a pending remap, or GPU_RESET_REQUIRED on one GPU",
		Does:  "stops the monitors among the clients, resets that GPU alone, and starts them again",
	},
	claim: claimGPU, prepare: prepareGPUReset, run: runResetStep,
}

func claimGPU(f status.Finding, _ []check.ResetUnit) (check.Entity, bool) {
	asks := f.Remedy == check.GPUReset || f.Cure == check.CureGPUReset || f.Cure == check.CureBusReset
	return f.Entity, f.Entity.Kind() == check.EntityGPU && (asks || f.Code == "")
}

func prepareGPUReset(ctx context.Context, env Env, c recovery.Candidate) Plan {
	s := takeSurvey(ctx, env, c)
	// nvidia-persistenced lets go of a GPU whose persistence mode is turned off, if the GPU still answers.
	answers := !slices.Contains(s.gpus.unread, c.Device.Address)
	monitors := slices.DeleteFunc(slices.Clone(s.clients), func(client unit.State) bool {
		return answers && strings.HasPrefix(client.Name, "nvidia-persistenced")
	})
	plan := Plan{Steps: s.resetAlone(env, c, unitNames(monitors), answers)}
	markEffects(plan.Steps)

	// One that was never read is taken to be like the others.
	is := s.gpus.anyGPU
	if g, known := s.gpus.get(c.Device.Address); known {
		is = func(test func(gpu.GPU) bool) bool { return test(g) }
	}
	switched := platform.HasSwitches(env.Files)
	plan.addGuard(GuardPlatform, "this GPU can be reset alone", cannot(whyNotAlone(env, switched, is)))
	if switched {
		plan.addGuard(GuardFabricManager, "Fabric Manager runs, as it must on a board with switches",
			s.whyNoFabric(ctx, env))
	}
	plan.addGuard(GuardDependents, noDependents, s.dependent(ctx, env, monitors))
	plan.addGuard(GuardMIG, "MIG is off on "+string(c.Target),
		cannotIf(is(func(g gpu.GPU) bool { return g.MIG }), s.gpus.err, migIsOn))
	s.addResetGuards(ctx, env, c, &plan)
	return plan
}

func (s survey) resetAlone(env Env, c recovery.Candidate, monitors []string, answers bool) []recovery.Step {
	target, persistent := []string{c.Device.Address}, s.gpus.persistent()
	steps := makeRoom(c.Target, s.mayHold(), monitors)
	var persistence []string
	if slices.Contains(persistent, c.Device.Address) || !answers {
		steps = append(steps, recovery.Step{
			Op: opPersistenceOff, Args: persistenceArgs(target, false, "0"), Optional: !answers,
			Text: "turn persistence mode off on " + string(c.Target),
		})
		persistence = persistenceArgs(target, false, "1")
	}
	if !answers && persistent != nil {
		persistence = persistenceArgs(persistent, false, "1") // nvidia-persistenced has let go of them all
	} else if !answers {
		persistence = nil
	}
	steps = append(steps, recovery.Step{
		Op: opReset, Args: monitors, Resumable: true, ResetsDevices: true,
		Text: fmt.Sprintf("reset %s with %s", c.Target, strings.Join(resetArgv(c.Device, c.Cure), " ")),
	})
	proofAlone := proof
	proofAlone.Args = target
	proofAlone.Text = fmt.Sprintf("copy real bytes between %s and its idle peers, if CUDA is installed", c.Target)
	return slices.Concat(steps, s.putBack(env, nil, monitors, persistence), []recovery.Step{proofAlone})
}

// whyNotAlone follows the table in the manual of nvidia-smi. Is tests the GPU.
func whyNotAlone(env Env, switched bool, is func(test func(gpu.GPU) bool) bool) error {
	linkedAndOld := func(g gpu.GPU) bool { return g.LinksUp() > 0 && g.Product.Architecture.Before(gpu.Ampere) }
	switch {
	case slices.Contains(env.Ignored, env.only.Address):
		return errors.New("it is in ignore_gpus")
	case platform.PassedThrough(env.Files, env.only.Address):
		return errors.New("it belongs to a virtual machine")
	case platform.IsPrimary(env.Files, env.only.Address):
		return errors.New("it is the primary GPU, which nvidia-smi does not reset")
	case is(linkedAndOld):
		return errors.New("GPUs before Ampere that are linked by NVLink can only be reset together")
	case !switched && is(func(g gpu.GPU) bool { return g.Fabric.State != gpu.NoFabric }):
		return errors.New("it is part of a fabric whose switches are not on this node")
	case !switched && platform.IsGuest(env.Files):
		return errors.New("this is a virtual machine, whose GPUs the hypervisor resets")
	}
	return nil
}

// whyNoFabric only waits for a Fabric Manager that is down, since its own finding has the stronger repair.
func (s survey) whyNoFabric(ctx context.Context, env Env) error {
	if s.fabric.Name == "" {
		return cannotIf(true, s.unitErr, "no check vouches that Fabric Manager runs on this node")
	}
	return fabricStillRuns(ctx, env, check.Entity(s.fabric.Name))
}

// fabricStillRuns returns nil if the board has no Fabric Manager, or no switches for one to manage.
func fabricStillRuns(ctx context.Context, env Env, name check.Entity) error {
	if name == "" || !platform.HasSwitches(env.Files) {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := env.Units.Get(asking, string(name))
	process, alive := env.Procs.Get(state.MainPID)
	runs := state.Phase() == unit.Running && alive && process.State != "T"
	return refuseIf(!runs, err, string(name)+" is not running, and without it the GPUs can only be reset together")
}
