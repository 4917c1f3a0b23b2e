package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/control"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const waitPoll = 250 * time.Millisecond

func (a *app) wait() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait", Short: "Return once the node is fit for jobs", Args: cobra.NoArgs, Annotations: judges,
		Long: "Exit 0 once the verdict is healthy, warning or not_applicable. It waits for the agent to start too.\n" +
			"When the time is up it prints the status in one line, and exits 2 for unhealthy or 3 for anything else.",
		Example: "  fabricwarden wait --timeout 10m && start-my-job",
	}
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long (default: never)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		patience := cmd.Context()
		if cmd.Flags().Changed("timeout") {
			var cancel context.CancelFunc
			patience, cancel = context.WithTimeout(patience, *timeout)
			defer cancel()
		}
		for {
			reply, err := a.ask(cmd.Context(), control.Status)
			if errors.Is(err, control.ErrNoAgent) {
				reply.Status = withoutAgent(err)
			} else if err != nil || reply.Status.Verdict.Usable() {
				return err
			}
			if !clock.Sleep(patience, clock.System{}, waitPoll) {
				screen(cmd).Line(text.Line(reply.Status.Headline()))
				return exitFor(reply.Status.Verdict)
			}
		}
	}
	return cmd
}
