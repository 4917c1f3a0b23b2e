package kubernetes

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// agent gives an output the status every half minute, as the real one does.
type agent struct {
	report.Output
	away   error
	synced []Want
}

func newAgent() *agent {
	a := &agent{}
	a.Output = Output(func(_ context.Context, r Request) (Result, error) {
		if a.away == nil {
			a.synced = append(a.synced, r.Want)
		}
		return Result{Settled: r.Want.Fit}, a.away
	}, func(status.Scheduler) {})
	return a
}

func (a *agent) stay(d time.Duration, s status.Status, t *status.Transition) Want {
	settings := &config.Config{Kubernetes: config.Kubernetes{Enabled: true}}
	for end := time.Now().Add(d); time.Now().Before(end); t = nil {
		_ = a.Send(context.Background(), report.Update{Status: s, Config: settings, Transition: t})
		time.Sleep(30 * time.Second)
	}
	return a.synced[len(a.synced)-1]
}

func TestAHealthyNodeSeldomSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent()
		if w := a.stay(time.Hour, status.Status{Verdict: status.Healthy}, nil); !w.Fit || len(a.synced) != 6 {
			t.Errorf("%d syncs, the last for %+v", len(a.synced), w)
		}
	})
}

func TestAnUnknownNodeIsCordonedLateAndNotEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, unknown := newAgent(), status.Status{Verdict: status.Unknown}
		if w := a.stay(blindAfter, unknown, nil); w.Fit || w.Unfit != "" {
			t.Errorf("at first: %+v", w)
		}
		if w := a.stay(time.Minute, unknown, nil); w.Unfit == "" || w.Fatal || w.Condition.Status != "Unknown" {
			t.Errorf("later: %+v", w)
		}
	})
}

func TestAFindingThatCameAndWentInAnOutageGetsOnlyItsEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, healthy := newAgent(), status.Status{Verdict: status.Healthy}
		f := status.Finding{Key: status.Key{Code: "GPU_LOST"}, Severity: check.Fatal}
		a.stay(time.Minute, healthy, nil)
		a.away = errors.New("away")
		a.stay(time.Minute, status.Status{Verdict: status.Unhealthy, Findings: []status.Finding{f}},
			&status.Transition{Event: status.FindingRaised, Finding: &f})
		a.away = nil
		if w := a.stay(time.Minute, healthy, nil); !w.Fit || w.Fatal || len(w.Raised) != 1 {
			t.Errorf("got %+v", w)
		}
	})
}
