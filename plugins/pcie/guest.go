package pcie

import (
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// bestModes holds, by UUID, the best that each GPU of a virtual machine has run at under load.
//
// A guest cannot see the slot, and NVML gives the card's own width as the maximum. Many cloud GPUs have 8 of their 16
// lanes by design. So a guest's link is expected to do only what it, or a GPU of the same model, has been seen to do.
type bestModes map[string]pci.Mode

// with takes in a reading. It forgets the GPUs that have gone, as they do when the guest moves to another host.
func (b bestModes) with(gpus []board.GPU, h board.Hardware, busy func(board.GPU) bool) bestModes {
	now := bestModes{}
	for _, d := range h.Known {
		if best, known := b[d.UUID]; known {
			now[d.UUID] = best
		}
	}
	for _, g := range gpus {
		best := b[g.UUID]
		if current := pci.ModeOf(g.PCIe.Generation, g.PCIe.Width); current.Known() && busy(g) {
			best = best.OrBetter(current)
		}
		if best.Known() {
			now[g.UUID] = best
		}
	}
	return now
}

// expectedOf is zero until the GPU or a sibling has been seen under load.
func (b bestModes) expectedOf(g board.GPU, all []board.GPU) pci.Mode {
	var expected pci.Mode
	for _, sibling := range all {
		if sibling.Product.Model == g.Product.Model {
			expected = expected.OrBetter(b[sibling.UUID])
		}
	}
	return expected
}
