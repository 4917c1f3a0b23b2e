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
func (m *memory) unseenRestart(f facts) []check.Observation {
	before, latest := m.Log.ConfiguredBefore, m.Log.Latest[fm.Configured]
	began := f.started().Add(-fm.LogPrecision)
	if !f.running() || m.Earlier || before == 0 || before >= began || latest.At < began {
		return nil
	}
	mayBeReset := f.lastReset > before.Add(fm.LogPrecision) ||
		(f.lastReset == 0 && f.now.Sub(m.Configurer.Seen) < driverLoadWait)
	if mayBeReset || !f.hardware.HopperOrLater(f.snapshot()) {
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
func (r *resets) since(f facts, m *memory) check.Uptime {
	if f.running() && (m.Registered > 0 || !f.hardware.HopperOrLater(shared.Snapshot{})) {
		return 0
	}
	s := f.snapshot()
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
	if f.ours() && f.unit.Down < s.Started {
		began = max(began, f.unit.Down)
	}
	m.Registered = 0
	return began
}
