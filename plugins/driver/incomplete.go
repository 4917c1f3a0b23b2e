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
func evaluateBoard(f facts, known *learned, devices []check.Device) []check.Observation {
	h := f.hardware
	// Whoever hands devices to virtual machines decides what is left here.
	if !f.reading.Complete() || len(h.PassedThrough) > 0 {
		return nil
	}
	switched := h.Switched(f.reading)
	gpus := len(devices) + absentOnPurpose(f, devices)
	missingGPUs := lacksGPUs(f, gpus, switched)
	lacks := slices.Concat(missingGPUs, lacksSwitches(f, gpus))
	for _, g := range f.reading.Usable {
		if !g.MIG {
			known.Links = max(known.Links, g.LinksUp())
		}
	}
	var found []check.Observation
	switch {
	case f.settings.NVLinksPerGPU > 0:
	case switched:
		// On switches, a GPU with no link or with fewer than its siblings is NVLINK_DOWN.
		if known.Links > 0 && (len(devices) >= board.FullBoard || h.HasSwitches()) {
			lacks = append(lacks, outOf(known.Links, h.Model().Links, linksOfEach)...)
		}
	case !allCanLink(f, len(devices)):
	case len(devices) == board.HalfBoard && known.Links < h.Model().Links:
		lacks = append(lacks, outOf(known.Links, h.Model().Links, linksOfEach)...)
	default:
		found = fewerLinks(f)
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

func absentOnPurpose(f facts, devices []check.Device) int {
	present := func(address string) bool {
		_, found := board.Find(devices, address)
		return found
	}
	return len(slices.DeleteFunc(slices.Clone(f.settings.IgnoreGPUs), present))
}

// isPartition reports whether the node may be a guest that was given part of a board.
func isPartition(h board.Hardware, gpus int) bool {
	return h.Guest && (gpus <= board.HalfBoard || !h.HasSwitches()) && gpus < board.FullBoard
}

// A board has four switches on PCI from Hopper on, and six before. A node with more has two boards.
const fewestSwitches, mostSwitches = 4, 6

func lacksGPUs(f facts, gpus int, switched bool) []string {
	h := f.hardware
	switch {
	case f.settings.GPUs > 0 || isPartition(h, gpus):
		return nil
	case len(h.Switches) > mostSwitches:
		return outOf(gpus, 2*board.FullBoard, "GPUs")
	case h.HasSwitches():
		return outOf(gpus, board.FullBoard, "GPUs")
	case h.Model().Name != "" && !switched && gpus == board.HalfBoard-1:
		return outOf(gpus, board.HalfBoard, "GPUs")
	}
	return nil // GPUs that wait for switches which are not here belong to a guest
}

func lacksSwitches(f facts, gpus int) []string {
	switches := max(len(f.hardware.Switches), f.hardware.Driver.Switches)
	// GPUs with links up or a fabric state may use switches that a hypervisor has, and MIG takes the links away.
	mayBeElsewhere := func(g board.GPU) bool { return hasLinks(g) || g.MIG || g.Fabric.State != gpu.NoFabric }
	switch {
	case f.settings.NVSwitches > 0 || isPartition(f.hardware, gpus):
		return nil
	case switches <= 0 && (gpus <= board.HalfBoard || slices.ContainsFunc(f.reading.Usable, mayBeElsewhere)):
		return nil
	}
	built := f.hardware.Model().Switches
	if f.hardware.Model().Name == "" && switches > 0 {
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
func allCanLink(f facts, gpus int) bool {
	inMIG := func(g board.GPU) bool { return g.MIG }
	return !f.hardware.Guest && len(f.reading.Usable) == gpus && !slices.ContainsFunc(f.reading.Usable, inMIG)
}

// fewerLinks compares each GPU with the others of its model. A card with no link may simply have no bridge.
func fewerLinks(f facts) []check.Observation {
	h, usable := f.hardware, f.reading.Usable
	var all []check.Entity
	most := map[platform.DeviceID]int{}
	for _, g := range usable {
		id := h.IDs[g.Address]
		all, most[id] = append(all, g.Name), max(most[id], g.LinksUp())
	}
	var found []check.Observation
	for _, g := range usable {
		id := h.IDs[g.Address]
		if onBoard := id.Model().Links > 0; (hasLinks(g) || onBoard) && g.LinksUp() < most[id] {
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
