package pcie

import (
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// LoadTest judges the links of GPUs that the caller keeps busy, as `fabricwarden accept` does. The zero value is ready
// to use.
type LoadTest struct{ best bestModes }

// Judge takes one read under load. It returns the links that run below their capability, and the GPUs whose own link
// cannot be seen. It leaves out the links of adapters.
func (t *LoadTest) Judge(
	h board.Hardware, gpus []board.GPU, sysfs facts.Fact[facts.PCIe],
) (low []check.Observation, unseen []check.Entity) {
	t.best = t.best.with(gpus, h, func(board.GPU) bool { return true })
	var links []link
	for _, l := range withGPUs(sysfs.Value.Links, gpus, h.Guest, t.best) {
		if l.First().Kind != check.EntityGPU {
			continue
		}
		l.busy = true
		links = append(links, l)
		if l.Own && !l.visible() {
			unseen = append(unseen, l.First().Name)
		}
	}
	return judgeModes(links, nil, sysfs.At, 0).observe(links, h.Guest), unseen
}
