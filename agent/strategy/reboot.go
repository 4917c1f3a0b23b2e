package strategy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// The guards of a reboot.
const (
	GuardHypervisor status.Guard = "hypervisor"
	GuardStateDir   status.Guard = "state-dir"
)

const (
	opReboot    recovery.Op = "reboot"
	opAwaitBoot recovery.Op = "await-boot"
)

// stuckAfter is how long a thread must sleep in the driver, without waking once, for its process to be no job.
const stuckAfter = 5 * time.Second

// reboot only asks for one. The attempt goes on in the next boot, with the proof.
var reboot = &rung{
	Descriptor: recovery.Descriptor{
		Name: check.Reboot, Scope: recovery.ScopeNode, OptIn: true, Reboots: true,
		Cures: "a lost GPU or switch, a hung driver, a library mismatch, a reset that timed out, " +
			"and what the resets did not cure",
		Does: "runs `reboot_command`, and proves the node in the next boot",
	},
	lacks: func(r config.Recovery) error {
		return cmp.Or(
			refuseIf(len(r.Permit) == 0, nil, "set [recovery] permit, since only a scheduler knows of every job"),
			lacksRebootCommand(r))
	},
	claim: claimReboot, prepare: prepareReboot, run: runReboot,
}

func lacksRebootCommand(r config.Recovery) error {
	return cannotIf(len(r.RebootCommand) == 0, nil, "[recovery] reboot_command is empty")
}

func claimReboot(f status.Finding, units []check.ResetUnit) (check.Entity, bool) {
	cured := slices.Contains([]check.Remedy{check.Reboot, check.FabricReset, check.GPUReset}, f.Remedy)
	return check.Node, f.Code == "" || (f.Severity == check.Fatal && (cured || f.Cure != "" || startsFabric(f, units)))
}

func prepareReboot(ctx context.Context, env Env, c recovery.Candidate) Plan {
	noJobs := slices.Concat(env.Config.AllClients(), []string{ownUnit, ResetUnit})
	for _, u := range c.Units {
		noJobs = append(noJobs, u.Name)
	}
	plan := Plan{Steps: []recovery.Step{
		{Op: opEvidence, Text: "save the evidence", Effect: recovery.Passive},
		{Op: opReboot, Args: noJobs, Text: "run reboot_command", Resumable: true},
		{
			Op: opAwaitBoot, Text: "wait for the node to go down",
			Effect: recovery.Passive, Resumable: true, AwaitsBoot: true,
		},
		proof,
	}}
	plan.addGuard(GuardCommand, "reboot_command is set", lacksRebootCommand(env.Config))
	plan.addGuard(GuardHypervisor, "the node hosts no virtual machine", hostsGuests(env))
	plan.addGuard(GuardStateDir, "the state outlasts a reboot", stateIsVolatile(env))
	plan.addGuard(GuardUnit, nobodyStoppedFabric, fabricStoppedOnPurpose(ctx, env, c))
	var err error
	plan.WaitFor, err = liveJobs(ctx, env, noJobs, c.Devices)
	plan.addGuard(GuardHolders, "no live job holds a GPU", err)
	return plan
}

func hostsGuests(env Env) error {
	sign := platform.Hosting(env.Files)
	return cannotIf(sign != "", nil, "the node is a hypervisor, and a reboot would end its guests: "+sign)
}

// stateIsVolatile refuses where the count of reboots would be lost with each of them.
func stateIsVolatile(env Env) error {
	why, err := env.Volatile(env.StateDir)
	return cannotIf(why != "", err, fmt.Sprintf(
		"%s would not outlast a reboot, since %s, so the node could reboot for ever", env.StateDir, why))
}

// liveJobs is foreignHolders for a reboot, which needs no GPU to be closed, only no work to be lost.
func liveJobs(ctx context.Context, env Env, noJobs []string, devices []check.Device) (int, error) {
	holders, err := env.Procs.Holders()
	if err != nil {
		return 0, fmt.Errorf("cannot tell what holds the GPUs: %w", err)
	}
	user, busy := env.GPUs.User()
	driverHangs := env.GPUs.Latest().HungSince > 0 || (busy && env.Clock.Now() >= user.Deadline)
	asleep := map[int][]proc.Sleeper{}
	holders = slices.DeleteFunc(holders, func(h proc.Holder) bool {
		id, threads := env.Procs.Identify(h.PID), env.Procs.Threads(h.PID)
		for _, s := range threads.Sleepers {
			if s.InDriver || driverHangs {
				asleep[h.PID] = append(asleep[h.PID], s)
			}
		}
		reads := id.Program == "nvidia-smi" || (h.PID == user.PID && user.Purpose == shared.ForRead)
		return reads || threads.Killed || shared.IsDaemon(id) || (h.Unit != "" && slices.Contains(noJobs, h.Unit))
	})
	awake := func(h proc.Holder) bool { return asleep[h.PID] == nil }
	if len(holders) > 0 && !slices.ContainsFunc(holders, awake) && clock.Sleep(ctx, env.Clock, stuckAfter) {
		holders = slices.DeleteFunc(holders, func(h proc.Holder) bool {
			sleptOn := func(s proc.Sleeper) bool { return slices.Contains(asleep[h.PID], s) }
			return slices.ContainsFunc(env.Procs.Threads(h.PID).Sleepers, sleptOn)
		})
	} else if slices.ContainsFunc(holders, awake) {
		holders = slices.DeleteFunc(holders, func(h proc.Holder) bool { return !awake(h) })
	}
	return nameHolders(env, holders, devices)
}

func runReboot(ctx context.Context, env Env, task recovery.Task) error {
	switch task.Op {
	case opReboot:
		return askForReboot(ctx, env, task)
	case opAwaitBoot:
		if !clock.Sleep(ctx, env.Clock, task.Started.Add(env.Config.RebootTimeout).Sub(env.Clock.Now())) {
			return context.Cause(ctx)
		}
		return errors.New("the node has not gone down within " + text.Duration(env.Config.RebootTimeout))
	}
	return runResetStep(ctx, env, task)
}

// fabricStoppedSince notices an administrator who has begun to work on the node since the guards passed.
func fabricStoppedSince(ctx context.Context, env Env, task recovery.Task) error {
	if task.FabricUnit == "" {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := env.Units.Get(asking, string(task.FabricUnit))
	stopped := state.Phase() == unit.Stopped && state.Down >= task.Since
	return refuseIf(stopped, err, string(task.FabricUnit)+" has just been stopped on purpose")
}

// askForReboot never asks when it resumes: the earlier agent most likely has, and the guards are too old by then.
func askForReboot(ctx context.Context, env Env, task recovery.Task) error {
	if task.Resumed {
		return nil
	}
	refusal := cmp.Or(lacksRebootCommand(env.Config), vetoed(ctx, env))
	if refusal == nil {
		_, held := liveJobs(ctx, env, task.Args, task.Devices)
		refusal = cmp.Or(held, hostsGuests(env), fabricStoppedSince(ctx, env, task),
			undisturbed(ctx, env), context.Cause(ctx))
	}
	if refusal != nil {
		return notStarted(refusal)
	}
	err := run(ctx, env, env.Config.RebootCommand)
	if err == nil {
		return nil
	}
	// The shutdown that the command has begun may end it.
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if stopping, _ := env.Units.ShuttingDown(asking); stopping {
		return nil
	}
	return err
}
