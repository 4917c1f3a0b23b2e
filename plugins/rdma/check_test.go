package rdma_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/rdma"
)

const receiveErrors infiniband.Counter = "counters/port_rcv_errors"

var (
	adapter = infiniband.Adapter{Name: "mlx5_0", Address: "0000:18:00.0"}
	port    = facts.PortOf{Adapter: adapter, Number: 1}
)

func healthy() *facts.Snapshot {
	s := checktest.Board()
	read := facts.Adapter{Adapter: adapter, Driver: "mlx5_core"}
	read.Ports.Value = []infiniband.Port{{Number: 1, State: infiniband.Active, Rate: "400 Gb/sec (4X NDR)"}}
	s.RDMA = facts.RDMA{Adapters: []facts.Adapter{read}, Peermem: true}
	count(s, checktest.Now.Add(-30*time.Second), receiveErrors, 0)
	return s
}

// count gives the port a read of its counters, in which all others are zero.
func count(s *facts.Snapshot, at check.Uptime, counter infiniband.Counter, total uint64) {
	totals := map[infiniband.Counter]uint64{infiniband.LinkDowned: 0, receiveErrors: 0}
	totals[counter] = total
	s.RDMA.Counters = map[facts.PortOf]facts.Fact[map[infiniband.Counter]uint64]{port: {Value: totals, At: at}}
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, rdma.Define, healthy, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "a port is down",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Adapters[0].Ports.Value[0].State = "DOWN"
			},
			Want: "RDMA_PORT_DOWN mlx5_0/1",
		},
		{
			Name: "a port is slower than it was",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Adapters[0].Ports.Value[0].Rate = "100 Gb/sec (4X EDR)"
			},
			Want: "RDMA_PORT_DEGRADED mlx5_0/1",
		},
		{
			Name: "an adapter has left PCI",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Adapters = nil
			},
			Want: "RDMA_ADAPTER_MISSING mlx5_0",
		},
		{
			Name: "an adapter was given to a guest",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Adapters = nil
				s.RDMA.Vacated = map[string]facts.Slot{adapter.Address: {OnPCI: true, PassedThrough: true}}
			},
		},
		{
			Name: "a link went down between two polls",
			Change: func(s *facts.Snapshot) {
				count(s, checktest.Now, infiniband.LinkDowned, 1)
			},
			Want: "RDMA_PORT_FLAPPING mlx5_0/1",
		},
		{
			Name: "receive errors rise",
			Change: func(s *facts.Snapshot) {
				count(s, checktest.Now, receiveErrors, 500)
			},
			Want: "RDMA_ERRORS_RISING mlx5_0/1",
		},
		{
			Name: "nvidia_peermem was unloaded",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Peermem = false
			},
			Want: "RDMA_PEERMEM_MISSING node",
		},
		{
			Name: "slow counters hold nothing up",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Counters[port] = facts.Fact[map[infiniband.Counter]uint64]{Err: facts.ErrPending}
			},
		},
		{
			Name: "the firmware does not answer",
			Change: func(s *facts.Snapshot) {
				s.RDMA.Adapters[0].Ports = facts.Fact[[]infiniband.Port]{Err: errors.New("no answer")}
			},
			Want: "gap rdma-ports mlx5_0/1",
		},
	})
}
