package thermal_test

import (
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/thermal"
)

func TestEvaluate(t *testing.T) {
	checktest.Run(t, thermal.Define, checktest.Board, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "the power brake is no slowdown",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 2, func(g *gpu.GPU) {
					g.Thermal.Reasons = gpu.PowerBrake | gpu.HardwareSlowdown
				})
			},
			Want: "GPU_POWER_BRAKE gpu2",
		},
		{
			Name: "one hot GPU",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 5, func(g *gpu.GPU) { g.Thermal.Reasons = gpu.HardwareThermal })
			},
			Want: "GPU_THERMAL_SLOWDOWN gpu5",
		},
		{
			Name: "all GPUs hot is one finding",
			Change: func(s *facts.Snapshot) {
				for i := range 8 {
					checktest.ChangeGPU(s, i, func(g *gpu.GPU) { g.Thermal.Reasons = gpu.SoftwareThermal })
				}
			},
			Want: "GPU_THERMAL_SLOWDOWN node",
		},
		{
			Name: "an idle GPU has no work to slow",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 5, func(g *gpu.GPU) { g.Thermal.Reasons = gpu.SoftwareThermal | gpu.Idle })
			},
		},
		{
			Name: "no GPU gives reasons",
			Change: func(s *facts.Snapshot) {
				for i := range 8 {
					checktest.ChangeGPU(s, i, func(g *gpu.GPU) { g.Thermal.Supported = false })
				}
			},
			Want: "not applicable",
		},
		{
			Name: "the reasons of one GPU cannot be read",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 1, func(g *gpu.GPU) { g.Thermal.Err = gpu.Timeout })
			},
			Want: "gap nvml gpu1",
		},
		{
			Name:   "NVML is slow",
			Change: checktest.AwaitNVML,
			Want:   "waiting nvml",
		},
	})
}
