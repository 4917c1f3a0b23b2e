package strategy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// runResetStep runs a step of a reset, of one GPU or of all.
func runResetStep(ctx context.Context, env Env, task recovery.Task) error {
	switch task.Op {
	case opEvidence:
		env.SaveEvidence(ctx)
		return nil
	case opLock:
		return lock(ctx, env)
	case opHolders:
		return stillIdle(ctx, env, task.Args, task.Devices)
	case opStopClient:
		return stop(ctx, env, task.Args)
	case opStopFabric:
		err := cmp.Or(notStoppedMeanwhile(ctx, env, task.Args[0]), recheck(ctx, env, task.Args, task.Devices))
		if err != nil {
			return notStarted(err)
		}
		return stop(ctx, env, task.Args)
	case opPersistenceOff:
		return run(ctx, env, append([]string{"nvidia-smi"}, task.Args...))
	case opReset:
		return reset(ctx, env, task)
	case opAwaitReset:
		return outlastReset(ctx, env, task)
	case opStart:
		return start(ctx, env, task)
	case opPersistenceOn, opAfterReset:
		return setUp(ctx, env, task)
	case opUnlock:
		return errors.Join(env.GPUs.Release(shared.ForReset), forgetReset(ctx, env))
	case opProve:
		return prove(ctx, env, task)
	}
	return fmt.Errorf("this release has no step %s", task.Op)
}

// stillIdle checks the guards that can change from one moment to the next. The holders come last, to be freshest.
func stillIdle(ctx context.Context, env Env, mayHold []string, devices []check.Device) error {
	if err := shuttingDown(ctx, env); err != nil {
		return err
	}
	_, held := foreignHolders(ctx, env, mayHold, devices)
	return cmp.Or(held, installing(env))
}

// recheck is stillIdle along with the vetoes, for the moment before a step that cannot be undone.
func recheck(ctx context.Context, env Env, mayHold []string, devices []check.Device) error {
	if err := vetoed(ctx, env); err != nil {
		return err
	}
	return cmp.Or(whyNotResettable(env), stillIdle(ctx, env, mayHold, devices), context.Cause(ctx))
}

func notStoppedMeanwhile(ctx context.Context, env Env, name string) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := env.Units.Get(asking, name)
	return refuseIf(state.Phase() == unit.Stopped, err, "someone else has just stopped it")
}

// stop stops the units together, under one deadline.
func stop(ctx context.Context, env Env, names []string) error {
	stopping, cancel := context.WithTimeoutCause(ctx, jobTimeout, errors.New("it will not stop"))
	defer cancel()
	return env.Units.Stop(stopping, names...)
}

// setUp puts settings back. By the time that a plan is resumed the node may be in use, or being upgraded.
func setUp(ctx context.Context, env Env, task recovery.Task) error {
	argv := env.Config.AfterReset
	if task.Op == opPersistenceOn {
		argv = append([]string{"nvidia-smi"}, task.Args...)
	}
	var refusal error
	if task.Resumed {
		refusal = undisturbed(ctx, env)
	}
	if refusal == nil && task.Late && task.Op == opAfterReset && len(argv) > 0 {
		mayHold := slices.Concat(task.Args, env.Config.AllClients(), []string{string(task.FabricUnit)})
		_, refusal = foreignHolders(ctx, env, mayHold, task.Devices)
	}
	if refusal != nil {
		return notStarted(refusal)
	}
	return run(ctx, env, argv)
}

func run(ctx context.Context, env Env, argv []string) error {
	if len(argv) == 0 { // a reload took it away
		return nil
	}
	c := command.Command{Argv: argv, Timeout: env.Config.CommandTimeout}
	if env.only.Address != "" {
		c.Env = []string{"FABRICWARDEN_GPU=" + env.only.Address}
	}
	_, err := env.Run(ctx, c)
	return err
}

func lock(ctx context.Context, env Env) error {
	now := env.Clock.Now()
	holder := shared.Holder{Purpose: shared.ForReset, Started: now, Deadline: now.Add(env.Config.ResetTimeout)}
	if err := env.GPUs.Reserve(holder); err != nil {
		return err
	}
	// The result of an earlier reset must not pass for that of this one.
	return errors.Join(shared.AwaitIdle(ctx, env.GPUs, env.Clock), forgetReset(ctx, env))
}
