// Package reader is the child process that calls NVML and prints what it says.
//
// Each poll starts it, and initialising the program's other packages would cost more than the read. So it runs from
// an init function, and exits. Go initialises a package as soon as its imports are ready and its path is next in
// order, so this one comes before gRPC and client-go as long as it does not import package net. A test holds that.
package reader

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/nvml"
)

// Command is the first argument that makes the program the reader.
const Command = "read-gpus"

// KillTimeout is how long a reader has between SIGTERM and SIGKILL. Killing a process in the middle
// of a driver call can leave the driver worse off.
const KillTimeout = 30 * time.Second

func init() { //nolint:gochecknoinits // see the package's comment
	if len(os.Args) < 2 || os.Args[1] != Command {
		return
	}
	if err := run(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "fabricwarden:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(args []string) error {
	flags := flag.NewFlagSet(Command, flag.ContinueOnError)
	library := flags.String("library", "", "the NVML to load")
	timeout := flags.Duration("timeout", time.Minute, "when to stop")
	processes := flags.Bool("processes", false, "print NVML's process lists instead")
	record := flags.Bool("record", false, "print both, with every NVML call and its result")
	ordered := flags.Bool("order", false, "take a gpu.Order from the standard input")
	if err := flags.Parse(args); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("fw-reader"), 0)
	// SIGTERM lets the call in progress finish. The timer is for a reader whose parent has died.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	time.AfterFunc(*timeout+KillTimeout, func() { os.Exit(1) })
	switch {
	case *record:
		return printRead(ctx, nvml.Record, *library)
	case *processes:
		return printRead(ctx, nvml.Processes, *library)
	}
	var order gpu.Order
	if *ordered {
		if err := json.NewDecoder(os.Stdin).Decode(&order); err != nil {
			return fmt.Errorf("cannot read the order: %w", err)
		}
	}
	read := func(ctx context.Context, library string) (gpu.Reading, error) { return nvml.Read(ctx, library, order) }
	return printRead(ctx, read, *library)
}

func printRead[T gpu.Reading | gpu.ProcessLists | nvml.Recording](
	ctx context.Context, read func(context.Context, string) (T, error), library string,
) error {
	value, err := read(ctx, library)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(value)
}
