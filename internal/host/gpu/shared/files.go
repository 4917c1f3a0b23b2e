package shared

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/atomicfile"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/reader"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Dir is the folder under /run that holds the lock, the reservations and the latest snapshot.
type Dir string

// Files is the Access of the machine.
type Files struct {
	Dir

	mu      sync.Mutex
	content []byte
	latest  saved
	// freed is closed when the wait for the lock that is under way ends, and nil if none is.
	freed chan struct{}
}

const snapshotFile, expiredFile, lockFile = "snapshot.json", "snapshot.expired", "gpu.lock"

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Latest reads the snapshot file, and decodes it only if it has changed. Callers must not change the result.
func (d *Files) Latest() Snapshot { return d.load().Snapshot }

// LastGood reads the same file.
func (d *Files) LastGood() []gpu.GPU { return d.load().Earlier }

// Expire writes the time to a file of its own, since only the holder of the lock may write the snapshot.
func (d *Files) Expire() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Save(d.Dir, expiredFile, clock.System{}.Now())
}

// Expired reads that file.
func (d *Files) Expired() check.Uptime {
	at, _ := Load[check.Uptime](d.Dir, expiredFile)
	return at
}

// saved is the snapshot file.
type saved struct {
	Snapshot
	Earlier []gpu.GPU `json:"last_good,omitempty"`
}

func (d *Files) load() saved {
	content, _ := os.ReadFile(d.path(snapshotFile))
	d.mu.Lock()
	defer d.mu.Unlock()
	if !bytes.Equal(content, d.content) {
		d.content = content
		d.latest = saved{}
		if json.Unmarshal(content, &d.latest) != nil {
			d.latest = saved{}
		}
	}
	return d.latest
}

// ReaderCommand prepares a run of the reader. When ctx ends, the reader is asked to stop, and later killed.
func ReaderCommand(ctx context.Context, r Read, order gpu.Order, flags ...string) *exec.Cmd {
	args := []string{reader.Command, "--order", "--library=" + r.Library, "--timeout=" + r.Timeout.String()}
	cmd := command.Self(ctx, append(args, flags...)...)
	input, _ := json.Marshal(order)
	cmd.Stdin = bytes.NewReader(input)
	cmd.WaitDelay = reader.KillTimeout
	cmd.Cancel = func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return cmd.Process.Signal(syscall.SIGCONT) // one that is stopped would hear nothing
	}
	return cmd
}

// Refresh runs the reader, unless the plan is to repeat the latest snapshot.
func (d *Files) Refresh(ctx context.Context, p Plan) error {
	lock, err := d.Lock(ForRead, p.Timeout)
	if err != nil {
		return err
	}
	defer lock.Close()
	previous := d.load()
	if p.Served(previous.Snapshot) {
		return nil
	}
	if p.Repeat {
		previous.Repeated = lock.holder.Started
		return d.share(previous)
	}

	reading, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	var stdout, stderr command.Capped
	cmd := ReaderCommand(reading, p.Read, p.Order)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := lock.Start(cmd); err != nil {
		return fmt.Errorf("cannot start the NVML reader: %w", err)
	}
	err = cmd.Wait()
	var s Snapshot
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case json.Unmarshal(stdout.Bytes(), &s) == nil:
		s = p.Date(s, lock.holder.Started, previous.Snapshot)
	case reading.Err() != nil:
		s = timedOut(lock.holder, previous.Snapshot)
	default:
		failure := text.Line(fmt.Sprintf("the NVML reader failed: %v %s", err, stderr.Bytes()))
		s = Snapshot{Started: lock.holder.Started, Failure: failure}
	}
	return d.share(saved{s, s.LastGood(previous.Snapshot, previous.Earlier)})
}

// Share makes a snapshot the latest. The caller must hold the lock.
func (d Dir) Share(s Snapshot) error {
	previous, _ := Load[saved](d, snapshotFile)
	return Save(d, snapshotFile, saved{s, s.LastGood(previous.Snapshot, previous.Earlier)})
}

// share saves a snapshot for the other processes, and spares this one the decoding.
func (d *Files) share(s saved) error {
	content, _ := json.Marshal(s)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.content = content
	d.latest = s
	return atomicfile.Write(d.path(snapshotFile), content, 0o644)
}

// AwaitFree waits in the kernel. That cannot be called off, so all callers share one wait.
func (d *Files) AwaitFree(ctx context.Context) {
	d.mu.Lock()
	if d.freed == nil {
		d.freed = make(chan struct{})
		go func() {
			if proc.AwaitUnlock(d.path(lockFile)) != nil {
				time.Sleep(firstPoll) // or the caller would spin
			}
			d.mu.Lock()
			defer d.mu.Unlock()
			close(d.freed)
			d.freed = nil
		}()
	}
	freed := d.freed
	d.mu.Unlock()
	select {
	case <-freed:
	case <-ctx.Done():
	}
}

// Load reads a file of the folder, and returns false if it is missing or damaged.
func Load[T any](d Dir, name string) (T, bool) {
	var value, nothing T
	if content, err := os.ReadFile(d.path(name)); err != nil || json.Unmarshal(content, &value) != nil {
		return nothing, false
	}
	return value, true
}

// Save replaces a file of the folder. Each file must have only one writer at a time.
func Save[T any](d Dir, name string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(d.path(name), content, 0o644)
}
