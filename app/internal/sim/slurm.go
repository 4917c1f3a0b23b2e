package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// Slurm stands in for the controller of a cluster with one idle node.
type Slurm struct {
	Clock *Clock

	mu sync.Mutex
	// reason is empty while the node is in service.
	reason string
	since  time.Time
}

// SlurmNode is the name of the node in that cluster.
const SlurmNode = "node1"

// Drained reports whether the node is out of service.
func (s *Slurm) Drained() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason != ""
}

// Run answers the sinfo, squeue and scontrol commands that package slurm runs.
func (s *Slurm) Run(_ context.Context, c command.Command) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.Argv[0] {
	case "sinfo":
		return s.list(slices.Contains(c.Argv, "--states=drain")), nil
	case "squeue":
		return nil, nil
	case "scontrol":
		return nil, s.update(c.Argv[len(c.Argv)-1])
	}
	return nil, fmt.Errorf("%s is no Slurm command", c.Argv[0])
}

func (s *Slurm) list(onlyDrained bool) []byte {
	switch {
	case s.reason != "":
		return fmt.Appendf(nil, "%s|idle+drain|%d|%s\n", SlurmNode, s.since.Unix(), s.reason)
	case onlyDrained:
		return nil
	}
	return fmt.Appendf(nil, "%s|idle|Unknown|none\n", SlurmNode)
}

// update refuses what the real controller does: a drain with no reason, and the resume of a node in service.
func (s *Slurm) update(setting string) error {
	reason, drains := strings.CutPrefix(setting, "Reason=")
	switch {
	case drains && reason != "":
		s.reason = reason
		s.since = s.Clock.Wall()
	case setting == "State=RESUME" && s.reason != "":
		s.reason = ""
	default:
		return errors.New("slurm_update error: Invalid node state specified")
	}
	return nil
}
