// Package check is the plugin API of fabricwarden, and all that a plugin's author needs.
//
// A plugin only observes. It declares its conditions as data and says which of them it sees at each poll;
// the agent keeps the time, decides what is a finding, and acts.
package check

import (
	"context"
	"time"
)

// Check is one plugin.
type Check interface {
	// Conditions declares everything that Observe may report.
	Conditions() []Condition
	// Observe answers one poll, and is never called concurrently. An error makes the check unknown:
	// it raises nothing and clears nothing.
	Observe(ctx context.Context, req Request) (Report, error)
}

// Watcher is a Check that knows when something has changed, and so need not wait for the next poll.
type Watcher interface {
	// Watch runs beside Observe until ctx ends. Calls to wake never block, and coalesce.
	Watch(ctx context.Context, wake func())
}

// Uptime is a moment on CLOCK_BOOTTIME, which a step of the wall clock cannot move.
type Uptime time.Duration

// Add returns the moment d after u.
func (u Uptime) Add(d time.Duration) Uptime { return u + Uptime(d) }

// Sub returns the time from earlier to u.
func (u Uptime) Sub(earlier Uptime) time.Duration { return time.Duration(u - earlier) }

// Request is what the agent tells a check at each poll.
type Request struct {
	// Now is when the poll began.
	Now Uptime
	// NotBefore is the age limit for cached facts. It stays the same while the check reports a Waiting gap.
	NotBefore Uptime
	// LastReset is when the GPUs were last known to be reset or the driver loaded, or zero.
	LastReset Uptime
	// Devices is the inventory that the agent has saved.
	Devices []Device
	// Memory and Learned are those of the check's latest report.
	Memory, Learned []byte
	// GPUResets holds when the agent last began a reset of one GPU alone that worked.
	GPUResets map[Entity]Uptime
}

// LastResetOf is LastReset for one GPU, which may have been reset alone since.
func (r Request) LastResetOf(gpu Entity) Uptime { return max(r.LastReset, r.GPUResets[gpu]) }
