package paths_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/paths"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// bridged is six PCIe cards, bridged in pairs. The last pair is on another socket, with no peer access to the rest.
func bridged() paths.Matrix {
	var gpus []board.GPU
	for i := range 6 {
		g := board.GPU{Name: check.GPU(i), GPU: gpu.GPU{Address: fmt.Sprint(i), Peers: map[string]gpu.Path{}}}
		for peer := range 6 {
			g.Peers[fmt.Sprint(peer)] = map[bool]gpu.Path{true: gpu.PCIe, false: gpu.Host}[i/4 == peer/4]
		}
		for link := range 12 {
			g.Links = append(g.Links, gpu.Link{Up: i > 1 || link < 8, Speed: 25000, Peer: fmt.Sprint(i ^ 1)})
		}
		g.Peers[fmt.Sprint(i^1)] = gpu.NVLink
		gpus = append(gpus, g)
	}
	return paths.Build(gpus, chain.Record{})
}

func TestEstimatesAndWhatStandsOut(t *testing.T) {
	m := bridged()
	good, poor := m.Between("gpu2", "gpu3"), m.Between("gpu0", "gpu1")
	if good.EstimateGBps != 300 || good.Worse != "" ||
		poor.EstimateGBps != 200 || poor.Worse != "fewer links than its peers" {
		t.Errorf("%+v\n%+v", good, poor)
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct {
		findings string
		count    int
		want     string
	}{
		{"", 0, "gpu2 gpu3 nvlink"},
		{"", 4, "gpu0 gpu1 gpu2 gpu3 pcie"},
		{"", 5, "only 4 GPUs"},
		{"gpu3/link7", 2, "gpu4 gpu5 nvlink"},
		{"gpu0-gpu2", 4, "only 3 GPUs"},
		{"gpu0 gpu2 gpu4", 0, "gpu1 gpu3 pcie"},
		{"gpu0 gpu1 gpu2 gpu3 gpu4 gpu5", 0, "only 0 GPUs"},
		{"node", 1, "no GPU is fit"},
	} {
		s := status.Status{Verdict: status.Unhealthy}
		for entity := range strings.FieldsSeq(c.findings) {
			key := status.Key{Code: "BAD", Entity: check.Entity(entity)}
			s.Findings = append(s.Findings, status.Finding{Key: key, Severity: check.Fatal})
		}
		targets, err := paths.Choose(bridged(), s, c.count)
		var got string
		for _, g := range targets.GPUs {
			got += string(g.Name) + " "
		}
		got += string(targets.Path)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%d with findings on %q: got %s, want %s", c.count, c.findings, got, c.want)
		}
	}
	if _, err := paths.Choose(bridged(), status.Status{Verdict: status.Unknown}, 1); err == nil {
		t.Error("a node whose verdict is unknown offered a GPU")
	}
}
