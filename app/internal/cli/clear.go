package cli

import (
	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/control"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

func (a *app) clear() *cobra.Command {
	cmd := &cobra.Command{
		Use: "clear [CODE]", Short: "Say that the node is repaired",
		Long: "Forget the latched findings, or those of one CODE, " +
			"along with the repair budgets and the probe's breakers,\n" +
			"and leave the failed state. What a poll can see is found again at once,\n" +
			"and what a probe found only by the next probe.\n" +
			"With no CODE it also takes your word in place of a proof that a repair still owes.",
		Example: "  fabricwarden clear FABRIC_MANAGER_RESTARTED\n" +
			"  fabricwarden clear --counts    # after taking a GPU out on purpose",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: completeCode,
	}
	counts := cmd.Flags().Bool("counts", false, "also forget how many GPUs, switches and links the node had")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := control.Request{Command: control.Clear, Code: typedCode(args), Counts: *counts}
		reply, err := a.call(cmd.Context(), request, nil)
		if err != nil {
			return err
		}
		screen(cmd).Line("Cleared. The node is ", text.Line(reply.Status.Headline()))
		return nil
	}
	return cmd
}
