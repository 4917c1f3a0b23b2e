// Package thermal watches for GPUs that are slowed by heat or by the power supply.
package thermal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// Name is that of the check and its table.
const Name = "thermal"

// Define describes the check.
func Define(board.Settings) facts.Check {
	return facts.Check{Conditions: Conditions, Needs: needs, Evaluate: Evaluate}
}

func needs(s *facts.Snapshot, _ check.Request) facts.Needs {
	return facts.Needs{GPUs: s.Hardware.HasGPUs()}
}

// Evaluate judges the reasons that NVML gives for each GPU's clocks.
func Evaluate(s *facts.Snapshot, _ check.Request) check.Report {
	if !s.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true}
	}
	gpus, gaps := s.GPUsWith("the clock reasons", func(g board.GPU) gpu.Return { return g.Thermal.Err })
	supported := board.Where(gpus, func(g board.GPU) bool { return g.Thermal.Supported })
	braked := check.Observation{Code: powerBrake.Code, Message: "is held back by the power brake"}
	slowed := check.Observation{Code: slowdown.Code, Message: "is slowed to protect itself"}
	return check.Report{
		NotApplicable: s.GPUs.OK() && len(supported) == 0,
		Observations:  slices.Concat(board.Each(gpus, braked, whyBraked), board.Each(gpus, slowed, whySlowed)),
		Gaps:          gaps,
		Summary:       "the clocks of " + text.Count(len(supported), "GPU"),
	}
}

func whyBraked(g board.GPU) string {
	if !g.Thermal.Reasons.Has(gpu.PowerBrake) {
		return ""
	}
	return describe("power brake", g.Thermal)
}

func whySlowed(g board.GPU) string {
	switch reasons := g.Thermal.Reasons; {
	case reasons.Has(gpu.HardwareThermal):
		return describe("hardware thermal slowdown", g.Thermal)
	case reasons.Has(gpu.SoftwareThermal) && !reasons.Has(gpu.Idle): // An idle GPU has no work to slow.
		return describe("software thermal slowdown", g.Thermal)
	case reasons.Has(gpu.HardwareSlowdown) && !reasons.Has(gpu.PowerBrake): // The brake sets this bit too.
		return describe("hardware slowdown", g.Thermal)
	}
	return ""
}

func describe(reason string, t gpu.Thermal) string {
	parts := []string{fmt.Sprintf("%s (reasons %#x)", reason, uint64(t.Reasons))}
	add := func(what string, degrees int) {
		if degrees > 0 {
			parts = append(parts, fmt.Sprintf("%s %d C", what, degrees))
		}
	}
	add("core", t.Core)
	add("memory", t.Memory)
	add("slows down at", t.SlowdownAt)
	return strings.Join(parts, ", ")
}
