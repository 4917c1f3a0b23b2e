package recovery

import (
	"math"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/check"
)

// Never is the time at which to ask again when only an event can change the answer.
const Never = check.Uptime(math.MaxInt64)

// Input is the node as the agent sees it at one moment.
type Input struct {
	health.View
	Now check.Uptime
	// LookedAt is set while guards are evaluated, to when the fresh poll that they go by was asked for.
	LookedAt check.Uptime
	// Wall dates the agent's own findings.
	Wall    time.Time
	Vetoes  []check.Veto
	Units   []check.ResetUnit
	Devices []check.Device

	// UnaffectedByReset are the checks that have nothing to do with the GPUs or Fabric Manager, such as a site's check
	// of its disks. Such a check neither blocks a reset nor fails it.
	UnaffectedByReset []string
	// GateReset are the checks that have ever vetoed a reset, or named a unit to stop for one.
	GateReset []string
	// PolledAt is, for each check, when the latest poll began that it has answered in any way.
	PolledAt map[string]check.Uptime
	// ReportedAt is the same for the latest poll that it answered with a report.
	ReportedAt map[string]check.Uptime
	// ChecksStarted says that every check has declared its conditions, or has failed to start.
	ChecksStarted bool

	// SchedulerSyncs counts the times that a scheduler has been brought up to date, which a permit may wait for.
	SchedulerSyncs int
	// ProbesEnded counts the runs of the agent's own probe, whose workers hold the GPUs like a job.
	ProbesEnded int
}

// Checks selects checks by their names.
type Checks func(name string) bool

// AllChecks selects every check.
func AllChecks(string) bool { return true }

// FreshSince reports whether each of the checks has answered with facts that were read at or after a moment.
func (in Input) FreshSince(since check.Uptime, checks Checks) bool {
	for name, asOf := range in.FreshAsOf {
		if asOf < since && checks(name) {
			return false
		}
	}
	return true
}

// circumstances sums up the parts of an Input that can lift a refusal, so that two Inputs can be compared.
type circumstances struct {
	health, schedulerSyncs, probesEnded int
	inGrace                             bool
}

func (in Input) circumstances() circumstances {
	return circumstances{
		health: in.Revision, schedulerSyncs: in.SchedulerSyncs, probesEnded: in.ProbesEnded, inGrace: in.InGrace,
	}
}
