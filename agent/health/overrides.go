package health

import (
	"math"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Overrides are the pauses and silences that operators have asked for. They outlast the agent.
type Overrides struct {
	Pauses []Pause `json:"pauses,omitempty"`
	// Paused is set once a pause has begun, which is after any repair that was running.
	Paused   bool      `json:"paused,omitempty"`
	Silences []Silence `json:"silences,omitempty"`
}

// Overrides returns what is to be saved. The engine never changes the lists that it has returned.
func (e *Engine) Overrides() Overrides { return e.overrides }

// Restore takes up the overrides that an earlier agent saved.
func (e *Engine) Restore(saved Overrides) {
	e.overrides = saved
	if saved.Paused {
		e.markAllUnavailable()
	}
}

// ApplyOverrides begins and ends the pause, and ends the silences whose time is up. A pause does not begin while a
// repair is changing the node.
func (e *Engine) ApplyOverrides(now check.Uptime, repairIsActing bool) []status.Transition {
	changes := e.applyPauses(now, repairIsActing)
	expired := func(s Silence) bool { return now >= s.Deadline }
	return append(changes, e.endSilences(expired, "its time is up")...)
}

// NextExpiry is when the first pause or silence ends by itself. It is the end of time if none does.
func (e *Engine) NextExpiry() check.Uptime {
	next := check.Uptime(math.MaxInt64)
	for _, s := range e.overrides.Silences {
		next = min(next, s.Deadline)
	}
	for _, p := range e.overrides.Pauses {
		if p.Deadline > 0 {
			next = min(next, p.Deadline)
		}
	}
	return next
}

func action(message string) status.Transition {
	return status.Transition{Event: status.Action, Message: message}
}
