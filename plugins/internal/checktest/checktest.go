// Package checktest builds snapshots by hand, for the table tests of the built-in checks.
package checktest

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// Now is the moment of a test's poll. The node has been up for a day.
const Now = check.Uptime(24 * time.Hour)

// Address is the PCI address of the GPU with that number.
func Address(number int) string { return fmt.Sprintf("0000:%02x:00.0", 0x10+number) }

// GPUs returns healthy GPUs that have joined a fabric with 18 links each.
func GPUs(count int) []gpu.GPU {
	var gpus []gpu.GPU
	for i := range count {
		g := gpu.GPU{
			Address:    Address(i),
			UUID:       fmt.Sprint("GPU-", i),
			Minor:      i,
			Persistent: new(true),
			Fabric:     gpu.Fabric{State: gpu.Completed},
			Memory:     gpu.Memory{Supported: true},
			Thermal:    gpu.Thermal{Supported: true},
			PCIe:       gpu.PCIeLink{Generation: 5, Width: 16, MaxGeneration: 5, MaxWidth: 16, Utilization: new(100)},
			Peers:      map[string]gpu.Path{},
		}
		for link := range 18 {
			g.Links = append(g.Links, gpu.Link{Index: link, Up: true})
		}
		for peer := range count {
			g.Peers[Address(peer)] = gpu.NVLink
		}
		gpus = append(gpus, g)
	}
	return gpus
}

// Board returns the snapshot of a healthy board with eight GPUs and four switches, in which only NVML has been read.
func Board() *facts.Snapshot {
	s := facts.OfGPUs(GPUs(board.FullBoard)...)
	s.At = Now
	s.Settings.Stuck = time.Minute
	s.Hardware.Switches = []string{"0000:05:00.0", "0000:06:00.0", "0000:07:00.0", "0000:08:00.0"}
	s.Hardware.Driver.Version = "570.86.15"
	s.LatestGPUs.Started = Now
	s.GPUs = facts.GPUsOf(s.Hardware, s.LatestGPUs)
	return s
}

// ChangeGPU changes what NVML says of one GPU.
func ChangeGPU(s *facts.Snapshot, number int, change func(*gpu.GPU)) {
	change(&s.LatestGPUs.GPUs[number])
	s.GPUs = facts.GPUsOf(s.Hardware, s.LatestGPUs)
}

// AwaitNVML has the read of NVML still under way.
func AwaitNVML(s *facts.Snapshot) {
	s.GPUs = facts.GPUsOf(s.Hardware, shared.Snapshot{})
	s.GPUs.Err = facts.ErrPending
}

// LogXid adds an Xid from a second ago to the kernel log.
func LogXid(s *facts.Snapshot, gpu, number int, code check.Code) {
	log := &s.Kernel.Value
	e := kmsg.Event{
		Kind:    kmsg.Xid,
		Code:    code,
		Number:  number,
		Address: Address(gpu),
		Line:    fmt.Sprint("NVRM: Xid ", number),
		Seq:     uint64(len(log.Events) + 1),
		At:      Now.Add(-time.Second),
	}
	log.Events = append(log.Events, e)
	log.History.Events = append(log.History.Events, e)
}

// Case is one row of a table.
type Case struct {
	Name string
	// Change turns a healthy snapshot into that of the case. It may be nil.
	Change func(s *facts.Snapshot)
	// Want is the report in the words of Describe.
	Want string
}

// Run plays each case as two polls of a new check, 30 s apart. The first poll sees the healthy snapshot and the second
// the changed one, with the memory and the inventory that the first has left.
func Run(t *testing.T, define func(board.Settings) facts.Check, healthy func() *facts.Snapshot, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			before := healthy()
			earlier := Now.Add(-30 * time.Second)
			before.GPUs.Value.Started = earlier
			pure := define(before.Settings)
			first := pure.Report(before, check.Request{Now: earlier})

			s := healthy()
			s.Hardware.Known = first.Devices
			if c.Change != nil {
				c.Change(s)
			}
			req := check.Request{Now: Now, Devices: first.Devices, Memory: first.Memory, Learned: first.Learned}
			if got := Describe(pure.Report(s, req)); got != c.Want {
				t.Errorf("got  %q\nwant %q", got, c.Want)
			}
		})
	}
}

// Describe sums up a report, as in "GPU_LOST gpu3; gap nvml gpu3". It is empty for a healthy node.
func Describe(report check.Report) string {
	var parts []string
	if report.NotApplicable {
		parts = append(parts, "not applicable")
	}
	for _, o := range report.Observations {
		parts = append(parts, fmt.Sprintf("%s %s", o.Code, cmp.Or(o.Entity, check.Node)))
	}
	for _, gap := range report.Gaps {
		words := []string{"gap", string(gap.Source)}
		if gap.Waiting {
			words[0] = "waiting"
		}
		for _, entity := range gap.Entities {
			words = append(words, string(entity))
		}
		parts = append(parts, strings.TrimSpace(strings.Join(words, " ")))
	}
	return strings.Join(parts, "; ")
}
