package demo_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/fabricwarden/fabricwarden/app/internal/demo"
)

func TestWhenTheAgentProbesByItself(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	// A probe takes 20 s here, and the first begins at the start.
	const on, job = "config probe.every = '1h'; ", "start-process python job.scope /dev/nvidia3; "
	const xid119 = "kernel NVRM: Xid (PCI:0000:61:00): 119, Timeout; "
	for script, want := range map[string]int64{
		"start; wait 3h":                                                   0,
		on + "start; wait 150m":                                            3,
		on + "start; wait 1m; start; wait 1m":                              1,
		on + "start; wait 1m; reboot; wait 2m":                             2,
		on + job + "start; wait 2h":                                        0,
		on + job + "start; wait 10m; end-process python; wait 90s":         1,
		on + "start; pause; wait 90m":                                      0,
		on + "start; " + xid119 + "wait 2h":                                0,
		on + "start; " + xid119 + "silence 3h GPU_RESET_REQUIRED; wait 2h": 0,
		on + "start; repair start-unit; wait 30s":                          0,
		on + "start; config probe.every = '0s'; wait 2h":                   0,
		"board none; " + on + "start; wait 2h":                             0,
	} {
		synctest.Test(t, func(t *testing.T) {
			p := &demo.Player{Stage: stage(t)}
			defer p.Close()
			for line := range strings.SplitSeq(script, "; ") {
				if err := p.Do(t.Context(), line); err != nil {
					t.Fatal(line, err)
				}
			}
			if got := p.Probes.Load(); got != want {
				t.Errorf("%s: %d probes, want %d", script, got, want)
			}
		})
	}
}
