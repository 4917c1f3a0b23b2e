// Package nvswitch watches the switches, and each GPU's registration with the fabric.
package nvswitch

import (
	"context"
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// Name is that of the check and its table.
const Name = "nvswitch"

// Plugin is the check.
type Plugin struct {
	env    *board.Env
	kernel *board.KernelReader
	fabric *board.Fabric
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{env: env, kernel: env.KernelReader(Name, Conditions), fabric: board.NewFabric(env)}
}

// Conditions implements check.Check.
func (p *Plugin) Conditions() []check.Condition { return p.kernel.Conditions }

// Watch wakes on a fatal SXid. The agent also polls it whenever Fabric Manager's check sees a change.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	follow.All(func() { p.env.Watch(ctx, wake) }, func() { p.kernel.Watch(ctx, wake) })
}

// Observe implements check.Check.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	hardware := poll.Hardware
	if err != nil || !hardware.HasGPUs() {
		return check.Report{NotApplicable: true, Learned: req.Learned}, err
	}
	config, failure, err := p.fabric.Explain(ctx, req, hardware)
	poll.Note(source.FMJournal, err)
	reading := p.fabric.GPUs(poll)
	kernel := poll.Kernel(p.kernel, board.Decode[kmsg.Cursor](req.Memory))

	found, known := countSwitches(hardware, p.env.NVSwitches, board.Decode[[]string](req.Learned))
	found = append(found, missedByFabricManager(hardware, failure, p.env.Node.GPUs.Latest)...)
	for _, e := range kernel.Events {
		found = append(found, latch(e))
	}
	if !config.Shared() {
		found = append(found, evaluateFabric(reading.Usable, p.env.Place(hardware, reading))...)
	}
	sxids := p.env.Kernel().Counts(kmsg.SXid)
	return poll.Finish(check.Report{
		NotApplicable: config.Shared() || !hardware.Switched(reading),
		Observations:  found, Memory: board.Encode(kernel.Cursor), Learned: board.Encode(known),
		Summary: summary(hardware, reading),
		Metrics: board.Counters("sxids_total", "SXids in the kernel log, harmless ones too.", "sxid", sxids),
	}), nil
}

func latch(e kmsg.Event) check.Observation {
	message := fmt.Sprintf("the switch at %s reported SXid %d: %s", e.Address, e.Number, e.Detail)
	if strings.HasPrefix(strings.ToLower(e.Detail), "non-fatal") {
		message += "; whatever its label, this one breaks traffic"
	}
	return board.Latch(e, check.Entity(e.Address), message)
}

// FromLog is what the check makes of a saved log.
func FromLog(log board.SavedLog) []check.Observation {
	found := log.Latches(Conditions, latch)
	for _, line := range log.FabricManager {
		if line.Kind == fm.WrongTopology {
			found = append(found, check.Observation{
				Code: switchMissing.Code, Message: wrongTopology, Evidence: []string{line.Text}, At: line.At,
			})
		}
	}
	return found
}
