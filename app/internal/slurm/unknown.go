package slurm

import (
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
)

// unknownFor is how long the verdict has been unknown without a pause. It records when that was first found,
// since the agent may be what is missing.
func (n Node) unknownFor(s status.Status) time.Duration {
	if s.Verdict != status.Unknown || s.Paused {
		n.Store.SetUnknownSince(0)
		return 0
	}
	now := n.Clock.Now()
	since := n.Store.UnknownSince()
	if since == 0 {
		n.Store.SetUnknownSince(now)
		return 0
	}
	// A poll that cannot read one device counts as a success, so its time says nothing.
	if len(s.Checks) == 0 || slices.ContainsFunc(s.Checks, func(c status.Check) bool { return len(c.Unread) > 0 }) {
		return now.Sub(since)
	}
	// A poll may have succeeded between two health checks.
	var longest time.Duration
	for _, c := range s.Checks {
		longest = max(longest, s.Observed.Sub(c.LastSuccess))
	}
	return min(longest, now.Sub(since))
}
