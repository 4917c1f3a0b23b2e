package pcie

import (
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// link is a PCIe link as sysfs and NVML see it together.
type link struct {
	facts.PCIeLink
	// expected is how the link should run under load. That is Capable, except in a guest; see bestModes.
	expected pci.Mode
	// replays is set for a GPU's own link.
	replays *uint64
	// busy says that the link has reason to run at full speed. An idle GPU lowers its link, and an adapter does not.
	busy bool
}

func (l link) visible() bool { return l.Current.Known() && l.Capable.Known() }

func (l link) saysAnything() bool { return l.visible() || len(l.Errors) > 0 || l.replays != nil }

// withGPUs adds what NVML knows to the links in sysfs.
func withGPUs(inSysfs []facts.PCIeLink, gpus []board.GPU, guest bool, best bestModes) []link {
	named := map[check.Entity]board.GPU{}
	for _, g := range gpus {
		named[g.Name] = g
	}
	var links []link
	for _, read := range inSysfs {
		l := link{PCIeLink: read}
		for _, d := range l.Behind {
			if d.Kind == check.EntityAdapter || named[d.Name].UnderLoad() {
				l.busy = true
			}
		}
		g := named[l.First().Name]
		if l.EndsAtGPU() {
			l.Current = pci.ModeOf(g.PCIe.Generation, g.PCIe.Width)
			l.Capable = pci.ModeOf(g.PCIe.MaxGeneration, g.PCIe.MaxWidth).Within(l.Capable)
			l.replays = g.PCIe.Replays
		}
		l.expected = l.Capable
		if guest && l.EndsAtGPU() {
			l.expected = best.expectedOf(g, gpus).Within(l.Capable)
		}
		links = append(links, l)
	}
	return links
}
