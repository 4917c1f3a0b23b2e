package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

// stopTimeout is the time that all workers together have to end, first after SIGTERM and again after SIGKILL.
const stopTimeout = 5 * time.Second

// The two workers. The second exists only once an IPC handle needs another process to open it.
const (
	primary = iota
	importer
)

// workers are the children that hold CUDA contexts. They are started when needed, and again after a sticky error.
type workers struct {
	lock    *shared.Lock
	library string
	uuids   []string
	size    int
	// timeout is that of a step. CUDA's start has its own, since it may have to boot every GPU.
	timeout, startTimeout time.Duration
	running               [2]*worker
	// stuck is set once a worker will not die. No other is started beside it.
	stuck error

	mu sync.Mutex
	// started holds the pid of every child so far.
	started map[int]bool
}

// start starts a child under the lock, and notes it before it can be taken for a job.
func (w *workers) start(cmd *exec.Cmd) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.lock.Start(cmd)
	if err == nil {
		w.started[cmd.Process.Pid] = true
	}
	return err
}

func (w *workers) isOurs(pid int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.started[pid]
}

type worker struct {
	cmd     *exec.Cmd
	stdin   io.Writer
	replies *json.Decoder
	exited  chan struct{}
}

func (w *workers) transfer(
	ctx context.Context, transport chain.Transport, from, to string, load time.Duration,
) (float64, error) {
	req := cuda.Request{From: from, To: to, Seed: rand.Uint64(), Load: load}
	var reply cuda.Reply
	var err error
	copies := 1
	switch transport {
	case chain.P2P:
		req.Op = cuda.Peer
		reply, err = w.ask(ctx, primary, req)
	case chain.HostStaged:
		req.Op = cuda.Staged
		if from == to {
			copies = 2 // there and back
		}
		reply, err = w.ask(ctx, primary, req)
	case chain.IPC:
		req.Op = cuda.Export
		reply, err = w.ask(ctx, primary, req)
		if err == nil {
			req.Op = cuda.Import
			req.Handle = reply.Handle
			reply, err = w.ask(ctx, importer, req)
			if err != nil {
				w.stop() // the handle may still be open there
			}
		}
	}
	if err != nil || reply.Seconds <= 0 {
		return 0, err
	}
	return float64(copies*w.size) / reply.Seconds / 1e9, nil
}

func (w *workers) ask(ctx context.Context, role int, req cuda.Request) (cuda.Reply, error) {
	if err := w.ensure(ctx, role); err != nil {
		return cuda.Reply{}, err
	}
	return w.exchange(ctx, w.running[role], req, w.timeout)
}

func (w *workers) ensure(ctx context.Context, role int) error {
	if ctx.Err() != nil || w.stuck != nil || w.running[role] != nil {
		return cmp.Or(context.Cause(ctx), w.stuck)
	}
	cmd := command.Self(context.WithoutCancel(ctx), cuda.WorkerCommand)
	cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+strings.Join(w.uuids, ","))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, inErr := cmd.StdinPipe()
	// Wait would close a pipe of its own making before the last reply is read.
	stdout, childOut := io.Pipe()
	cmd.Stdout = childOut
	if err := errors.Join(inErr, w.start(cmd)); err != nil {
		return err
	}
	started := &worker{cmd, stdin, json.NewDecoder(stdout), make(chan struct{})}
	go func() {
		ended := fmt.Errorf("the worker ended: %v", cmd.Wait()) //nolint:errorlint // it is nil after a clean exit
		_ = childOut.CloseWithError(ended)
		close(started.exited)
	}()
	w.running[role] = started
	start := cuda.Request{Op: cuda.Start, Library: w.library, Size: w.size}
	_, err := w.exchange(ctx, started, start, w.startTimeout)
	if err != nil {
		w.stop()
	}
	return err
}

// exchange ends all workers after anything that leaves one unfit to go on.
func (w *workers) exchange(
	ctx context.Context, to *worker, req cuda.Request, timeout time.Duration,
) (cuda.Reply, error) {
	w.lock.Renew(to.cmd.Process.Pid, timeout+2*stopTimeout)
	var reply cuda.Reply
	answered := make(chan error, 1)
	go func() {
		_ = json.NewEncoder(to.stdin).Encode(req) // the read says why, if this fails
		answered <- to.replies.Decode(&reply)
	}()
	var err error
	select {
	case err = <-answered:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(timeout):
		err = fmt.Errorf("%w: no answer within %s", chain.ErrHung, timeout)
	}
	switch {
	case err != nil:
		w.stop()
		return cuda.Reply{}, err
	case reply.Failure == nil:
		return reply, nil
	case reply.Failure.Corrupt:
		return reply, fmt.Errorf("%w: %w", chain.ErrCorrupt, reply.Failure)
	case reply.Failure.Code.IsSticky():
		w.stop()
	}
	return reply, reply.Failure
}

// stop signals every worker, then waits for all under one deadline.
func (w *workers) stop() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for _, r := range w.running {
			if r != nil {
				_ = r.cmd.Process.Signal(signal)
			}
		}
		deadline, cancel := context.WithTimeout(context.Background(), stopTimeout)
		for i, r := range w.running {
			if r == nil {
				continue
			}
			select {
			case <-r.exited:
				w.running[i] = nil
			case <-deadline.Done():
			}
		}
		cancel()
	}
	for i, r := range w.running {
		if r != nil {
			w.stuck = fmt.Errorf("a worker (pid %d) is stuck in the driver", r.cmd.Process.Pid)
			w.running[i] = nil
			w.lock.Renew(r.cmd.Process.Pid, 0) // it still holds the lock, and is how the agent sees the hang
		}
	}
}
