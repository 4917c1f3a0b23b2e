package cli

import (
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/nvml"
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
			unmapStartUp()
			check.ServeGroup(assemble.BuiltIn(host.Local(settings.RuntimeDir), settings))
			return nil
		},
	}
}

func readerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: gpu.ReaderCommand, Short: "Print one snapshot of all GPUs", Hidden: true, Args: cobra.NoArgs,
	}
	library := cmd.Flags().String("library", "", "the NVML to load")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "when to stop")
	processes := cmd.Flags().Bool("processes", false, "print NVML's process lists instead")
	record := cmd.Flags().Bool("record", false, "print both, with every NVML call and its result")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nameProcess("fw-reader")
		// SIGTERM lets the call in progress finish. The timer is for a reader whose plugin has died.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		time.AfterFunc(*timeout+gpu.ReaderKillTimeout, func() { os.Exit(1) })
		switch {
		case *record:
			return printRead(ctx, cmd, nvml.Record, *library)
		case *processes:
			return printRead(ctx, cmd, nvml.Processes, *library)
		}
		return printRead(ctx, cmd, nvml.Read, *library)
	}
	return cmd
}

func printRead[T gpu.Snapshot | gpu.ProcessLists | nvml.Recording](
	ctx context.Context, cmd *cobra.Command, read func(context.Context, string) (T, error), library string,
) error {
	value, err := read(ctx, library)
	if err != nil {
		return err
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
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
