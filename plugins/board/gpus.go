package board

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// Inventory names every GPU that the node has or had, in the order of their addresses.
// While one is missing the others keep their names. Once as many are present as were known, wherever they
// are, the node is learned anew: adding a card can move every address.
func (h Hardware) Inventory(alsoSeen ...string) []check.Device {
	addresses := slices.Concat(h.GPUs, alsoSeen)
	for _, known := range h.Known {
		if h.Ignored(known.Address) {
			addresses = append(addresses, known.Address)
		}
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	var devices []check.Device
	if len(addresses) < len(h.Known) {
		devices = slices.Clone(h.Known)
	}
	for _, address := range addresses {
		if _, listed := Find(devices, address); !listed {
			device, _ := Find(h.Known, address)
			device.Entity = check.GPU(len(devices))
			device.Address = address
			devices = append(devices, device)
		}
	}
	return devices
}

// Find returns the device at an address.
func Find(devices []check.Device, address string) (check.Device, bool) {
	if i := slices.IndexFunc(devices, func(d check.Device) bool { return d.Address == address }); i >= 0 {
		return devices[i], true
	}
	return check.Device{}, false
}

// GPU is a GPU with its name.
type GPU struct {
	gpu.GPU
	Name check.Entity
}

// Reading is what NVML says.
type Reading struct {
	shared.Snapshot
	// Usable are the GPUs in service that could be read, and Unread the others. The driver check says why.
	Usable []GPU
	Unread []check.Entity
}

// Name names the GPUs of a snapshot.
func (h Hardware) Name(s shared.Snapshot) Reading {
	r := Reading{Snapshot: s}
	for _, device := range h.Inventory() {
		i := slices.IndexFunc(s.GPUs, func(g gpu.GPU) bool { return g.Address == device.Address })
		switch {
		case h.Ignored(device.Address):
		case i >= 0 && s.GPUs[i].Err == gpu.OK:
			r.Usable = append(r.Usable, GPU{s.GPUs[i], device.Entity})
		default:
			r.Unread = append(r.Unread, device.Entity)
		}
	}
	return r
}

// Where returns the GPUs for which test is true.
func Where(gpus []GPU, test func(GPU) bool) []GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(g GPU) bool { return !test(g) })
}

// Each observes a condition on every GPU for which describe returns a text. If that is all of them,
// the cause is not in any one GPU, and there is one observation on the node.
func Each(gpus []GPU, template check.Observation, describe func(GPU) string) []check.Observation {
	var found []check.Observation
	for _, g := range gpus {
		if what := describe(g); what != "" {
			o := template
			o.Entity = g.Name
			o.Message = fmt.Sprintf("%s %s", g.Name, template.Message)
			o.Evidence = []string{fmt.Sprintf("%s (%s): %s", g.Name, g.Address, what)}
			found = append(found, o)
		}
	}
	if len(found) < len(gpus) || len(found) < 2 {
		return found
	}
	template.Entity = check.Node
	template.Message = fmt.Sprintf("each of the %d GPUs %s", len(gpus), template.Message)
	for _, o := range found {
		template.Members = append(template.Members, o.Entity)
	}
	for _, o := range found[:min(len(found), check.MaxEvidence)] {
		template.Evidence = append(template.Evidence, o.Evidence...)
	}
	return []check.Observation{template}
}
