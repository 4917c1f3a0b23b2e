// Package thermal watches for GPUs that are slowed by heat or by the power supply.
package thermal

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// Name is that of the check and its table.
const Name = "thermal"

// Plugin is the check.
type Plugin struct{ env *board.Env }

// New makes the plugin.
func New(env *board.Env) *Plugin { return &Plugin{env} }

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes when NVML has answered.
func (p *Plugin) Watch(ctx context.Context, wake func()) { p.env.Watch(ctx, wake) }

// Observe implements check.Check.
func (p *Plugin) Observe(_ context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil || !poll.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true}, err
	}
	reading := poll.GPUs()
	gpus := poll.Except(reading.Usable, "the clock reasons", func(g board.GPU) gpu.Return { return g.Thermal.Err })
	supported := func(g board.GPU) bool { return g.Thermal.Supported }
	braked := check.Observation{Code: powerBrake.Code, Message: "is held back by the power brake"}
	slowed := check.Observation{Code: slowdown.Code, Message: "is slowed to protect itself"}
	return poll.Finish(check.Report{
		NotApplicable: reading.Complete() && !slices.ContainsFunc(gpus, supported),
		Observations:  slices.Concat(board.Each(gpus, braked, whyBraked), board.Each(gpus, slowed, whySlowed)),
		Summary:       "the clocks of " + text.Count(len(board.Where(gpus, supported)), "GPU"),
	}), nil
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
	case reasons.Has(gpu.SoftwareThermal) && !reasons.Has(gpu.Idle): // an idle GPU has no work to slow
		return describe("software thermal slowdown", g.Thermal)
	case reasons.Has(gpu.HardwareSlowdown) && !reasons.Has(gpu.PowerBrake): // the brake sets this bit too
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
