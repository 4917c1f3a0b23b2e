// Package transport watches the paths between GPUs.
package transport

import (
	"context"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// Name is that of the check and its table.
const Name = "transport"

// Plugin is the check.
type Plugin struct {
	env    *board.Env
	kernel *board.KernelReader
	fabric *board.Fabric
	trends predictor
	flaps  flaps
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{env: env, kernel: env.KernelReader(Name, Conditions), fabric: board.NewFabric(env)}
}

// Conditions implements check.Check.
func (p *Plugin) Conditions() []check.Condition { return p.kernel.Conditions }

// Watch wakes on a fatal Xid, and when a probe has finished.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	follow.All(
		func() { p.env.Watch(ctx, wake) },
		func() { p.kernel.Watch(ctx, wake) },
		func() { p.env.FollowFile(ctx, recordPath(p.env), wake) },
	)
}

const resetElsewhere = "Look at the links with `nvidia-smi nvlink -s`. Drain the node and reset the GPUs or reboot. " +
	"If a bridge was taken out on purpose, run `fabricwarden clear --counts`."

// Observe implements check.Check.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	hardware := poll.Hardware
	if err != nil || !hardware.HasGPUs() {
		return check.Report{NotApplicable: true, Learned: req.Learned}, err
	}
	config, _ := p.fabric.Config(ctx, req, hardware) // the defaults serve, and other checks report the error
	reading := p.fabric.GPUs(poll)
	kernel := poll.Kernel(p.kernel, board.Decode[kmsg.Cursor](req.Memory))

	report := check.Report{Memory: board.Encode(kernel.Cursor), Learned: req.Learned, NotApplicable: config.Shared()}
	var found []check.Observation
	for _, e := range kernel.Events {
		if entity, ours := hardware.GPUOf(e, hardware.Inventory()); ours {
			found = append(found, latch(e, entity))
		}
	}
	if reading.Complete() && !config.Shared() {
		l := newLinks(hardware, reading, p.env.NVLinksPerGPU, board.Decode[mostLinks](req.Learned))
		found = slices.Concat(found, l.down(), l.unreachable())
		report.Learned, report.Metrics = board.Encode(l.most), l.metrics()
		report.Summary = l.summary()
		report.Gaps = l.bridgedToUnread(hardware, reading)
	}
	place := p.env.Place(hardware, reading)
	for i := range found {
		place.ResetByHand(&found[i])
		if place == board.Other || place == board.Switchless {
			found[i].NextStep = resetElsewhere
		}
	}
	if reading.Complete() && !config.Shared() {
		found = append(found, p.flaps.observe(reading.Usable, reading.Started)...)
	}
	if reading.Complete() {
		found = append(found, p.trends.observe(reading.Usable, reading.Started, req.LastReset)...)
	}
	probed, err := readProbed(p.env, hardware, req)
	poll.Note(source.Probe, err)
	for _, o := range probed.observations() {
		place.ResetByHand(&o)
		if o.Code != multicastFailed.Code {
			o.Cure = "" // what the copies find is left to a person wherever it is
		}
		found = append(found, o)
	}
	report.Observations = found
	report.Metrics = append(report.Metrics, probed.metrics()...)
	return poll.Finish(report), nil
}

func latch(e kmsg.Event, gpu check.Entity) check.Observation {
	return board.Latch(e, gpu, fmt.Sprintf("the GPU at %s reported Xid %d: %s", e.Address, e.Number, e.Detail))
}

// FromLog is what the check makes of a saved log.
func FromLog(log board.SavedLog) []check.Observation {
	return log.Latches(Conditions, func(e kmsg.Event) check.Observation { return latch(e, log.GPUs[e.Address]) })
}
