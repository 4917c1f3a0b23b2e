// Package hooks runs the operator's commands on transitions, one at a time and in order.
package hooks

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// Input is what a hook reads on stdin.
type Input struct {
	Transition status.Transition `json:"transition"`
	Status     status.Status     `json:"status"`
}

// Output runs the hooks. One that fails or hangs is logged and is not run again for that transition. If the agent
// stops before all hooks of a transition have ended, the next agent runs them all again.
func Output(run command.Runner, log *slog.Logger) report.Output {
	send := func(ctx context.Context, u report.Update) error {
		if u.Dropped > 0 {
			log.Warn("The hooks fell behind, and missed some transitions.", "missed", u.Dropped)
		}
		if u.Transition == nil {
			return nil
		}
		for _, argv := range selected(u.Config.Hooks, *u.Transition) {
			stdin, _ := json.Marshal(Input{*u.Transition, u.Status})
			hook := command.Command{Argv: argv, Stdin: append(stdin, '\n'), Timeout: u.Config.Hooks.Timeout}
			if _, err := run(ctx, hook); err != nil && ctx.Err() == nil {
				log.Warn("A hook failed.", "seq", u.Transition.Seq, "error", err)
			}
		}
		return ctx.Err()
	}
	return report.Output{Name: "the hooks", Transitions: true, AtLeastOnce: true, Send: send}
}

func selected(h config.Hooks, t status.Transition) []config.Argv {
	if t.ChangesFindings() {
		return h.OnFinding
	}
	if t.Event != status.StateChanged {
		return nil
	}
	return map[status.Phase][]config.Argv{
		status.PhaseHealthy: h.OnHealthy,
		status.Degraded:     h.OnDegraded,
		status.Recovering:   h.OnRecovering,
		status.Failed:       h.OnFailed,
	}[status.Phase(t.To)]
}
