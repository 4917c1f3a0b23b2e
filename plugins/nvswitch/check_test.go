package nvswitch_test

import (
	"errors"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/nvswitch"
)

func TestEvaluate(t *testing.T) {
	checktest.Run(t, nvswitch.Define, checktest.Board, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "one GPU has not begun to join",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 4, func(g *gpu.GPU) { g.Fabric.State = gpu.NotStarted })
			},
			Want: "FM_NOT_STARTED gpu4",
		},
		{
			Name: "no GPU has finished joining",
			Change: func(s *facts.Snapshot) {
				for i := range 8 {
					checktest.ChangeGPU(s, i, func(g *gpu.GPU) { g.Fabric.State = gpu.InProgress })
				}
			},
			Want: "FM_REGISTRATION_STUCK node",
		},
		{
			Name: "a hypervisor decides when GPUs join",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Config.Value.Mode = "1"
				checktest.ChangeGPU(s, 4, func(g *gpu.GPU) { g.Fabric.State = gpu.NotStarted })
			},
			Want: "not applicable",
		},
		{
			Name: "a registration that failed",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Fabric.Status = gpu.NoResources })
			},
			Want: "FM_FABRIC_ERROR gpu3",
		},
		{
			Name: "an unhealthy route",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Fabric.Mask = 1 << 4 })
			},
			Want: "FABRIC_UNHEALTHY gpu3",
		},
		{
			Name: "degraded bandwidth",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Fabric.Mask = 1 })
			},
			Want: "FABRIC_DEGRADED gpu3",
		},
		{
			Name: "a switch has gone",
			Change: func(s *facts.Snapshot) {
				s.Hardware.Switches = s.Hardware.Switches[1:]
			},
			Want: "NVSWITCH_MISSING node",
		},
		{
			Name: "a fatal SXid",
			Change: func(s *facts.Snapshot) {
				s.Kernel.Value.Events = []kmsg.Event{{Kind: kmsg.SXid, Code: xid.SwitchFatal, Address: "0000:06:00.0"}}
			},
			Want: "NVSWITCH_FATAL_ERROR 0000:06:00.0",
		},
		{
			Name: "the journal cannot be read",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Failure.Err = errors.New("no journal")
			},
			Want: "gap fm-journal",
		},
	})
}
