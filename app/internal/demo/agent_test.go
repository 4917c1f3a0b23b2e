package demo_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent"
	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/agent/supervisor"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/app/internal/sim"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// A reservation that is not yet overdue keeps every reader out, so the checks would wait for ever.
func TestACheckThatWaitsTooLongIsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &demo.Player{Stage: stage(t)}
		defer p.Close()
		do := func(line string) {
			t.Helper()
			if err := p.Do(t.Context(), line); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		do("start")
		forever := shared.Holder{Purpose: shared.ForReset, Deadline: p.Node.Clock.Now().Add(24 * time.Hour)}
		if err := p.Node.Host().GPUs.Reserve(forever); err != nil {
			t.Fatal(err)
		}
		do("wait 1m")
		do("expect healthy")
		do("wait 2m")
		if s := p.Status(); s.Verdict != status.Unknown || !strings.Contains(s.Headline(), "waited too long") {
			t.Errorf("got %s", s.Headline())
		}
	})
}

func TestEvidenceIsSavedBeforeAnythingIsChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, err := sim.New("h100")
		if err != nil {
			t.Fatal(err)
		}
		defer node.PowerOff()
		host, c := node.Host(), assemble.Defaults()
		c.Recovery.Allow = []check.Remedy{check.FabricReset}
		var saved []status.Finding
		a := agent.New(agent.Options{
			Node: host, Config: c, Plugins: assemble.InProcess(host), Log: slog.New(slog.DiscardHandler),
			State: store.Fresh(), Save: func(store.State) error { return nil },
			SaveEvidence: func(_ context.Context, s agent.Snapshot) error {
				if actions := node.Actions(); len(actions) > 0 {
					t.Errorf("the evidence is saved after %v", actions)
				}
				saved = s.Status.Findings
				return errors.New("no space left on device")
			},
		})
		go a.Run(t.Context())
		node.Clock.Advance(3*time.Second, demo.SettleInBubble)
		if err := node.Do("fm kill"); err != nil {
			t.Fatal(err)
		}
		node.Clock.Advance(10*time.Second, demo.SettleInBubble)
		if actions := node.Actions(); len(saved) != 1 || !slices.Contains(actions, "nvidia-smi -r") {
			t.Errorf("got the findings %v and the actions %v, want one finding and a reset", saved, actions)
		}
	})
}

// countingCheck counts the polls of a check.
type countingCheck struct {
	supervisor.Plugin
	polls *atomic.Int64
}

func (c countingCheck) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	c.polls.Add(1)
	return c.Plugin.Observe(ctx, req)
}

func TestAnIdleCheckReportsOnceInEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, err := sim.New("h100")
		if err != nil {
			t.Fatal(err)
		}
		defer node.PowerOff()
		host, c := node.Host(), assemble.Defaults()
		var polls atomic.Int64
		specs := assemble.InProcess(host)(c)
		for i, spec := range specs {
			specs[i].Launch = func(ctx context.Context, wake func()) (supervisor.Plugin, error) {
				plugin, err := spec.Launch(ctx, wake)
				return countingCheck{plugin, &polls}, err
			}
		}
		go agent.New(agent.Options{
			Node: host, Config: c, Plugins: func(*config.Config) []supervisor.Spec { return specs },
			Log: slog.New(slog.DiscardHandler), State: store.Fresh(), Save: func(store.State) error { return nil },
		}).Run(t.Context())
		const intervals = 10
		node.Clock.Advance(c.Interval*3/2, stage(t).Settle)
		polls.Store(0)
		node.Clock.Advance(intervals*c.Interval, stage(t).Settle)
		if got, want := polls.Load(), int64(intervals*len(specs)); got != want {
			t.Errorf("the checks were polled %d times, want %d", got, want)
		}
	})
}
