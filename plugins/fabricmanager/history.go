package fabricmanager

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// driverLoadWait is how long the driver check has to say when the driver was loaded.
const driverLoadWait = 10 * time.Second

// unseenRestart observes a restart from before the agent first ran in this boot, of which only the log tells. It is
// dated by the log, so the agent takes one of long ago for history.
func (m *memory) unseenRestart(v view) []check.Observation {
	before := m.Log.ConfiguredBefore
	latest := m.Log.Latest[fm.Configured]
	began := v.started().Add(-fm.LogPrecision)
	if !v.running() || m.Earlier {
		return nil
	}
	byAnotherRun := before != 0 && before < began
	byThisRun := latest.At >= began
	if !byAnotherRun || !byThisRun {
		return nil
	}
	resetSince := v.lastReset > before.Add(fm.LogPrecision)
	loadNotDatedYet := v.lastReset == 0 && v.now.Sub(m.Configurer.Seen) < driverLoadWait
	mayBeReset := resetSince || loadNotDatedYet
	if mayBeReset || !v.hardware.HopperOrLater(v.gpus) {
		return nil
	}
	o := quote(restarted, latest, restartedMessage)
	earlier := latest.At.Sub(before).Round(time.Second)
	o.Evidence = append(o.Evidence, fmt.Sprintf("another run had configured the fabric %s earlier", earlier))
	// The line may be too old to latch, but no reset can have come after it.
	if line := m.Log.Latest[fm.Stale]; line.At > before {
		o.Evidence = append(o.Evidence, line.Text)
	}
	return []check.Observation{o}
}

// resets recognises a reset by hand: a GPU reads Completed until it is reset, even with Fabric Manager gone.
type resets struct {
	// registeredAt is the last time that this process saw the GPUs registered. It is too changeable to save.
	registeredAt check.Uptime
}

// since returns a moment after which all GPUs were reset, or zero. GPUs that had never registered prove nothing.
func (r *resets) since(v view, m *memory) check.Uptime {
	// While Fabric Manager runs, all that is left to note is the first registration, on a board that has any.
	nothingToNote := m.Registered > 0 || !v.hardware.HopperOrLater(shared.Snapshot{})
	if v.running() && nothingToNote {
		return 0
	}
	s := v.gpus
	completed := func(g gpu.GPU) bool { return g.Fabric.State == gpu.Completed }
	waiting := func(g gpu.GPU) bool { return g.Fabric.Waiting() }
	if slices.ContainsFunc(s.GPUs, completed) && !slices.ContainsFunc(s.GPUs, waiting) {
		r.registeredAt = s.Started
		if m.Registered == 0 {
			m.Registered = s.Started
		}
		return 0
	}
	if m.Registered == 0 || !wereReset(s, m.Registered) {
		return 0
	}
	// No reset succeeds while Fabric Manager holds the GPUs.
	began := max(m.Registered, r.registeredAt, m.Log.Latest[fm.Stale].At)
	if v.ours() && v.unit.Down < s.Started {
		began = max(began, v.unit.Down)
	}
	m.Registered = 0
	return began
}
