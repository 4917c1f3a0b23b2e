package demo_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
)

func stage(t *testing.T) demo.Stage {
	t.Helper()
	return demo.Stage{Screen: render.On(t.Output()), Settle: demo.SettleInBubble}
}

func TestScenarios(t *testing.T) {
	for i, s := range demo.Scenarios() {
		if testing.Short() && i%shortShare != 0 {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				if err := demo.Play(t.Context(), s, transcribed(t, t.Output())); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestEveryFieldCaseHasAScenario(t *testing.T) {
	for number := 1; number <= 54; number++ {
		if s, ok := demo.Find(fmt.Sprint(number)); !ok || !strings.Contains(s.Script, "\nexpect ") {
			t.Errorf("case %d has no scenario that expects something", number)
		}
	}
}

func TestAScenarioCanFail(t *testing.T) {
	for script, want := range map[string]string{
		"start\nfm kill\nexpect healthy":   "FABRIC_MANAGER_NOT_RUNNING",
		"start\nfm kill\nwait 1s":          "false alarm",
		"start\nwhen never => stop":        "the agent began no such step",
		"start\nrepair fabric-reset":       "the agent did: stop persistenced",
		"start\ngpu 0 catches-fire":        "not known here",
		"start\nshows a word that is lost": "it is not in",
	} {
		synctest.Test(t, func(t *testing.T) {
			err := demo.Play(t.Context(), demo.Scenario{Script: script}, stage(t))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want an error with %q", script, err, want)
			}
		})
	}
}

func TestABurstOfKernelLinesLeavesTheJournalQuiet(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	synctest.Test(t, func(t *testing.T) {
		p := &demo.Player{Stage: stage(t)}
		defer p.Close()
		err := p.Do(t.Context(), "start")
		for i := range 100_000 {
			line := "kernel eth0: dropped a frame"
			if i%100 == 0 {
				line = fmt.Sprintf("kernel NVRM: Xid (PCI:0000:61:00): %d, number %d", []int{119, 13}[i/100%2], i)
			}
			err = errors.Join(err, p.Node.Do(line))
		}
		err = errors.Join(err, p.Do(t.Context(), "wait 1m"))
		err = errors.Join(err, p.Do(t.Context(), "expect unhealthy GPU_RESET_REQUIRED@gpu3"))
		if entries := len(p.Journal()); err != nil || entries != 3 {
			t.Errorf("%d entries, want one each for the finding, the state and the verdict; %v", entries, err)
		}
	})
}
