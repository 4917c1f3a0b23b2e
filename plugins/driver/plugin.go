// Package driver watches the kernel driver, and keeps the inventory of GPUs.
package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// Name is that of the check and its table.
const Name = "driver"

// Plugin is the check.
type Plugin struct {
	env    *board.Env
	kernel *board.KernelReader
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{env: env, kernel: env.KernelReader(Name, Conditions, kmsg.ModuleInit, kmsg.ModuleLoad, kmsg.Listed)}
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes on the kernel's messages.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	follow.All(func() { p.env.Watch(ctx, wake) }, func() { p.kernel.Watch(ctx, wake) })
}

type memory struct {
	Cursor kmsg.Cursor `json:"cursor,omitzero"`
	// Instance identifies the load of the module that the last poll saw, or is "none".
	Instance string       `json:"instance,omitempty"`
	Loaded   check.Uptime `json:"loaded,omitempty"`
	Platform string       `json:"platform,omitempty"`
	// Listed is the first record that has not gone to `fabricwarden events`.
	Listed uint64 `json:"listed,omitempty"`
	// ResetsPlaced is the record after the latest line that asked for a reset of no named GPU, once NVML has been
	// read for it. ResetShownByNVML says that NVML did name one.
	ResetsPlaced     uint64 `json:"resets_placed,omitempty"`
	ResetShownByNVML bool   `json:"reset_shown_by_nvml,omitempty"`
}

// learned is what outlasts a boot. It is never empty; see board.Poll.Kernel.
type learned struct {
	// Links is the most that any GPU has had up.
	Links int `json:"links,omitempty"`
}

// Observe implements check.Check.
func (p *Plugin) Observe(_ context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil || !poll.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true, Info: map[string]string{"platform": "none"}}, err
	}
	f := facts{hardware: poll.Hardware, settings: p.env.Settings, log: p.env.Kernel(), lastReset: req.LastResetOf}
	m, known := board.Decode[memory](req.Memory), board.Decode[learned](req.Learned)
	kernel := poll.Kernel(p.kernel, m.Cursor)
	m.noteLoad(f.hardware.Driver, kernel.Events, req.Now)
	m.Cursor, f.events = kernel.Cursor, kernel.Events
	// A driver that is not loaded is a finding of this check, so it must not leave a gap.
	if f.hardware.Driver.Loaded {
		f.reading = poll.GPUs()
	} else {
		f.reading = p.env.Read(req, f.hardware)
	}
	if f.reading.Complete() {
		m.Platform = f.hardware.Platform(f.reading.Snapshot)
	}
	f.place = p.env.Place(f.hardware, f.reading)

	report := evaluate(f, &m, &known)
	var recent []kmsg.Repeated
	recent, m.Listed = f.log.Recent(m.Listed)
	for _, r := range recent {
		// Such an Xid may raise nothing itself, and leave it to the GPU's recovery action.
		if r.Kind == kmsg.Xid && xid.DependsOnDriver(r.Number) {
			p.env.NoteEvent(max(r.At, r.Last))
		}
	}
	report.Events = listEvents(recent, p.env.Xids, report.Devices)
	for _, o := range report.Observations {
		if o.Code == resetRequired.Code && o.Rule.Kind != check.KindLatch {
			poll.Answered(o.Entity)
		}
	}
	report.DriverLoaded, report.Memory, report.Learned = m.Loaded, board.Encode(m), board.Encode(known)
	report.Info = map[string]string{"platform": cmp.Or(m.Platform, "unknown"), "driver": f.hardware.Driver.Version}
	report.Summary = summary(f.hardware, report.Devices)
	report.Metrics = xidMetrics(f.log, report.Devices)
	// An inventory tells the agent which GPUs are there in this boot, so a mere repeat of the saved one is left out.
	if !f.reading.Complete() && slices.Equal(report.Devices, req.Devices) {
		report.Devices = nil
	}
	return poll.Finish(report), nil
}
