package fabricmanager

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

const restartedMessage = "Fabric Manager was restarted with no GPU reset seen"

// memory is the history of Fabric Manager in this boot. It decides whether a new run is safe without a GPU reset.
type memory struct {
	Log     fm.Digest `json:"log"`
	LastRun string    `json:"last_run,omitempty"`
	// Configurer is the latest run that configured the fabric. It is zero once the GPUs are seen to be reset.
	Configurer run `json:"configurer,omitzero"`
	// Earlier says that some other run in this boot configured it.
	Earlier bool `json:"earlier,omitempty"`
	// Mode is the FABRIC_MODE that the process ModeOf was first seen with.
	Mode   string `json:"mode,omitempty"`
	ModeOf int    `json:"mode_of,omitempty"`

	Failed failedStart `json:"failed,omitzero"`
	// LastWordsAt is the time of the last line of a failed run that was reported as an event.
	LastWordsAt check.Uptime `json:"last_words_at,omitempty"`
	// Registered is a time at which the GPUs had joined the fabric. It is zero once they are seen to be reset, which
	// happened after Reset.
	Registered check.Uptime `json:"registered,omitempty"`
	Reset      check.Uptime `json:"reset,omitempty"`
}

type run struct {
	PID     int          `json:"pid"`
	Started check.Uptime `json:"started"`
	Driver  string       `json:"driver"`
	// Seen and Ended are when a poll first found it, and first found it gone.
	Seen  check.Uptime `json:"seen"`
	Ended check.Uptime `json:"ended,omitempty"`
}

// started is when the present run began.
func (f facts) started() check.Uptime {
	if f.ours() && f.unit.Started > 0 {
		return min(f.unit.Started, f.process.Started)
	}
	return f.process.Started
}

// failedToConfigure returns the failure line of a run that began at started, unless success followed it.
func (m *memory) failedToConfigure(started check.Uptime) (fm.Message, bool) {
	failure, failed := m.Log.Latest[fm.ConfigFailed]
	return failure, failed && failure.At >= max(started.Add(-fm.LogPrecision), m.Log.Latest[fm.Configured].At)
}

// follow notes which run has configured the fabric, and observes a restart with no GPU reset before it.
func (m *memory) follow(f facts) []check.Observation {
	previous := m.Configurer
	if !f.running() {
		if previous.PID != 0 && f.process.PID == 0 && m.Configurer.Ended == 0 {
			m.Configurer.Ended = f.now
		} else if previous.Ended > 0 && wereReset(f.snapshot(), previous.Ended) {
			m.Configurer, m.Earlier = run{}, true
		} else if at := m.Log.Latest[fm.Configured].At; previous.PID == 0 && at > 0 && wereReset(f.snapshot(), at) {
			m.Earlier = true // a run that only the log tells of
		}
		return nil
	}
	current := run{PID: f.process.PID, Started: f.process.Started, Driver: f.hardware.Driver.Instance, Seen: f.now}
	// A process that was already there beside the previous one is the same run, which has forked.
	isNew := previous.PID != 0 && previous.PID != current.PID && current.Started >= previous.Seen.Add(-proc.Tick)
	if previous.PID == current.PID {
		current.Seen = previous.Seen
	}
	m.Configurer, m.Earlier = current, m.Earlier || isNew
	if _, failed := m.failedToConfigure(f.started()); failed {
		m.Configurer = run{}
	}
	reset := previous.Driver != current.Driver || f.lastReset > previous.Started
	if !isNew || reset || !f.hardware.HopperOrLater(f.snapshot()) {
		return nil
	}
	evidence := fmt.Sprintf("pid %d took over from pid %d, which had configured the fabric", current.PID, previous.PID)
	return []check.Observation{{Code: restarted.Code, Message: restartedMessage, Evidence: []string{evidence}}}
}

// wereReset reports whether a snapshot taken after since shows every GPU waiting for a fabric.
func wereReset(s shared.Snapshot, since check.Uptime) bool {
	notWaiting := func(g gpu.GPU) bool { return !g.Fabric.Waiting() }
	return s.Started > since && len(s.GPUs) > 0 && !slices.ContainsFunc(s.GPUs, notWaiting)
}

// mayHaveConfigured is false only when it is certain that no run in this boot configured the fabric.
func (m *memory) mayHaveConfigured(f facts) bool {
	_, loggedSuccess := m.Log.Latest[fm.Configured]
	_, loggedFailure := m.failedToConfigure(f.unit.Started)
	cameUp := f.unit.Up > 0 && !loggedFailure && f.failure.Cause.Kind != fm.ConfigFailed
	return m.Earlier || m.Configurer.PID != 0 || loggedSuccess || cameUp || f.logUnread || m.Log.Skipped ||
		slices.ContainsFunc(f.snapshot().GPUs, func(g gpu.GPU) bool { return g.Fabric.State == gpu.Completed })
}
