package slurm

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/atomicfile"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// Store is what the commands on one node share.
type Store interface {
	// Lock returns proc.ErrLocked while another command has the lock.
	Lock() (io.Closer, error)
	// UnknownSince is when the verdict was first found to be unknown, or zero.
	UnknownSince() check.Uptime
	SetUnknownSince(since check.Uptime)
	// Reboot is zero if there is no record. It alone outlasts a reboot.
	Reboot() Reboot
	SetReboot(r Reboot) error
}

// Dirs is the Store in the agent's folders.
type Dirs struct{ Runtime, State string }

const lockFile, unknownSinceFile, rebootFile = "slurm.lock", "slurm-blind-since", "slurm-reboot.json"

// Lock implements Store.
func (d Dirs) Lock() (io.Closer, error) {
	_ = os.MkdirAll(d.Runtime, 0o755) // if this fails, so does the lock, with a better message
	return proc.Lock(filepath.Join(d.Runtime, lockFile))
}

// UnknownSince implements Store.
func (d Dirs) UnknownSince() check.Uptime {
	since, _ := shared.Load[check.Uptime](shared.Dir(d.Runtime), unknownSinceFile)
	return since
}

// SetUnknownSince implements Store.
func (d Dirs) SetUnknownSince(since check.Uptime) {
	if since == 0 {
		_ = os.Remove(filepath.Join(d.Runtime, unknownSinceFile))
		return
	}
	_ = shared.Save(shared.Dir(d.Runtime), unknownSinceFile, since)
}

// Reboot implements Store.
func (d Dirs) Reboot() Reboot {
	r, _ := shared.Load[Reboot](shared.Dir(d.State), rebootFile)
	return r
}

// SetReboot implements Store.
func (d Dirs) SetReboot(r Reboot) error {
	if r.From == "" {
		return os.RemoveAll(filepath.Join(d.State, rebootFile))
	}
	content, _ := json.Marshal(r)
	return atomicfile.WriteDurably(filepath.Join(d.State, rebootFile), content, 0o644)
}
