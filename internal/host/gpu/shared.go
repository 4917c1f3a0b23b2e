package gpu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// ReaderCommand is the hidden command that prints one Snapshot.
const ReaderCommand = "read-gpus"

// ReaderPatience is how long a reader has between SIGTERM and SIGKILL. Killing a process in the middle
// of a driver call can leave the driver worse off.
const ReaderPatience = 30 * time.Second

// Dir is the folder under /run that holds the lock, the reservations and the latest snapshot.
type Dir string

// Shared is the Access of the machine.
type Shared struct {
	Dir

	mu      sync.Mutex
	content []byte
	latest  Snapshot
}

const snapshotFile = "snapshot.json"

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Latest reads the snapshot file, and decodes it only if it has changed. Callers must not change the result.
func (d *Shared) Latest() Snapshot {
	content, _ := os.ReadFile(d.path(snapshotFile))
	d.mu.Lock()
	defer d.mu.Unlock()
	if !bytes.Equal(content, d.content) {
		if d.content, d.latest = content, (Snapshot{}); json.Unmarshal(content, &d.latest) != nil {
			d.latest = Snapshot{}
		}
	}
	return d.latest
}

// Refresh runs the reader.
func (d *Shared) Refresh(ctx context.Context, r Read) error {
	lock, err := d.Lock(ForRead, r.Timeout)
	if err != nil {
		return err
	}
	defer lock.Close()
	previous := d.Latest()
	if previous.Started >= r.NotBefore && previous.Started > 0 {
		return nil
	}

	reading, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	var stdout, stderr command.Capped
	cmd := command.Self(reading, ReaderCommand, "--library="+r.Library, "--timeout="+r.Timeout.String())
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, ReaderPatience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := lock.Start(cmd); err != nil {
		return fmt.Errorf("cannot start the NVML reader: %w", err)
	}
	err = cmd.Wait()
	var s Snapshot
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case json.Unmarshal(stdout.Bytes(), &s) == nil:
		s.Started = lock.holder.Started
	case reading.Err() != nil:
		s = timedOut(lock.holder, previous)
	default:
		s = Snapshot{Started: lock.holder.Started, Failure: text.Line(fmt.Sprintf("the NVML reader failed: %v %s", err, stderr.Bytes()))}
	}
	return Save(d.Dir, snapshotFile, s)
}

// Lock is the right to use the driver.
type Lock struct {
	dir    Dir
	file   *os.File
	holder Holder
}

// Lock takes the lock, or returns ErrBusy.
func (d Dir) Lock(purpose Purpose, timeout time.Duration) (*Lock, error) {
	_ = os.MkdirAll(string(d), 0o755) // the open below names the trouble, if there is any
	file, err := proc.Lock(d.path("gpu.lock"))
	switch {
	case errors.Is(err, proc.ErrLocked):
		return nil, ErrBusy
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("only root may take the GPU lock in %s", d)
	case err != nil:
		return nil, err
	}
	now := clock.System{}.Now()
	lock := &Lock{d, file, Holder{purpose, os.Getpid(), now, now.Add(timeout)}}
	// Reserve writes and then looks at the lock, so one of the two always sees the other.
	if _, reserved := d.Reserved(); reserved {
		err = ErrBusy
	} else {
		err = lock.record()
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// record pads to a fixed size, so that one write replaces all of an earlier record.
func (l *Lock) record() error {
	record, _ := json.Marshal(l.holder)
	_, err := l.file.WriteAt(fmt.Appendf(nil, "%-127s\n", record), 0)
	return err
}

// Start starts a child that holds the lock too, so that it stays held for as long as the child is in the driver.
func (l *Lock) Start(cmd *exec.Cmd) error {
	cmd.ExtraFiles = append(cmd.ExtraFiles, l.file)
	if err := cmd.Start(); err != nil {
		return err
	}
	l.holder.PID = cmd.Process.Pid
	_ = l.record() // the record of the parent, already there, is nearly as good
	return nil
}

// Renew names the process that is in the driver now, and gives it a new deadline.
func (l *Lock) Renew(pid int, timeout time.Duration) {
	now := clock.System{}.Now()
	l.holder.PID, l.holder.Started, l.holder.Deadline = pid, now, now.Add(timeout)
	_ = l.record()
}

// Close gives up this process's hold on the lock.
func (l *Lock) Close() { _ = l.file.Close() }

// User reads the record in the lock, if the lock is held.
func (d Dir) User() (Holder, bool) {
	file, err := os.Open(d.path("gpu.lock"))
	if err != nil {
		return Holder{}, false
	}
	defer file.Close()
	if held, _ := proc.Locked(file); !held {
		return Holder{}, false
	}
	// A new holder has not always replaced its predecessor's record yet.
	var h Holder
	err = json.NewDecoder(file).Decode(&h)
	if _, alive := (proc.System{}).Get(h.PID); err != nil || !alive {
		now := clock.System{}.Now()
		return Holder{Purpose: ForRead, Started: now, Deadline: now.Add(time.Second)}, true
	}
	return h, true
}

// Reserve writes a file for the purpose.
func (d Dir) Reserve(h Holder) error { return Save(d, "reserved."+string(h.Purpose), h) }

// Release removes it.
func (d Dir) Release(p Purpose) error { return os.RemoveAll(d.path("reserved." + string(p))) }

// Reserved reads it. A pause ends by itself at its deadline; a reset that passes its own is still in the driver.
func (d Dir) Reserved() (Holder, bool) {
	if h, ok := Load[Holder](d, "reserved."+string(ForPause)); ok && (clock.System{}).Now() < h.Deadline {
		return h, true
	}
	return Load[Holder](d, "reserved."+string(ForReset))
}

// Load reads a file of the folder, and returns false if it is missing or damaged.
func Load[T any](d Dir, name string) (T, bool) {
	var value, nothing T
	if content, err := os.ReadFile(d.path(name)); err != nil || json.Unmarshal(content, &value) != nil {
		return nothing, false
	}
	return value, true
}

// Save replaces a file of the folder. Each file has one writer at a time, so a kill leaves at most one stray.
func Save[T any](d Dir, name string, value T) error {
	content, err := json.Marshal(value)
	if err == nil {
		err = os.WriteFile(d.path(name+".new"), content, 0o644)
	}
	if err != nil {
		return err
	}
	return os.Rename(d.path(name+".new"), d.path(name))
}
