package board

import (
	"errors"
	"io/fs"

	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// ManagesSwitches reports whether an adapter serves the board's switches, and so carries no job's traffic. The first
// call for each adapter asks its firmware, and can block.
func (e *Env) ManagesSwitches(a infiniband.Adapter) bool {
	s := e.shared
	s.mu.Lock()
	manages, known := s.managers[a]
	s.mu.Unlock()
	if known {
		return manages
	}
	manages, err := platform.ManagesSwitches(e.Files, a.DeviceDir())
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.managers[a] = manages
	}
	return manages
}
