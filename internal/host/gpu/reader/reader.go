// Package reader is the child process that calls NVML and prints what it says.
//
// Each poll starts a new reader. A call that hangs in the driver therefore cannot stall the checks, and NVIDIA's
// library does not stay loaded across an upgrade of the driver.
package reader

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/nvml"
)

// Command is the hidden command that runs the reader.
const Command = "read-gpus"

// KillTimeout is how long a reader has between SIGTERM and SIGKILL. Killing a process in the middle
// of a driver call can leave the driver worse off.
const KillTimeout = 30 * time.Second

// Options are the flags of the command.
type Options struct {
	// Library is the NVML to load. If it is empty, the system's library is used.
	Library string
	// Timeout is the time after which the reader makes no further call.
	Timeout time.Duration
	// Processes asks for NVML's lists of processes in place of a reading.
	Processes bool
	// Record asks for the reading and the processes, along with every NVML call and its result.
	Record bool
	// Ordered says that the input holds a gpu.Order.
	Ordered bool
}

// Run reads the GPUs once and prints the result as JSON. It must have its process to itself, because it ends the
// process if a call is still stuck KillTimeout after the timeout.
func Run(ctx context.Context, options Options, input io.Reader, output io.Writer) error {
	// SIGTERM lets the call in progress finish.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	// The parent normally kills a reader that is stuck. This timer is for a reader whose parent has died.
	time.AfterFunc(options.Timeout+KillTimeout, func() { os.Exit(1) })

	result, err := read(ctx, options, input)
	if err != nil {
		return err
	}
	return json.NewEncoder(output).Encode(result)
}

func read(ctx context.Context, options Options, input io.Reader) (any, error) {
	if options.Record {
		return nvml.Record(ctx, options.Library)
	}
	if options.Processes {
		return nvml.Processes(ctx, options.Library)
	}
	var order gpu.Order
	if options.Ordered {
		if err := json.NewDecoder(input).Decode(&order); err != nil {
			return nil, fmt.Errorf("cannot read the order: %w", err)
		}
	}
	return nvml.Read(ctx, options.Library, order)
}
