//go:build gpu

// Package hardware runs the built binary on whatever real GPUs are present. It changes no setting and resets nothing.
package hardware

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

const binary = "../../bin/fabricwarden"

func TestRealGPUs(t *testing.T) {
	listed, err := exec.Command("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").Output()
	if err != nil {
		t.Skip("SKIPPED, and nothing was tested: nvidia-smi finds no GPU here:", err)
	}
	t.Run("the reader sees what nvidia-smi does", func(t *testing.T) {
		out, err := exec.Command(binary, gpu.ReaderCommand).Output()
		var s gpu.Snapshot
		if err != nil || json.Unmarshal(out, &s) != nil || s.Problem() != "" || len(s.GPUs) != len(strings.Fields(string(listed))) {
			t.Fatalf("%v\n%s", err, out)
		}
		for _, g := range s.GPUs {
			t.Logf("%s %s: fabric %+v, %d of %d links up, peers %v", g.Address, g.UUID, g.Fabric, g.LinksUp(), len(g.Links), g.Peers)
			if g.Err != gpu.OK || g.UUID == "" || !strings.Contains(string(listed), g.UUID) {
				t.Errorf("%s: %s", g.Address, g.Err)
			}
		}
	})
	t.Run("the probe passes", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("SKIPPED: the probe needs root")
		}
		probe := exec.Command(binary, "probe")
		probe.Stdout, probe.Stderr = t.Output(), t.Output()
		if err := probe.Run(); err != nil {
			t.Error(err)
		}
	})
}
