package strategy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// The guards of every strategy.
const (
	GuardShutdown status.Guard = "shutdown"
	GuardDpkg     status.Guard = "dpkg"
	GuardState    status.Guard = "state"
	GuardPermit                = recovery.GuardPermit
)

// impossible is a refusal that no wait ends.
type impossible struct{ error }

// addGuard records the result of a guard, which passes if refusal is nil. Found says what it has found then.
func (p *Plan) addGuard(guard status.Guard, found string, refusal error) {
	result := recovery.GuardResult{Guard: guard, Detail: found}
	if refusal != nil {
		result.Refusal, result.Detail = text.Line(refusal.Error()), ""
		_, result.Cannot = errors.AsType[impossible](refusal)
		result.Busy = guard == GuardHolders || guard == GuardPermit
		result.InFlux = guard == GuardShutdown || guard == GuardDpkg
	}
	p.Answers = append(p.Answers, result)
}

// EvaluateGuards evaluates every guard that has to ask the node. Saved is the result of saving the state just now.
func EvaluateGuards(ctx context.Context, env Env, c recovery.Candidate, saved error) Plan {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	env.only = c.Device
	plan := named(c.Strategy).Prepare(asking, env, c)
	plan.addGuard(GuardShutdown, "the node is not shutting down", shuttingDown(asking, env))
	plan.addGuard(GuardDpkg, "no package is being installed", installing(env))
	if saved != nil {
		saved = fmt.Errorf("the intent cannot be saved: %w", saved)
	}
	plan.addGuard(GuardState, "the state file can be written", saved)
	// A permit may take a place in the fleet's queue, so it is asked last, and only if its answer matters.
	_, refused := recovery.FirstRefusal(slices.Concat(c.Answers, plan.Answers))
	if c.Grave() && !c.HandsOver && (!refused || c.DryRun) {
		plan.addPermit(ctx, env, c)
	}
	return plan
}

func (p *Plan) addPermit(ctx context.Context, env Env, c recovery.Candidate) {
	switch {
	case len(env.Config.Permit) > 0:
		p.addGuard(GuardPermit, "the permit command agrees", permit(ctx, env, c))
	case c.Reboots:
		p.addGuard(GuardPermit, "", errors.New("none is set, and a reboot needs one"))
	default:
		p.Answers = append(p.Answers, recovery.GuardResult{Guard: GuardPermit, Detail: "none is set", Unset: true})
	}
}

// Question is what the permit command is given on its standard input.
type Question struct {
	recovery.Candidate
	DryRun bool `json:"dry_run"`
}

func permit(ctx context.Context, env Env, c recovery.Candidate) error {
	question, _ := json.Marshal(Question{c, c.DryRun})
	ask := command.Command{Argv: env.Config.Permit, Stdin: question, Timeout: env.Config.CommandTimeout}
	if c.DryRun {
		ask.Env = []string{"FABRICWARDEN_DRY_RUN=1"}
	}
	if _, err := env.Run(ctx, ask); err != nil {
		return fmt.Errorf("the permit command said no: %w", err)
	}
	return nil
}

// refuseIf refuses when a fact is true, and when it is unknown.
func refuseIf(fact bool, unknown error, reason string) error {
	if unknown == nil && fact {
		return errors.New(reason)
	}
	return unknown
}

// cannotIf is refuseIf for a fact that rules the repair out. While the fact is unknown, the repair only waits.
func cannotIf(fact bool, unknown error, reason string) error {
	if unknown == nil && fact {
		return impossible{errors.New(reason)}
	}
	return unknown
}

// cannot marks a refusal, if there is one, as ruling the repair out.
func cannot(refusal error) error {
	if refusal == nil {
		return nil
	}
	return impossible{refusal}
}

const nobodyStoppedFabric = "nobody wants Fabric Manager to stay stopped"

// fabricStoppedOnPurpose keeps the last resorts from a node on which an administrator is at work.
func fabricStoppedOnPurpose(ctx context.Context, env Env, c recovery.Candidate) error {
	if c.FabricUnit == "" || c.Manual || slices.Contains(c.Owed, c.FabricUnit) {
		return nil
	}
	state, err := env.Units.Get(ctx, string(c.FabricUnit))
	return refuseIf(state.Load == unit.Loaded && state.Phase() == unit.Stopped, err, fmt.Sprintf(
		"%s was stopped on purpose; `fabricwarden repair --strategy %s` goes ahead anyway", c.FabricUnit, c.Strategy))
}

// undisturbed is the shutdown and dpkg guards, for the moment before a step.
func undisturbed(ctx context.Context, env Env) error {
	return cmp.Or(shuttingDown(ctx, env), installing(env))
}

func shuttingDown(ctx context.Context, env Env) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stopping, err := env.Units.ShuttingDown(asking)
	return refuseIf(stopping, err, "the node is shutting down")
}

func installing(env Env) error {
	busy, err := env.Procs.Installing()
	return refuseIf(busy, err, "apt, dpkg or rpm is running")
}

// vetoed is what the checks have against the repair when they are polled again.
func vetoed(ctx context.Context, env Env) error {
	if env.Recheck == nil {
		return nil
	}
	return env.Recheck(ctx)
}
