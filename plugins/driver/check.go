// Package driver watches the kernel driver, and keeps the inventory of GPUs.
package driver

import (
	"cmp"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// Name is that of the check and its table.
const Name = "driver"

// memory is what the check saves until the node reboots.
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

// learned is what outlasts a boot. It is never empty; see facts.KernelNeeds.
type learned struct {
	// Links is the most that any GPU has had up.
	Links int `json:"links,omitempty"`
}

// Define describes the check.
func Define(board.Settings) facts.Check {
	return facts.Check{
		Conditions: Conditions,
		Watches: facts.Watches{
			Kernel:           true,
			OtherKernelCodes: []check.Code{kmsg.ModuleInit, kmsg.ModuleLoad, kmsg.Listed},
		},
		Needs:          needs,
		Evaluate:       Evaluate,
		ExplainsUnread: explainsUnread,
	}
}

func needs(s *facts.Snapshot, req check.Request) facts.Needs {
	if !s.Hardware.HasGPUs() {
		return facts.Needs{}
	}
	m := board.Decode[memory](req.Memory)
	return facts.Needs{
		// A driver that is not loaded is a finding of this check, so it must not leave a gap in NVML.
		GPUs:   s.Hardware.Driver.Loaded,
		Kernel: &facts.KernelNeeds{Cursor: m.Cursor, First: true, List: true, ListFrom: m.Listed},
	}
}

// explainsUnread is true for a reset that the GPU's present state calls for. NVML's error is then the finding.
func explainsUnread(o check.Observation) bool {
	return o.Code == resetRequired.Code && o.Rule.Kind != check.KindLatch
}

// Evaluate judges the driver and each GPU, keeps the inventory, and lists the Xids.
func Evaluate(s *facts.Snapshot, req check.Request) check.Report {
	if !s.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true, Info: map[string]string{"platform": "none"}}
	}
	v := viewOf(s, req)
	kernel := s.Kernel.Value
	known := board.Decode[learned](req.Learned)
	m := board.Decode[memory](req.Memory)
	// noteLoad tells new events from reported ones by the saved cursor, so the cursor moves afterwards.
	m.noteLoad(s.Hardware.Driver, kernel.Events, req.Now)
	m.Cursor = kernel.Cursor
	m.Listed = kernel.ListedTo
	if v.nvml.OK() {
		m.Platform = s.Hardware.Platform(v.reading.Snapshot)
	}

	devices := inventory(v)
	found := observeAll(v, &m, &known, devices)
	report := check.Report{
		Observations: found,
		Events:       listEvents(kernel.Recent, s.Settings.Xids, devices),
		Metrics:      xidMetrics(kernel.History, devices),
		Info:         map[string]string{"platform": cmp.Or(m.Platform, "unknown"), "driver": s.Hardware.Driver.Version},
		Summary:      summary(s.Hardware, devices),
		DriverLoaded: m.Loaded,
		Memory:       board.Encode(m),
		Learned:      board.Encode(known),
	}
	// An inventory tells the agent which GPUs are there in this boot, so a mere repeat of the saved one is left out.
	if v.nvml.OK() || !slices.Equal(devices, req.Devices) {
		report.Devices = devices
	}
	return report
}

// view is the snapshot under shorter names.
type view struct {
	hardware board.Hardware
	settings board.Settings
	place    board.Place
	// reading is nvml.Value.
	nvml    facts.Fact[board.Reading]
	reading board.Reading
	// events are those that this check is to report, and log also has the older ones.
	events []kmsg.Event
	log    kmsg.History
	req    check.Request
}

func viewOf(s *facts.Snapshot, req check.Request) view {
	nvml := s.GPUs
	if !s.Hardware.Driver.Loaded {
		nvml = facts.NoDriver()
	}
	return view{
		hardware: s.Hardware,
		settings: s.Settings,
		place:    s.Place(),
		nvml:     nvml,
		reading:  nvml.Value,
		events:   s.Kernel.Value.Events,
		log:      s.Kernel.Value.History,
		req:      req,
	}
}
