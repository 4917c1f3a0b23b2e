package recovery

import (
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Candidate is one repair under consideration.
type Candidate struct {
	Strategy check.Remedy   `json:"strategy"`
	Target   check.Entity   `json:"target"`
	Trigger  status.Key     `json:"trigger"`
	Severity check.Severity `json:"severity,omitempty"`
	Manual   bool           `json:"manual,omitempty"`
	// FabricUnit is Fabric Manager's, if a check names one.
	FabricUnit check.Entity `json:"fabric_unit,omitempty"`
	// CanEscalate says that a later strategy is allowed to take over if this one uses up its attempts.
	CanEscalate bool `json:"can_escalate,omitempty"`
	// Device is the target if that is one GPU, and Cure what the trigger asks for.
	Device check.Device `json:"device,omitzero"`
	Cure   check.Cure   `json:"cure,omitempty"`
	// Reboots and HandsOver are from the strategy's Descriptor.
	Reboots   bool `json:"reboots,omitempty"`
	HandsOver bool `json:"hands_over,omitempty"`

	DryRun bool `json:"-"`
	// Units, Devices and LookedAt come from the fresh poll against which the guards are evaluated.
	Devices  []check.Device    `json:"-"`
	Units    []check.ResetUnit `json:"-"`
	LookedAt check.Uptime      `json:"-"`
	// Answers are the results of the guards that need only that poll.
	Answers []GuardResult `json:"-"`
	// Owed are the units that are down because a repair stopped them.
	Owed []check.Entity `json:"-"`
}

// Grave reports whether the repair concerns the GPUs or the whole node, and so needs every check and every guard.
func (c Candidate) Grave() bool {
	return c.Severity == check.Fatal || c.Target == check.Node || c.oneGPU()
}

func (c Candidate) oneGPU() bool { return c.Device != check.Device{} }

// lastResort tells the repairs that need nothing of the driver, and so go ahead while it is broken.
func (c Candidate) lastResort() bool { return c.Reboots || c.HandsOver }

func (c Candidate) same(other Candidate) bool {
	return c.budget() == other.budget() && c.Trigger == other.Trigger
}

// saved is the candidate without the facts of one poll.
func (c Candidate) saved() Candidate {
	c.Devices, c.Units, c.LookedAt, c.Answers, c.Owed = nil, nil, 0, nil, nil
	return c
}

func (c Candidate) repair(outcome status.Outcome) *status.Repair {
	return &status.Repair{
		Strategy: c.Strategy, Target: c.Target, Trigger: c.Trigger, Manual: c.Manual, Outcome: outcome,
	}
}
