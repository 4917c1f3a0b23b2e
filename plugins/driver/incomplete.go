package driver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

const linksOfEach = "NVLinks up on its best GPU"

// evaluateBoard compares the node with how such boards are built. What was there once and has gone is another
// finding, so this counts the most that was ever seen.
func evaluateBoard(v view, known *learned, devices []check.Device) []check.Observation {
	h := v.hardware
	// Whoever hands devices to virtual machines decides what is left here.
	if !v.nvml.OK() || len(h.PassedThrough) > 0 {
		return nil
	}
	switched := h.Switched(v.reading)
	gpus := len(devices) + absentOnPurpose(v, devices)
	missingGPUs := lacksGPUs(v, gpus, switched)
	lacks := slices.Concat(missingGPUs, lacksSwitches(v, gpus))
	for _, g := range v.reading.Usable {
		if !g.MIG {
			known.Links = max(known.Links, g.LinksUp())
		}
	}
	var found []check.Observation
	switch {
	case v.settings.NVLinksPerGPU > 0:
	case switched:
		// On switches, a GPU with no link or with fewer than its siblings is NVLINK_DOWN.
		wholeBoard := len(devices) >= board.FullBoard || h.HasSwitches()
		if wholeBoard && known.Links > 0 {
			lacks = append(lacks, outOf(known.Links, h.Model().Links, linksOfEach)...)
		}
	case !allCanLink(v, len(devices)):
	case len(devices) == board.HalfBoard && known.Links < h.Model().Links:
		lacks = append(lacks, outOf(known.Links, h.Model().Links, linksOfEach)...)
	default:
		found = fewerLinks(v)
	}
	if lacks == nil {
		return found
	}
	// Schedulers and jobs count on every GPU of a board with switches.
	severity := check.Warning
	if missingGPUs != nil && h.HasSwitches() {
		severity = check.Fatal
	}
	kind := strings.TrimSpace(h.Model().Name + " board")
	return append(found, check.Observation{
		Code:     incomplete.Code,
		Severity: severity,
		Message:  fmt.Sprintf("this %s has %s", kind, strings.Join(lacks, ", and ")),
		Evidence: []string{
			"GPUs on PCI: " + strings.Join(h.GPUs, ", "),
			fmt.Sprintf("NVSwitches on PCI: %d %v", len(h.Switches), h.Switches),
		},
	})
}

func absentOnPurpose(v view, devices []check.Device) int {
	present := func(address string) bool {
		_, found := board.Find(devices, address)
		return found
	}
	return len(slices.DeleteFunc(slices.Clone(v.settings.IgnoreGPUs), present))
}

// isPartition reports whether the node may be a guest that was given part of a board.
func isPartition(h board.Hardware, gpus int) bool {
	if !h.Guest || gpus >= board.FullBoard {
		return false
	}
	return gpus <= board.HalfBoard || !h.HasSwitches()
}

// A board has four switches on PCI from Hopper on, and six before. A node with more has two boards.
const fewestSwitches, mostSwitches = 4, 6

func lacksGPUs(v view, gpus int, switched bool) []string {
	h := v.hardware
	switch {
	case v.settings.GPUs > 0 || isPartition(h, gpus):
		return nil
	case len(h.Switches) > mostSwitches:
		return outOf(gpus, 2*board.FullBoard, "GPUs")
	case h.HasSwitches():
		return outOf(gpus, board.FullBoard, "GPUs")
	case h.Model().Name != "" && !switched && gpus == board.HalfBoard-1:
		return outOf(gpus, board.HalfBoard, "GPUs")
	}
	return nil // GPUs that wait for switches which are not here belong to a guest.
}

func lacksSwitches(v view, gpus int) []string {
	switches := max(len(v.hardware.Switches), v.hardware.Driver.Switches)
	// GPUs with links up or a fabric state may use switches that a hypervisor has, and MIG takes the links away.
	mayBeElsewhere := func(g board.GPU) bool { return hasLinks(g) || g.MIG || g.Fabric.State != gpu.NoFabric }
	switch {
	case v.settings.NVSwitches > 0 || isPartition(v.hardware, gpus):
		return nil
	case switches <= 0 && (gpus <= board.HalfBoard || slices.ContainsFunc(v.reading.Usable, mayBeElsewhere)):
		return nil
	}
	built := v.hardware.Model().Switches
	if v.hardware.Model().Name == "" && switches > 0 {
		built = fewestSwitches
	}
	return outOf(max(switches, 0), built, "NVSwitches")
}

func outOf(count, built int, what string) []string {
	if count >= built {
		return nil
	}
	return []string{fmt.Sprintf("%d of %d %s", count, built, what)}
}

// allCanLink is for GPUs that are linked directly. Each loses links when a peer is away or in MIG mode.
func allCanLink(v view, gpus int) bool {
	inMIG := func(g board.GPU) bool { return g.MIG }
	return !v.hardware.Guest && len(v.reading.Usable) == gpus && !slices.ContainsFunc(v.reading.Usable, inMIG)
}

// fewerLinks compares each GPU with the others of its model. A card with no link may simply have no bridge.
func fewerLinks(v view) []check.Observation {
	h := v.hardware
	usable := v.reading.Usable
	var all []check.Entity
	most := map[platform.DeviceID]int{}
	for _, g := range usable {
		id := h.IDs[g.Address]
		all = append(all, g.Name)
		most[id] = max(most[id], g.LinksUp())
	}
	var found []check.Observation
	for _, g := range usable {
		id := h.IDs[g.Address]
		onBoard := id.Model().Links > 0
		shouldLink := onBoard || hasLinks(g)
		if shouldLink && g.LinksUp() < most[id] {
			found = append(found, check.Observation{
				Code: incomplete.Code, Entity: g.Name, Members: all,
				Message:  fmt.Sprintf("%s has %d of %d NVLinks up", g.Name, g.LinksUp(), most[id]),
				Evidence: []string{fmt.Sprintf("another GPU of the same model has %d up", most[id])},
			})
		}
	}
	return found
}

func hasLinks(g board.GPU) bool { return g.LinksUp() > 0 }
