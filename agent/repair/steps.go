package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// This file has the steps that make room for a reset, of one GPU or of all.

func saveEvidence() Step {
	return Step{
		Intent: recovery.Intent{Text: "save the evidence", Effect: recovery.Passive},
		Run: func(ctx context.Context, env Env) error {
			env.SaveEvidence(ctx)
			return nil
		},
	}
}

// takeLock keeps the agent's own reader and probe out of the driver, even if the agent dies.
func takeLock() Step {
	unlock := recovery.Debt{Op: recovery.OpUnlock, Text: "release the GPU lock", Optional: true}
	return Step{
		Intent: recovery.Intent{Text: "take the GPU lock", Effect: recovery.Passive, Owes: []recovery.Debt{unlock}},
		Run: func(ctx context.Context, env Env) error {
			now := env.Clock.Now()
			holder := shared.Holder{Purpose: shared.ForReset, Started: now, Deadline: now.Add(env.Config.ResetTimeout)}
			if err := env.GPUs.Reserve(holder); err != nil {
				return err
			}
			// The result of an earlier reset must not pass for that of this one.
			return errors.Join(shared.AwaitIdle(ctx, env.GPUs, env.Clock), forgetReset(ctx, env))
		},
	}
}

// lookForJobs ends the repair if anything but the given units holds a GPU.
func lookForJobs(text string, mayHold []string) Step {
	return Step{
		Intent: recovery.Intent{Text: text, Effect: recovery.Passive},
		Run:    func(ctx context.Context, env Env) error { return stillIdle(ctx, env, mayHold) },
	}
}

// stillIdle checks the guards that can change from one moment to the next.
func stillIdle(ctx context.Context, env Env, mayHold []string) error {
	if err := shuttingDown(ctx, env); err != nil {
		return err
	}
	_, held := foreignHolders(ctx, env, mayHold)
	return cmp.Or(held, installing(env))
}

// lastLook is for the moment before a step that cannot be undone. The checks are polled first, since that takes the
// longest, so that the look for jobs is the freshest.
func lastLook(ctx context.Context, env Env, mayHold []string) error {
	if err := env.recheck(ctx, env.repair); err != nil {
		return err
	}
	return cmp.Or(whyNotResettable(env), stillIdle(ctx, env, mayHold), context.Cause(ctx))
}

// stopClients stops the monitors and daemons that hold GPUs. They are started again in the reverse order.
func stopClients(clients []string, alsoOwes []recovery.Debt) Step {
	owes := slices.Clone(alsoOwes)
	for _, client := range slices.Backward(clients) {
		owes = append(owes, recovery.Debt{
			Op: recovery.OpStart, Args: []string{client}, Text: "start " + client, Optional: true,
		})
	}
	return Step{
		Intent: recovery.Intent{Text: "stop " + strings.Join(clients, ", "), Effect: recovery.Reversible, Owes: owes},
		Run:    func(ctx context.Context, env Env) error { return stopUnits(ctx, env, clients...) },
	}
}

// stopUnits stops the units together, under one deadline.
func stopUnits(ctx context.Context, env Env, names ...string) error {
	stopping, cancel := context.WithTimeoutCause(ctx, jobTimeout, errors.New("it will not stop"))
	defer cancel()
	return env.Units.Stop(stopping, names...)
}

// turnPersistenceOff is for the GPUs at the addresses. All says that these are all that nvidia-smi lists.
func turnPersistenceOff(text string, addresses []string, all bool, owes []recovery.Debt) Step {
	return Step{
		Intent: recovery.Intent{Text: text, Effect: recovery.Reversible, Owes: owes},
		Run: func(ctx context.Context, env Env) error {
			return nvidiaSMI(ctx, env, persistenceArgs(addresses, all, "0"))
		},
	}
}

func owePersistence(addresses []string, all bool) []recovery.Debt {
	return []recovery.Debt{{
		Op: recovery.OpPersistenceOn, Args: persistenceArgs(addresses, all, "1"),
		Text: "turn persistence mode on again", Optional: true,
	}}
}

func persistenceArgs(addresses []string, all bool, mode string) []string {
	if all {
		return []string{"-pm", mode}
	}
	return []string{"-i", strings.Join(addresses, ","), "-pm", mode}
}

// oweAfterReset is the site's command for settings that a reset undoes, if it has one.
func oweAfterReset(env Env, node survey) []recovery.Debt {
	if len(env.Config.AfterReset) == 0 {
		return nil
	}
	return []recovery.Debt{{Op: recovery.OpAfterReset, Args: node.mayHold(), Text: "run after_reset"}}
}
