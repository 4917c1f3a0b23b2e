package sim_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/app/internal/sim"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/fabricmanager"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

func TestFabricManagersErrorsAreReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, _ := sim.New("h100")
		defer node.PowerOff()
		newPlugin := func() check.Check {
			settings := board.Settings{FabricManager: board.Auto, FabricUnit: "nvidia-fabricmanager.service"}
			builtIn, _ := plugins.Named(fabricmanager.Name)
			return builtIn.New(facts.NewCollector(node.Host(), settings))
		}
		plugin := newPlugin()
		var memory []byte
		after := func(line string, want ...string) {
			t.Helper()
			if err := node.Do(line); err != nil {
				t.Fatal(err)
			}
			node.Clock.Advance(10*time.Second, func(time.Duration) { synctest.Wait() })
			now := node.Clock.Now()
			report, err := plugin.Observe(t.Context(), check.Request{Now: now, NotBefore: now, Memory: memory})
			var got []string
			for _, e := range report.Events {
				got = append(got, fmt.Sprintf("%s|%s", e.Code, e.Summary))
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("after %q: got %q, %v, want %q", line, got, err, want)
			}
			memory = report.Memory
		}
		const routine = "fmlog [INFO] [tid 1] multicast group 0 is freed."
		after(routine)
		healthy := memory
		after(routine)
		if !bytes.Equal(memory, healthy) {
			t.Errorf("a routine line changed %s to %s", healthy, memory)
		}
		after("fmlog [ERROR] [tid 2] something odd", "|something odd")
		after("fmlog [ERROR] cannot find exporter GPU", "FABRIC_STATE_STALE|cannot find exporter GPU")
		plugin = newPlugin()
		after("fm stop")
		after("fm fails-saying nvlsm is not installed")
		after("fm fails-logging [ERROR] giving up")
		after("fm start", "|giving up", "FABRIC_MANAGER_PREREQUISITE_MISSING|nvlsm is not installed")
		plugin = newPlugin()
		after(routine)
	})
}
