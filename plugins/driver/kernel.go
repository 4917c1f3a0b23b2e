package driver

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

var troubles = map[check.Code]string{
	gpuLost.Code:        "has fallen off the bus",
	resetRequired.Code:  "needs a reset",
	rebootRequired.Code: "needs the node to be rebooted",
	unrecognised.Code:   "reported an error that needs a look",
}

func evaluateKernel(v view, m *memory, devices []check.Device) []check.Observation {
	var found []check.Observation
	for _, e := range v.events {
		entity, ours := v.hardware.GPUOf(e, devices)
		switch {
		case e.Kind == kmsg.ResetWanted:
			found = append(found, placeReset(v, m, e, devices)...)
		case ours && troubles[e.Code] != "":
			found = append(found, observe(e, entity, v.settings.Xids))
		}
	}
	return found
}

func observe(e kmsg.Event, entity check.Entity, xids xid.Overrides) check.Observation {
	message := fmt.Sprintf("the GPU at %s %s", e.Address, troubles[e.Code])
	if e.Kind == kmsg.Xid {
		message += board.XidNote(e, xids)
	}
	o := board.Latch(e, entity, message)
	o.Cure = xid.Cure(e.Number, e.Detail)
	return o
}

const resetOfUnnamedGPU = "the driver says that a GPU needs a reset, and not which"

// FromLog is what the check makes of a saved log.
func FromLog(log board.SavedLog) []check.Observation {
	var found []check.Observation
	named := slices.ContainsFunc(log.Kernel, func(e kmsg.Event) bool {
		return e.Address != "" && slices.Contains(resetCauses, e.Code)
	})
	for _, e := range log.Kernel {
		switch {
		case e.Kind == kmsg.ResetWanted && !named:
			found = append(found, board.Latch(e, check.Node, resetOfUnnamedGPU))
		case e.Kind != kmsg.ResetWanted && troubles[e.Code] != "":
			found = append(found, observe(e, log.GPUs[e.Address], log.Xids))
		}
	}
	blameLostGPU(found, 0)
	return found
}

// resetCauses are the codes of the lines after which the driver marks a GPU for reset.
var resetCauses = []check.Code{
	xid.ResetRequired, xid.MemoryError, xid.MemoryFailed, xid.LinkFatal, xid.RebootRequired, xid.GPULost,
}

// placeReset handles a line that asks for a reset and names no GPU. It is a finding on the node only if neither an
// earlier line nor NVML says which GPU it is.
func placeReset(v view, m *memory, e kmsg.Event, devices []check.Device) []check.Observation {
	if cause, found := v.latestOf(devices, resetCauses...); found {
		entity, ours := v.hardware.GPUOf(cause, devices)
		if !ours {
			return nil
		}
		o := board.Latch(e, entity, fmt.Sprintf("the GPU at %s %s", cause.Address, troubles[e.Code]))
		o.Evidence = []string{cause.Line, e.Line}
		o.Routine = xid.Routine(cause.Number, cause.Detail)
		return []check.Observation{o}
	}
	o := board.Latch(e, check.Node, resetOfUnnamedGPU)
	troubled := func(g gpu.GPU) bool { return g.Err != gpu.OK || xid.ForAction(g.Recovery) != "" }
	switch {
	case e.Seq < m.ResetsPlaced: // An earlier poll has settled it.
	case v.nvml.Pending():
		return nil
	case slices.ContainsFunc(v.reading.GPUs, troubled):
		m.ResetsPlaced = e.Seq + 1
		m.ResetShownByNVML = true
	case v.nvml.OK() && v.reading.Started < e.At:
		o.Rule = check.HoldFor(check.Stuck) // The finding stays pending, so the agent asks for a newer read.
		return []check.Observation{o}
	default:
		m.ResetsPlaced = e.Seq + 1
		m.ResetShownByNVML = false
	}
	if m.ResetShownByNVML {
		return nil
	}
	return []check.Observation{o}
}

// latestOf returns the latest line with one of the codes about one of the devices, since that was last reset.
func (v view) latestOf(devices []check.Device, codes ...check.Code) (latest kmsg.Event, found bool) {
	for _, d := range devices {
		for _, code := range codes {
			e, logged := v.log.Latest(code, d.Address)
			sinceReset := logged && e.At > v.req.LastResetOf(d.Entity)
			if sinceReset && e.Seq >= latest.Seq {
				latest = e
				found = true
			}
		}
	}
	return latest, found
}
