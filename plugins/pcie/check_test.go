package pcie_test

import (
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/pcie"
)

func healthy() *facts.Snapshot {
	s := checktest.Board()
	checktest.ChangeGPU(s, 0, func(g *gpu.GPU) { g.PCIe.Replays = new(uint64(5000)) })
	full := pci.ModeOf(5, 16)
	s.PCIe.Value.Links = []facts.PCIeLink{
		{Behind: []facts.PCIeDevice{{Name: "gpu0", Kind: check.EntityGPU}}, Own: true, Capable: full},
		{
			Behind: []facts.PCIeDevice{{Name: "mlx5_0", Kind: check.EntityAdapter}},
			Own:    true, Current: full, Capable: full,
		},
	}
	return s
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, pcie.Define, healthy, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "a narrow link under load",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 0, func(g *gpu.GPU) { g.PCIe.Width = 8 })
			},
			Want: "PCIE_LINK_DEGRADED gpu0",
		},
		{
			Name: "an idle GPU may lower its link",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 0, func(g *gpu.GPU) {
					g.PCIe.Generation = 1
					g.PCIe.Utilization = new(0)
				})
			},
		},
		{
			Name: "a slow link of an adapter",
			Change: func(s *facts.Snapshot) {
				s.PCIe.Value.Links[1].Current = pci.ModeOf(3, 16)
			},
			Want: "PCIE_LINK_DEGRADED mlx5_0",
		},
		{
			Name: "replays rise",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 0, func(g *gpu.GPU) { g.PCIe.Replays = new(uint64(6000)) })
			},
			Want: "PCIE_ERRORS_RISING gpu0",
		},
		{
			Name: "a few replays are harmless",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 0, func(g *gpu.GPU) { g.PCIe.Replays = new(uint64(5003)) })
			},
		},
		{
			Name: "a GPU's link cannot be read",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 0, func(g *gpu.GPU) { g.PCIe.Err = gpu.Timeout })
			},
			Want: "gap nvml gpu0",
		},
		{
			Name: "sysfs is slow",
			Change: func(s *facts.Snapshot) {
				s.PCIe.Err = facts.ErrPending
			},
			Want: "waiting pcie-links",
		},
	})
}
