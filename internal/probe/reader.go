package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// streamFor is how long each GPU in turn copies from the host. A link takes far longer to slow down.
const streamFor = 10 * time.Millisecond

// Read reads the GPUs, and shares the snapshot with the agent, whose own reader is waiting for the lock.
func (s *Session) Read(ctx context.Context) (shared.Snapshot, error) {
	began := s.probe.Node.Clock.Now()
	snapshot, err := runReader[shared.Snapshot](ctx, s)
	if err != nil {
		return snapshot, err
	}
	snapshot.Started = began
	snapshot.Surveyed = began
	if problem := snapshot.Problem(); problem != "" {
		err = errors.New(problem)
	}
	return snapshot, errors.Join(err, s.probe.Dir.Share(snapshot))
}

// ReadUnderLoad is Read while every GPU copies from the host, since an idle one lowers its PCIe link.
func (s *Session) ReadUnderLoad(ctx context.Context) (snapshot shared.Snapshot, err error) {
	if err := s.stream(ctx); err != nil {
		return snapshot, err
	}
	read := make(chan struct{})
	go func() {
		defer close(read)
		snapshot, err = s.Read(ctx)
	}()
	var streamErr error
	for streamErr == nil {
		select {
		case <-read:
			return snapshot, err
		default:
			streamErr = s.stream(ctx)
		}
	}
	<-read
	return snapshot, cmp.Or(err, streamErr)
}

func (s *Session) stream(ctx context.Context) error {
	for _, g := range s.Tested {
		req := cuda.Request{Op: cuda.Stream, To: g.Address, Load: streamFor}
		if _, err := s.workers.ask(ctx, primary, req); err != nil {
			return fmt.Errorf("%s: %w", g.Name, err)
		}
	}
	return nil
}

// lateReader is a reader that the session has stopped waiting for.
type lateReader struct {
	pid      int
	deadline time.Time
	exited   <-chan error
}

// runReader runs the reader under the session's lock. It does not wait for a reader that passes its deadline:
// that one keeps the lock, which is how the agent sees the hang.
func runReader[T shared.Snapshot | gpu.ProcessLists](ctx context.Context, s *Session, flags ...string) (T, error) {
	var value T
	timeout := s.probe.NVMLTimeout
	var order gpu.Order
	// While no worker runs, nothing holds the GPUs.
	if slices.ContainsFunc(s.Board.GPUs, GPU.ShutsDownWhenIdle) {
		order.Settle = shared.SettleTime
		timeout += shared.SettleTime
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("NVML did not answer within %s", timeout))
	defer cancel()
	var stdout, stderr command.Capped
	cmd := shared.ReaderCommand(ctx, shared.Read{Library: s.Board.Library, Timeout: timeout}, order, flags...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := s.workers.start(cmd); err != nil {
		return value, fmt.Errorf("cannot start the NVML reader: %w", err)
	}
	s.lock.Renew(cmd.Process.Pid, timeout)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-ctx.Done():
		deadline, _ := ctx.Deadline()
		s.late = &lateReader{cmd.Process.Pid, deadline, exited}
		return value, context.Cause(ctx)
	case err := <-exited:
		if err != nil {
			return value, fmt.Errorf("the NVML reader failed: %w %s", err, text.Line(string(stderr.Bytes())))
		}
	}
	if err := json.Unmarshal(stdout.Bytes(), &value); err != nil {
		return value, fmt.Errorf("the NVML reader's output is not valid: %w", err)
	}
	return value, nil
}
