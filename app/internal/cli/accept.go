package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/accept"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/probe"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

const defaultAcceptance = 5 * time.Minute

func (a *app) accept() *cobra.Command {
	cmd := &cobra.Command{
		Use: "accept", Short: "Test a new or repaired node", Args: cobra.NoArgs, Annotations: exitsWithVerdict,
		Long: "Run every check, compare the GPUs, test their memory, and keep every pair and multicast under load,\n" +
			"while watching the PCIe links, the counters of errors and the kernel log.\n" +
			"It refuses a GPU that is in use, and gives way if a job starts.\n\n" +
			"It exits 0 only if every part that applies ran and passed, 2 if one failed, and 3 if one could not run.",
		Example: "  fabricwarden accept\n  fabricwarden accept --duration 1h --json >accepted.json",
	}
	asJSON := jsonFlag(cmd)
	duration := lengthFlag(cmd, "duration", defaultAcceptance, "how long the pairs are kept under load")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := assemble.Load(a.configFile)
		if err != nil {
			return err
		}
		saved, _ := stateFile(c).Read()
		if saved.Recovery.Phase == status.Recovering {
			return errors.New("a repair is in progress; try again when it has ended")
		}
		node := host.Local(c.RuntimeDir)
		test := accept.Test{
			Probe:    assemble.Probe(node, c, saved.Health.Devices),
			Facts:    facts.NewCollector(node, assemble.Board(c)),
			Poll:     func(ctx context.Context) (status.Status, error) { return pollOnce(ctx, c) },
			Duration: *duration, Progress: func(line string) { cmd.PrintErrln(line) },
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		result, err := test.Run(ctx)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(cmd, result)
		default:
			showAcceptance(screen(cmd), result)
		}
		exits := map[accept.Verdict]error{accept.Rejected: exit(exitUnhealthy), accept.Incomplete: exit(exitUnknown)}
		return cmp.Or(err, exits[result.Verdict])
	}
	return cmd
}

func showAcceptance(out render.Screen, r accept.Result) {
	colours := map[probe.Outcome]render.Colour{
		probe.Passed: render.Green, probe.Failed: render.Red, probe.NotRun: render.Yellow,
	}
	rows := [][]string{{"PART", "RESULT", "DETAIL"}}
	for _, p := range r.Parts {
		rows = append(rows, []string{p.Name, p.Outcome.Words(), p.Detail})
	}
	out.Line()
	out.Table(rows, func(row, column int) render.Colour {
		if row == 0 || column != 1 {
			return ""
		}
		return colours[r.Parts[row-1].Outcome]
	})
	verdict := fmt.Sprintf("%s: %s", r.Verdict, text.Line(r.Host))
	colour := render.Green
	if r.Verdict == accept.Accepted {
		verdict += " has passed every part"
	}
	for _, outcome := range []probe.Outcome{probe.Failed, probe.NotRun} {
		if names := r.Named(outcome); names != nil {
			verdict = fmt.Sprintf("%s; %s: %s", verdict, outcome.Words(), text.Join(names))
			colour = render.Red
		}
	}
	out.Line("\n", out.Paint(colour, verdict+"."))
}
