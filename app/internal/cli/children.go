package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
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
			tuneRuntime()
			check.ServeGroup(assemble.BuiltIn(host.Local(settings.RuntimeDir), settings))
			return nil
		},
	}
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
