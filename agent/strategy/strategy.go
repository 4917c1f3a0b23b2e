// Package strategy carries out repairs. Package recovery decides when.
package strategy

import (
	"context"
	"fmt"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
)

// Strategy is one way to repair.
type Strategy interface {
	recovery.Strategy
	// Prepare evaluates the strategy's own guards and lays out its steps. It changes nothing.
	Prepare(ctx context.Context, env Env, c recovery.Candidate) Plan
	// Run carries out one step.
	Run(ctx context.Context, env Env, task recovery.Task) error
}

// Env is what strategies work with.
type Env struct {
	host.Node
	Config config.Recovery
	// SaveEvidence keeps what a reset is about to wipe out.
	SaveEvidence func(context.Context)
	// Prove moves real bytes between all GPUs. Its error wraps recovery.ErrChecksOnly where there is no CUDA, and
	// recovery.ErrNotStarted if it could not run just now.
	Prove func(context.Context) error
	// Ignored are the addresses of the GPUs that are out of service on purpose.
	Ignored []string
	// Recheck polls the checks again, and returns what they now have against the repair. It may be nil.
	Recheck func(context.Context) error
	// Latch sets and saves the latch of a late step, which only the step can tell is called for. It may be nil.
	Latch func(context.Context)
	// OnReset is told when a reset that has worked began and ended, by its unit's clock. It may be nil.
	OnReset func(began, ended check.Uptime)
	// ProveGPU is Prove for one GPU, and its pairs with idle peers.
	ProveGPU func(context.Context, check.Device) error
	// Status is the agent's, and SaveReport writes the tarball for a ticket and returns its path.
	Status     func() status.Status
	SaveReport func(context.Context) (string, error)
	// StateDir holds the state file.
	StateDir string

	// only is the GPU that the repair is for, and zero if it is for all.
	only check.Device
}

// Plan is what a strategy would do, and whether it may.
type Plan struct {
	Answers []recovery.GuardResult
	Steps   []recovery.Step
	// WaitFor is a process whose end may lift a refusal.
	WaitFor int
}

const (
	// askTimeout bounds the questions behind the guards.
	askTimeout = 15 * time.Second
	// jobTimeout is added to a unit's own timeout, and stands in for one that is infinite.
	jobTimeout = 5 * time.Minute
)

// Run carries out one step, or pays one debt.
func Run(ctx context.Context, env Env, task recovery.Task) error {
	s := named(task.Strategy)
	if s == nil {
		return fmt.Errorf("this release has no strategy %s", task.Strategy)
	}
	env.only = task.Device
	return s.Run(ctx, env, task)
}

// notStarted marks the refusal of a step that has changed nothing.
func notStarted(refusal error) error {
	return fmt.Errorf("%w: %w", recovery.ErrNotStarted, refusal)
}

// prove lets a passing nvidia-smi end first. Whether any other holder makes the GPUs busy is for the probe to say.
func prove(ctx context.Context, env Env, task recovery.Task) error {
	_, _ = awaitPassing(ctx, env, append(env.Config.AllClients(), string(task.FabricUnit)))
	if len(task.Args) > 0 {
		return env.ProveGPU(ctx, task.Device)
	}
	return env.Prove(ctx)
}
