package facts

import (
	"slices"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// keptRuns is how many runs of a unit are remembered, and so the highest count that a repeat rule can reach.
const keptRuns = 32

// Run is one run of a unit.
type Run struct {
	// ID is systemd's InvocationID.
	ID string
	At check.Uptime
	// Restart says that another run is known to have come before this one.
	Restart bool
}

// runLog tells runs apart by their InvocationID, since systemd's NRestarts misses a restart by a script or a person.
// It hears of runs from signals as well as polls, and so misses none that is over between two polls.
type runLog struct {
	mu    sync.Mutex
	units map[string][]Run
}

// note adds a run unless it is known, and returns the unit's runs. An empty ID adds nothing.
func (r *runLog) note(name, id string, at check.Uptime) []Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.units[name]
	known := slices.ContainsFunc(runs, func(run Run) bool { return run.ID == id })
	if id == "" || known {
		return runs
	}
	latest := Run{ID: id, At: at, Restart: len(runs) > 0}
	// Earlier snapshots still refer to the old slice, so it is copied.
	runs = append(slices.Clone(runs[max(0, len(runs)-keptRuns):]), latest)
	if r.units == nil {
		r.units = map[string][]Run{}
	}
	r.units[name] = runs
	return runs
}

// upTo returns the runs of a unit, up to the one in its present state. Saved is the latest run that the check knows
// of. It may be from an earlier process, so a restart while the agent was down is noticed too.
func (r *runLog) upTo(state unit.State, saved string, now check.Uptime) []Run {
	r.mu.Lock()
	noneYet := len(r.units[state.Name]) == 0
	r.mu.Unlock()
	if noneYet {
		r.note(state.Name, saved, 0)
	}
	return r.note(state.Name, state.Run, min(max(state.Started, 1), now))
}
