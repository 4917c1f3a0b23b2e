//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/control"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// expect waits for a verdict with no finding.
func (r *rig) expect(verdict status.Verdict) {
	r.Helper()
	r.eventually(fmt.Sprint("the node is ", verdict), func() bool {
		s, _ := r.call(control.Status)
		return s.Verdict == verdict && len(s.Findings) == 0
	})
}

// testAgent has what needs no systemd. The guest's case 25 has the whole board, and its faults.
func (l realLibrary) testAgent(t *testing.T) {
	r := newRig(t, "interval = \"1s\"\nstuck_threshold = \"2s\"\nboot_grace = \"0s\"\n")
	if r == nil {
		return
	}
	r.library = l.environment()
	r.write("sys/module/nvidia/version", l.version)
	r.start()
	r.expect(status.Healthy)

	// A timeout in the kernel is no finding, however long it lasts.
	r.set("gpu1.link-error", int(gpu.Timeout))
	r.expect(status.Unknown)
	r.polledSince(time.Now().Add(4 * time.Second))
	r.expect(status.Unknown)
	r.set("gpu1.link-error", 0)
	r.expect(status.Healthy)
	r.stop()
	if raised := strings.Count(r.log(), "Next step:"); raised != 0 {
		t.Errorf("a timeout raised %d findings:\n%s", raised, r.log())
	}
	r.leavesColdGPUsAlone()
}

// leavesColdGPUsAlone starts anew on a node whose GPUs boot for each read, and then need longer to join the fabric
// than the hold lasts.
func (r *rig) leavesColdGPUsAlone() {
	r.Helper()
	r.check(os.RemoveAll(r.dir + "/var"))
	r.check(os.Remove(r.dir + "/log"))
	r.set("persistence", 0)
	r.set("registers-after", 3000)
	r.start()
	r.expect(status.Healthy)
	r.polledSince(time.Now().Add(4 * time.Second))
	r.write("board/opened", "")
	r.polledSince(time.Now().Add(4 * time.Second))
	r.expect(status.Healthy)
	r.stop()
	if opened, _ := os.ReadFile(r.dir + "/board/opened"); len(opened) > 0 || strings.Contains(r.log(), "Next step:") {
		r.Errorf("these GPUs were opened in a steady poll: %q\n%s", opened, r.log())
	}
}
