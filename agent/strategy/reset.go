package strategy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// ResetUnit runs nvidia-smi, so that the reset outlives the agent and its result can be read afterwards.
const ResetUnit = "fabricwarden-reset.service"

const resetPoll = 200 * time.Millisecond

// forgetReset unloads the reset's unit if it has ended.
func forgetReset(ctx context.Context, env Env) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	state, err := getUnitWithRetry(ctx, env, ResetUnit)
	switch {
	case err != nil:
		return err
	case state.Active == unit.Active:
		return env.Units.Stop(ctx, ResetUnit)
	case state.Active == unit.Failed:
		return env.Units.ResetFailed(ctx, ResetUnit)
	}
	return nil
}

// reset never launches when it resumes: the check for holders that came before it is too old by then.
func reset(ctx context.Context, env Env, task recovery.Task) error {
	if !task.Resumed {
		if err := launchReset(ctx, env, task); err != nil {
			return err
		}
	}
	began := env.Clock.Now()
	state, err := awaitReset(ctx, env, func(s unit.State) bool {
		return env.Clock.Now().Sub(min(began, cmp.Or(s.Started, began))) >= env.Config.ResetTimeout
	})
	switch {
	case err != nil:
		return err
	case state.Active == unit.Active:
		if env.OnReset != nil {
			env.OnReset(state.Started, state.Up)
		}
		return nil
	case state.Active != unit.Failed:
		return errors.New("it did not run to its end")
	}
	return whyResetFailed(ctx, env, state, task)
}

func launchReset(ctx context.Context, env Env, task recovery.Task) error {
	job := unit.Transient{
		Name: ResetUnit, Description: "Reset of all GPUs by fabricwarden",
		Argv: resetArgv(task.Device, task.Cure), Before: task.Args,
	}
	if env.only.Address != "" {
		job.Description = fmt.Sprintf("Reset of %s by fabricwarden", env.only.Entity)
		if err := fabricStillRuns(ctx, env, task.FabricUnit); err != nil {
			return notStarted(err)
		}
	}
	if err := recheck(ctx, env, runsThrough(env, task), task.Devices); err != nil {
		return notStarted(err)
	}
	launching, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return env.Units.Launch(launching, job)
}

// resetArgv resets one GPU, or all if only is zero.
func resetArgv(only check.Device, cure check.Cure) []string {
	switch {
	case only.Address == "":
		return []string{"nvidia-smi", "-r"}
	case cure == check.CureBusReset:
		return []string{"nvidia-smi", "-r", "bus", "-i", only.Address}
	}
	return []string{"nvidia-smi", "-r", "-i", only.Address}
}

// runsThrough lists the units that may hold a GPU while it is reset.
func runsThrough(env Env, task recovery.Task) []string {
	if env.only.Address == "" {
		return nil
	}
	return []string{string(task.FabricUnit)}
}

// outlastReset waits for a reset that has timed out. As a debt it only looks, so that a reboot can begin meanwhile.
func outlastReset(ctx context.Context, env Env, task recovery.Task) error {
	_, err := awaitReset(ctx, env, func(unit.State) bool { return task.Owed })
	if errors.Is(err, recovery.ErrTimedOut) {
		return notStarted(errors.New(ResetUnit + " is still running"))
	}
	return errors.Join(err, forgetReset(ctx, env))
}

// awaitReset returns once the unit is known to have ended. While systemd cannot be asked, it may still run.
func awaitReset(ctx context.Context, env Env, overdue func(unit.State) bool) (unit.State, error) {
	for {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		state, err := env.Units.Get(asking, ResetUnit)
		cancel()
		switch {
		case err == nil && !state.JobQueued && (state.IsDown() || state.Active == unit.Active):
			return state, nil
		case overdue(state):
			return state, fmt.Errorf("%w after %s; nothing is started while %s hangs, and the node needs a reboot",
				recovery.ErrTimedOut, env.Config.ResetTimeout, ResetUnit)
		case !clock.Sleep(ctx, env.Clock, resetPoll):
			return state, context.Cause(ctx)
		}
	}
}

func whyResetFailed(ctx context.Context, env Env, state unit.State, task recovery.Task) error {
	reasons := []string{fmt.Sprintf("it exited with status %d", state.ExitStatus)}
	entries, _ := env.Journal(ctx, ResetUnit)
	if i := slices.IndexFunc(entries, func(e unit.Entry) bool { return e.At >= state.Started }); i >= 0 {
		const quoted = 3
		for _, entry := range entries[i:min(len(entries), i+quoted)] {
			reasons = append(reasons, entry.Text)
		}
	}
	if _, err := foreignHolders(ctx, env, runsThrough(env, task), task.Devices); err != nil {
		reasons = append(reasons, err.Error())
	}
	if platform.ModuleLoaded(env.Files, "nvidia_drm") {
		reasons = append(reasons, "the nvidia_drm module is loaded, and may hold the GPUs")
	}
	return errors.New(strings.Join(reasons, "; "))
}
