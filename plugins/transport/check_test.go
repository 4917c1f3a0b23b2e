package transport_test

import (
	"errors"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/transport"
)

func TestALinkThatComesBackHasFlapped(t *testing.T) {
	var history transport.History
	for _, poll := range []struct {
		up   bool
		want string
	}{{true, ""}, {false, "NVLINK_DOWN gpu3"}, {true, "NVLINK_FLAPPING gpu3/link7"}} {
		s := checktest.Board()
		checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Links[7].Up = poll.up })
		if got := checktest.Describe(history.Evaluate(s, check.Request{})); got != poll.want {
			t.Errorf("got %q, want %q", got, poll.want)
		}
	}
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, transport.Define, checktest.Board, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "a link is down",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Links[7].Up = false })
			},
			Want: "NVLINK_DOWN gpu3",
		},
		{
			Name: "a hypervisor may take links down",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Config.Value.Mode = "1"
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Links[7].Up = false })
			},
			Want: "not applicable",
		},
		{
			Name: "one pair has no peer access",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 1, func(g *gpu.GPU) { g.Peers[checktest.Address(2)] = gpu.PCIe })
			},
			Want: "P2P_UNAVAILABLE gpu1-gpu2",
		},
		{
			Name: "a fatal Xid does not wait for NVML",
			Change: func(s *facts.Snapshot) {
				checktest.AwaitNVML(s)
				checktest.LogXid(s, 6, 74, xid.LinkFatal)
			},
			Want: "NVLINK_FATAL_ERROR gpu6; waiting nvml",
		},
		{
			Name: "a probe could not copy between two GPUs",
			Change: func(s *facts.Snapshot) {
				route := chain.Route{From: checktest.Address(0), To: checktest.Address(1), At: checktest.Now}
				s.Probe.Value = chain.Record{At: checktest.Now, Routes: []chain.Route{route}}
			},
			Want: "TRANSPORT_FAILED gpu0-gpu1",
		},
		{
			Name: "a GPU that cannot be read has no link down",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 3, func(g *gpu.GPU) { g.Err = gpu.Timeout })
			},
			Want: "gap nvml gpu3",
		},
		{
			Name: "the probe's record cannot be read",
			Change: func(s *facts.Snapshot) {
				s.Probe.Err = errors.New("permission denied")
			},
			Want: "gap probe",
		},
	})
}
