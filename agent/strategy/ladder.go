package strategy

import (
	"context"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Stack holds the strategies, gentlest first.
var Stack = []Strategy{startUnit, gpuReset, fabricReset, reboot, siteCommand}

// rung is a strategy as one value. Its functions are those of Strategy.
type rung struct {
	recovery.Descriptor
	// lacks says what the configuration must have before the strategy may be allowed. It may be nil.
	lacks   func(config.Recovery) error
	claim   func(status.Finding, []check.ResetUnit) (check.Entity, bool)
	prepare func(context.Context, Env, recovery.Candidate) Plan
	run     func(context.Context, Env, recovery.Task) error
}

func (r *rung) Name() check.Remedy { return r.Descriptor.Name }

func (r *rung) Describe() recovery.Descriptor { return r.Descriptor }

func (r *rung) Claim(f status.Finding, units []check.ResetUnit) (check.Entity, bool) {
	return r.claim(f, units)
}

func (r *rung) Prepare(ctx context.Context, env Env, c recovery.Candidate) Plan {
	return r.prepare(ctx, env, c)
}

func (r *rung) Run(ctx context.Context, env Env, task recovery.Task) error {
	return r.run(ctx, env, task)
}

// Names lists the strategies, gentlest first.
func Names() []check.Remedy {
	names := make([]check.Remedy, len(Stack))
	for i, s := range Stack {
		names[i] = s.Name()
	}
	return names
}

// ForConfig tells the configuration what [recovery] allow may name.
func ForConfig() []config.Strategy {
	known := make([]config.Strategy, len(Stack))
	for i, s := range Stack {
		known[i].Name = s.Name()
		if r, ok := s.(*rung); ok {
			known[i].Lacks = r.lacks
		}
	}
	return known
}

func named(name check.Remedy) Strategy {
	for _, s := range Stack {
		if s.Name() == name {
			return s
		}
	}
	return nil
}
