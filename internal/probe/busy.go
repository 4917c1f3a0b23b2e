package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// refuseBusy returns nil only if it can show that none of the GPUs is in use. It goes by open device files, and
// also asks NVML if it may not read those of every process, as in many a container.
func (p Probe) refuseBusy(ctx context.Context, lock *gpu.Lock, gpus []GPU, board Board) error {
	holders, procErr := p.Node.Procs.Holders()
	for _, h := range holders {
		if slices.ContainsFunc(gpus, func(g GPU) bool { return g.HeldBy(h) }) && !p.harmless(h) {
			return errors.New(p.Node.GPUs.Latest().InUse(h, board.Devices))
		}
	}
	if procErr == nil {
		return nil
	}
	cannotTell := func(nvmlErr error) error {
		return fmt.Errorf("cannot tell whether the GPUs are in use: %w; %w", procErr, nvmlErr)
	}
	lists, err := p.listProcesses(ctx, lock, board.Library)
	if err != nil {
		return cannotTell(err)
	}
	for _, g := range gpus {
		switch list, listed := lists.GPUs[g.Address]; {
		case len(list.PIDs) > 0:
			// No process counts as harmless here: the daemons have no context, and the pid may be the host's.
			return fmt.Errorf("%s is in use by pid %d, according to NVML", g.Name, list.PIDs[0])
		case !listed:
			return cannotTell(fmt.Errorf("NVML no longer lists %s", g.Name))
		case list.Err != gpu.OK:
			return cannotTell(fmt.Errorf("NVML cannot list the processes of %s: %s", g.Name, list.Err))
		}
	}
	return nil
}

func (p Probe) harmless(h proc.Holder) bool {
	return gpu.IsDaemon(p.Node.Procs.Identify(h.PID)) || slices.Contains(p.Monitors, h.Unit)
}

// listProcesses runs the reader under the probe's lock. It does not wait for a reader that passes its deadline:
// that one keeps the lock, which is how the agent sees the hang.
func (p Probe) listProcesses(ctx context.Context, lock *gpu.Lock, library string) (gpu.ProcessLists, error) {
	late := fmt.Errorf("NVML did not list the processes within %s", p.NVMLTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, p.NVMLTimeout, late)
	defer cancel()
	var stdout, stderr command.Capped
	timeout := "--timeout=" + p.NVMLTimeout.String()
	cmd := command.Self(ctx, gpu.ReaderCommand, "--processes", "--library="+library, timeout)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, gpu.ReaderKillTimeout
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := lock.Start(cmd); err != nil {
		return gpu.ProcessLists{}, fmt.Errorf("cannot start the NVML reader: %w", err)
	}
	lock.Renew(cmd.Process.Pid, p.NVMLTimeout)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var lists gpu.ProcessLists
	select {
	case <-ctx.Done():
		return lists, context.Cause(ctx)
	case err := <-exited:
		if err != nil {
			return lists, fmt.Errorf("the NVML reader failed: %w %s", err, text.Line(string(stderr.Bytes())))
		}
	}
	if err := json.Unmarshal(stdout.Bytes(), &lists); err != nil {
		return lists, fmt.Errorf("the NVML reader's output is not valid: %w", err)
	}
	if lists.Init != gpu.OK {
		return lists, fmt.Errorf("NVML did not start: %s", lists.Init)
	}
	return lists, nil
}
