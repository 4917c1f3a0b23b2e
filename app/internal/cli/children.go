package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/reader"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// nameProcess replaces "exe", which is what a child of /proc/self/exe is called.
func nameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

func pluginCommand() *cobra.Command {
	return &cobra.Command{
		Use: assemble.PluginCommand, Short: "Serve the built-in checks to the agent", Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			var settings board.Settings
			if err := check.ReadSettings(&settings); err != nil {
				return err
			}
			nameProcess("fw-checks")
			check.ServeGroup(assemble.BuiltIn(host.Local(settings.RuntimeDir), settings))
			return nil
		},
	}
}

func readerCommand() *cobra.Command {
	var options reader.Options
	cmd := &cobra.Command{
		Use: reader.Command, Short: "Read the GPUs through NVML, and print JSON", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nameProcess("fw-reader")
			return reader.Run(cmd.Context(), options, cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Library, "library", "", "the NVML to load")
	flags.DurationVar(&options.Timeout, "timeout", time.Minute, "when to stop")
	flags.BoolVar(&options.Processes, "processes", false, "print NVML's process lists instead")
	flags.BoolVar(&options.Record, "record", false, "print both, with every NVML call and its result")
	flags.BoolVar(&options.Ordered, "order", false, "take a gpu.Order from the standard input")
	return cmd
}

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use: cuda.WorkerCommand, Short: "Copy between GPUs for the probe", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nameProcess("fw-probe")
			return cuda.Serve(cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
