package fabricmanager

import (
	"cmp"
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
func (v view) started() check.Uptime {
	if v.ours() && v.unit.Started > 0 {
		return min(v.unit.Started, v.process.Started)
	}
	return v.process.Started
}

// failedToConfigure returns the failure line of a run that began at started, unless success followed it.
func (m *memory) failedToConfigure(started check.Uptime) (fm.Message, bool) {
	failure, failed := m.Log.Latest[fm.ConfigFailed]
	return failure, failed && failure.At >= max(started.Add(-fm.LogPrecision), m.Log.Latest[fm.Configured].At)
}

// noteMode remembers the FABRIC_MODE that a running Fabric Manager was started with. It returns true at the first poll
// that finds the process with a configuration that is not in doubt.
func (m *memory) noteMode(v view) (firstSeen bool) {
	if !v.running() || v.config.Doubt != "" {
		return false
	}
	if m.ModeOf == v.process.PID {
		return false
	}
	m.Mode = v.config.Mode
	m.ModeOf = v.process.PID
	return true
}

// modeOfGPUs is the FABRIC_MODE to go by. The GPUs stay in the mode that Fabric Manager was started with when it dies,
// and when the file is edited under it. A hypervisor's mode counts whether it is that one or the one in the file.
func (m *memory) modeOfGPUs(config fm.Config) string {
	if config.Shared() {
		return config.Mode
	}
	return cmp.Or(m.Mode, config.Mode)
}

// follow notes which run has configured the fabric, and observes a restart with no GPU reset before it.
func (m *memory) follow(v view) []check.Observation {
	if !v.running() {
		m.followWhileDown(v)
		return nil
	}
	previous := m.Configurer
	current := run{PID: v.process.PID, Started: v.process.Started, Driver: v.hardware.Driver.Instance, Seen: v.now}
	if previous.PID == current.PID {
		current.Seen = previous.Seen
	}
	otherProcess := previous.PID != 0 && previous.PID != current.PID
	// A process that was already there beside the previous one is the same run, which has forked.
	newRun := otherProcess && current.Started >= previous.Seen.Add(-proc.Tick)
	m.Configurer = current
	if _, failed := m.failedToConfigure(v.started()); failed {
		m.Configurer = run{}
	}
	if !newRun {
		return nil
	}
	m.Earlier = true
	resetInBetween := previous.Driver != current.Driver || v.lastReset > previous.Started
	if resetInBetween || !v.hardware.HopperOrLater(v.gpus) {
		return nil
	}
	evidence := fmt.Sprintf("pid %d took over from pid %d, which had configured the fabric", current.PID, previous.PID)
	return []check.Observation{{Code: restarted.Code, Message: restartedMessage, Evidence: []string{evidence}}}
}

// followWhileDown notes when the run that configured the fabric ended, and forgets that run once the GPUs are seen to
// have been reset.
func (m *memory) followWhileDown(v view) {
	previous := m.Configurer
	gone := previous.PID != 0 && v.process.PID == 0
	loggedAt := m.Log.Latest[fm.Configured].At
	knownOnlyFromLog := previous.PID == 0 && loggedAt > 0
	switch {
	case gone && previous.Ended == 0:
		m.Configurer.Ended = v.now
	case previous.Ended > 0 && wereReset(v.gpus, previous.Ended):
		m.Configurer = run{}
		m.Earlier = true
	case knownOnlyFromLog && wereReset(v.gpus, loggedAt):
		m.Earlier = true
	}
}

// wereReset reports whether a snapshot taken after since shows every GPU waiting for a fabric.
func wereReset(s shared.Snapshot, since check.Uptime) bool {
	notWaiting := func(g gpu.GPU) bool { return !g.Fabric.Waiting() }
	return s.Started > since && len(s.GPUs) > 0 && !slices.ContainsFunc(s.GPUs, notWaiting)
}

// mayHaveConfigured is false only when it is certain that no run in this boot configured the fabric.
func (m *memory) mayHaveConfigured(v view) bool {
	_, loggedSuccess := m.Log.Latest[fm.Configured]
	if loggedSuccess || m.Earlier || m.Configurer.PID != 0 {
		return true
	}
	if logIncomplete := v.logUnread || m.Log.Skipped; logIncomplete {
		return true
	}
	_, loggedFailure := m.failedToConfigure(v.unit.Started)
	failed := loggedFailure || v.failure.Cause.Kind == fm.ConfigFailed
	if cameUp := v.unit.Up > 0; cameUp && !failed {
		return true
	}
	return slices.ContainsFunc(v.gpus.GPUs, func(g gpu.GPU) bool { return g.Fabric.State == gpu.Completed })
}
