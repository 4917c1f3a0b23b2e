package recording

import (
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

type queriedPCIe struct {
	Generation    string `xml:"pci>pci_gpu_link_info>pcie_gen>current_link_gen"`
	MaxGeneration string `xml:"pci>pci_gpu_link_info>pcie_gen>max_link_gen"`
	Width         string `xml:"pci>pci_gpu_link_info>link_widths>current_link_width"`
	MaxWidth      string `xml:"pci>pci_gpu_link_info>link_widths>max_link_width"`
	Replays       string `xml:"pci>replay_counter"`
	Utilization   string `xml:"utilization>gpu_util"`
}

func (c *comparison) pcie(p gpu.PCIeLink, shown queriedPCIe) {
	number := func(shown string) string { return strings.TrimRight(shown, "x %") }
	c.expect("gpus.pcie.error", p.Err.String(), p.Err == gpu.OK, "a working GPU")
	c.orZero("gpus.pcie.max_generation", fmt.Sprint(p.MaxGeneration), "0", shown.MaxGeneration)
	c.orZero("gpus.pcie.max_width", fmt.Sprint(p.MaxWidth), "0", number(shown.MaxWidth))
	// Either of the two reads may have woken an idle link.
	current := func(field Field, got, most int, shown string) {
		woken := got > 0 && got <= most && (got == most || shown == fmt.Sprint(most))
		same := shown == fmt.Sprint(got) || (got == 0 && shown == notAvailable)
		c.expect(field, fmt.Sprint(got), same || woken, shown)
	}
	current("gpus.pcie.generation", p.Generation, p.MaxGeneration, shown.Generation)
	current("gpus.pcie.width", p.Width, p.MaxWidth, number(shown.Width))
	c.equal("gpus.pcie.replays", orNotAvailable(p.Replays), shown.Replays)
	c.equal("gpus.pcie.utilization", orNotAvailable(p.Utilization), number(shown.Utilization))
}

func orNotAvailable[N int | uint64](n *N) string {
	if n == nil {
		return notAvailable
	}
	return fmt.Sprint(*n)
}
