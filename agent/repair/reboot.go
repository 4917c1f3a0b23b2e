package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// stuckAfter is how long a thread must sleep in the driver, without waking once, for its process to be no job.
const stuckAfter = 5 * time.Second

// planReboot only asks for a reboot. The attempt goes on in the next boot, with the proof.
func planReboot(ctx context.Context, env Env, known basis) Plan {
	noJobs := slices.Concat(env.Config.AllClients(), []string{ownUnit, ResetUnit})
	for _, u := range known.units {
		noJobs = append(noJobs, u.Name)
	}
	goDown := recovery.Debt{Op: recovery.OpAwaitBoot, Text: "wait for the node to go down", Once: true}
	var plan Plan
	plan.add(saveEvidence(), Step{
		Intent: recovery.Intent{
			Text: "run reboot_command", Effect: recovery.Decisive, Op: recovery.OpReboot,
			Owes: []recovery.Debt{goDown, proofOfAll},
		},
		Run: func(ctx context.Context, env Env) error { return askForReboot(ctx, env, noJobs) },
	})

	plan.addGuard(GuardCommand, "reboot_command is set", lacksRebootCommand(env.Config))
	plan.addGuard(GuardHypervisor, "the node hosts no virtual machine", hostsGuests(env))
	plan.addGuard(GuardStateDir, "the state outlasts a reboot", stateIsVolatile(env))
	plan.addGuard(GuardUnit, nobodyStoppedFabric, fabricStoppedOnPurpose(ctx, env, known))
	var held error
	plan.blockedBy, held = liveJobs(ctx, env, noJobs)
	plan.addGuard(GuardHolders, "no live job holds a GPU", held)
	return plan
}

func askForReboot(ctx context.Context, env Env, noJobs []string) error {
	if refusal := cmp.Or(lacksRebootCommand(env.Config), env.recheck(ctx, env.repair)); refusal != nil {
		return notStarted(refusal)
	}
	_, held := liveJobs(ctx, env, noJobs)
	refusal := cmp.Or(held, hostsGuests(env), fabricStoppedSince(ctx, env), undisturbed(ctx, env), context.Cause(ctx))
	if refusal != nil {
		return notStarted(refusal)
	}
	err := run(ctx, env, env.Config.RebootCommand)
	if err == nil {
		return nil
	}
	// The shutdown that the command has begun may have ended the command.
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if stopping, _ := env.Units.ShuttingDown(asking); stopping {
		return nil
	}
	return err
}

// assumeRebootWasAsked never runs the command: the earlier agent most likely has, and the guards are too old by now.
// If the node does not go down, awaitBoot fails the attempt.
func assumeRebootWasAsked(context.Context, Env) error { return nil }

// awaitBoot returns only if the node has not gone down in time, or the agent is stopped.
func awaitBoot(ctx context.Context, env Env, began check.Uptime) error {
	deadline := began.Add(env.Config.RebootTimeout)
	if !clock.Sleep(ctx, env.Clock, deadline.Sub(env.Clock.Now())) {
		return context.Cause(ctx)
	}
	return errors.New("the node has not gone down within " + text.Duration(env.Config.RebootTimeout))
}

func lacksForReboot(r config.Recovery) error {
	if len(r.Permit) == 0 {
		return errors.New("set [recovery] permit, since only a scheduler knows of every job")
	}
	return lacksRebootCommand(r)
}

func lacksRebootCommand(r config.Recovery) error {
	return cannotIf(len(r.RebootCommand) == 0, nil, "[recovery] reboot_command is empty")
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

// fabricStoppedSince notices an administrator who has begun to work on the node since the guards passed.
func fabricStoppedSince(ctx context.Context, env Env) error {
	name := string(env.repair.FabricUnit)
	if name == "" {
		return nil
	}
	state, err := env.getUnit(ctx, name)
	stopped := state.Phase() == unit.Stopped && state.Down >= env.since
	return refuseIf(stopped, err, name+" has just been stopped on purpose")
}

// liveJobs is foreignHolders for a reboot, which needs no GPU to be closed, only no work to be lost. A process that has
// been killed, or is stuck in the driver, does no work any more.
func liveJobs(ctx context.Context, env Env, noJobs []string) (int, error) {
	holders, err := env.Procs.Holders()
	if err != nil {
		return 0, fmt.Errorf("cannot tell what holds the GPUs: %w", err)
	}
	user, busy := env.GPUs.User()
	readerIsLate := busy && env.Clock.Now() >= user.Deadline
	driverHangs := env.GPUs.Latest().HungSince > 0 || readerIsLate

	var awake, asleep []proc.Holder
	sleepers := map[int][]proc.Sleeper{}
	for _, h := range holders {
		id := env.Procs.Identify(h.PID)
		threads := env.Procs.Threads(h.PID)
		onlyReads := id.Program == "nvidia-smi" || (h.PID == user.PID && user.Purpose == shared.ForRead)
		isService := shared.IsDaemon(id) || inUnits(h, noJobs)
		if onlyReads || isService || threads.Killed {
			continue
		}
		for _, s := range threads.Sleepers {
			if s.InDriver || driverHangs {
				sleepers[h.PID] = append(sleepers[h.PID], s)
			}
		}
		if sleepers[h.PID] == nil {
			awake = append(awake, h)
		} else {
			asleep = append(asleep, h)
		}
	}
	if awake != nil || asleep == nil {
		return nameHolders(env, awake)
	}

	// A healthy job sleeps in the driver too, but not for long.
	if !clock.Sleep(ctx, env.Clock, stuckAfter) {
		return nameHolders(env, asleep)
	}
	for _, h := range asleep {
		neverWoke := func(s proc.Sleeper) bool { return slices.Contains(sleepers[h.PID], s) }
		if !slices.ContainsFunc(env.Procs.Threads(h.PID).Sleepers, neverWoke) {
			awake = append(awake, h)
		}
	}
	return nameHolders(env, awake)
}
