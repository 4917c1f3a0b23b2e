package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/app/internal/paths"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

func (a *app) paths() *cobra.Command {
	cmd := &cobra.Command{
		Use: "paths", Short: "Show the best path between each pair of GPUs", Args: cobra.NoArgs,
		Long: "Show nvlink, pcie or host for each pair, with the bandwidth to expect and the one last measured. " +
			"It moves no data.\n" +
			"It uses the agent's latest read of the GPUs; with no agent it needs root.",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		matrix, err := a.matrix(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, matrix)
		}
		screen(cmd).Paths(matrix)
		return nil
	}
	return cmd
}

func (a *app) matrix(ctx context.Context) (paths.Matrix, error) {
	c, err := a.lenient()
	if err != nil {
		return paths.Matrix{}, err
	}
	saved, _ := stateFile(c).Read()
	collector := facts.NewCollector(host.Local(c.RuntimeDir), assemble.Board(c))
	reading, _, err := collector.ReadNow(ctx, saved.Health.Devices, c.Interval+c.NVMLTimeout)
	record, _ := shared.Load[chain.Record](shared.Dir(c.RuntimeDir), chain.RecordFile)
	return paths.Build(reading.Usable, record.Since(saved.Health.LastReset)), err
}
