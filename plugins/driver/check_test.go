package driver_test

import (
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/driver"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
)

func TestEvaluate(t *testing.T) {
	checktest.Run(t, driver.Define, checktest.Board, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "a driver that is not loaded is a finding and no gap",
			Change: func(s *facts.Snapshot) {
				s.Hardware.Driver.Loaded = false
				s.GPUs = facts.Fact[board.Reading]{}
			},
			Want: "DRIVER_NOT_LOADED node",
		},
		{
			Name: "NVML hangs",
			Change: func(s *facts.Snapshot) {
				s.GPUs = facts.GPUsOf(s.Hardware, shared.Snapshot{Failure: "no answer", HungSince: checktest.Now})
			},
			Want: "DRIVER_HUNG node; gap nvml",
		},
		{
			Name: "the library is of another version",
			Change: func(s *facts.Snapshot) {
				s.GPUs = facts.GPUsOf(s.Hardware, shared.Snapshot{Init: gpu.VersionMismatch})
			},
			Want: "DRIVER_LIBRARY_MISMATCH node; gap nvml",
		},
		{
			Name: "a GPU has left PCI",
			Change: func(s *facts.Snapshot) {
				s.Hardware.GPUs = s.Hardware.GPUs[:7]
				checktest.ChangeGPU(s, 7, func(g *gpu.GPU) { g.Err = gpu.Lost })
			},
			Want: "GPU_LOST gpu7; gap nvml gpu7",
		},
		{
			Name: "a GPU that asks for a reset leaves no gap",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 2, func(g *gpu.GPU) { g.Err = gpu.ResetRequired })
			},
			Want: "GPU_RESET_REQUIRED gpu2",
		},
		{
			Name: "a timeout is only a gap",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 2, func(g *gpu.GPU) { g.Err = gpu.Timeout })
			},
			Want: "gap nvml gpu2",
		},
		{
			Name: "the reboot that follows a loss is blamed on the lost GPU",
			Change: func(s *facts.Snapshot) {
				checktest.LogXid(s, 3, 79, xid.GPULost)
				checktest.LogXid(s, 0, 154, xid.RebootRequired)
			},
			Want: "GPU_LOST gpu3; NODE_REBOOT_REQUIRED gpu3",
		},
		{
			Name: "an Xid does not wait for NVML",
			Change: func(s *facts.Snapshot) {
				checktest.AwaitNVML(s)
				checktest.LogXid(s, 1, 119, xid.ResetRequired)
			},
			Want: "GPU_RESET_REQUIRED gpu1; waiting nvml",
		},
		{
			Name: "a board with three switches",
			Change: func(s *facts.Snapshot) {
				s.Hardware.Switches = s.Hardware.Switches[:3]
			},
			Want: "BOARD_INCOMPLETE node",
		},
		{
			Name: "records of the kernel log were lost",
			Change: func(s *facts.Snapshot) {
				s.Kernel.Value.Loss = kmsg.Loss{At: checktest.Now, Records: 5}
			},
			Want: "KERNEL_LOG_LOST node",
		},
	})
}
