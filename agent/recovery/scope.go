package recovery

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// TouchesFabric reports whether the repair acts on the GPUs or on Fabric Manager.
func (c Candidate) TouchesFabric() bool {
	return (c.Target == check.Node && !c.HandsOver) || c.Target == c.FabricUnit || c.oneGPU()
}

// awaits tells the checks whose fresh poll the guards need.
func (c Candidate) awaits(in Input) func(name string) bool {
	if !c.lastResort() {
		return c.affects(in)
	}
	return func(name string) bool { return name == c.Trigger.Check || slices.Contains(in.Vetoing, name) }
}

// affects tells the checks that must be able to see for the repair to start, and to be verified.
func (c Candidate) affects(in Input) func(name string) bool {
	return func(name string) bool {
		return name == c.Trigger.Check || (c.TouchesFabric() && !slices.Contains(in.Unrelated, name))
	}
}

// disturbs reports whether the attempt set out to cure the condition, or touches what it is about.
func (a *Attempt) disturbs(key status.Key, in Input) bool {
	switch key.Entity.Kind() {
	case check.EntityNode:
		return key == a.Trigger || (a.TouchesFabric() && a.affects(in)(key.Check))
	case check.EntityGPU, check.EntityLink, check.EntityPair, check.EntitySwitch:
		return key == a.Trigger || (a.TouchesFabric() && (!a.oneGPU() || key.Entity.Within(a.Target)))
	default:
		restored := slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Restores == key.Entity })
		isFabric := a.TouchesFabric() && !a.oneGPU() && key.Entity == a.FabricUnit
		return key == a.Trigger || key.Entity == a.Target || isFabric || restored
	}
}

// Disturbed tells the conditions that the work in progress can bring about or hide, so that health sets them
// aside meanwhile. It is nil if there is no such work. Any other condition is reported as ever.
func (m *Machine) Disturbed(unrelated []string) func(status.Key) bool {
	switch {
	case m.Repairing() && !m.state.Attempt.HandsOver:
		a := m.state.Attempt
		return func(key status.Key) bool { return a.disturbs(key, Input{Unrelated: unrelated}) }
	case m.paying != nil && m.paying.Step.Restores.Kind() == check.EntityUnit:
		return onUnit(m.paying.Step.Restores)
	case m.started != "":
		return onUnit(m.started)
	}
	return nil
}

func onUnit(unit check.Entity) func(status.Key) bool {
	return func(key status.Key) bool { return key.Entity == unit }
}
