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
	tries  int
	off    bool
}

func newAgent() *agent {
	a := &agent{}
	a.Output = Output(func(_ context.Context, r Request) (Result, error) {
		if a.tries++; a.away == nil {
			a.synced = append(a.synced, r.Want)
		}
		return Result{Settled: r.Want.Fit}, a.away
	}, func(status.Scheduler) {})
	return a
}

func (a *agent) stay(d time.Duration, s status.Status, t *status.Transition) Want {
	settings := &config.Config{Kubernetes: config.Kubernetes{Enabled: !a.off}}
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
		if w := a.stay(unknownLimit, unknown, nil); w.Fit || w.Unfit != "" {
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

func TestNewStatusesDoNotHastenTheNextTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, settings := newAgent(), &config.Config{Kubernetes: config.Kubernetes{Enabled: true}}
		a.away = errors.New("away")
		for range 600 {
			_ = a.Send(t.Context(), report.Update{Status: status.Status{Verdict: status.Healthy}, Config: settings})
			time.Sleep(100 * time.Millisecond)
		}
		if a.tries != 7 {
			t.Errorf("%d tries in a minute", a.tries)
		}
	})
}

func TestTurningItOffLeavesNoHealthyCondition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, healthy := newAgent(), status.Status{Verdict: status.Healthy}
		a.stay(time.Minute, healthy, nil)
		a.off = true
		if w := a.stay(time.Hour, healthy, nil); w.Condition.Status != "Unknown" || a.tries != 2 {
			t.Errorf("%d syncs, the last for %+v", a.tries, w)
		}
	})
}

func TestABareRestartOfFabricManagerCordonsAndEvictsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := status.Finding{Key: status.Key{Code: "FABRIC_MANAGER_RESTARTED"}, Severity: check.Warning}
		w := newAgent().stay(time.Minute, status.Status{Verdict: status.Warning, Findings: []status.Finding{f}}, nil)
		if w.Fit || w.Unfit == "" || w.Fatal {
			t.Errorf("got %+v", w)
		}
	})
}

func TestWhichResourcesAreGPUs(t *testing.T) {
	for name, want := range map[string]bool{
		"nvidia.com/gpu": true, "nvidia.com/gpu.shared": true, "nvidia.com/mig-1g.10gb": true,
		"nvidia.com/GH100_H100_SXM5_80GB": true, "nvidia.com/hostdev": false, "amd.com/gpu": false,
	} {
		var p pod
		p.Spec.InitContainers = make([]container, 1)
		p.Spec.InitContainers[0].Resources.Limits = map[string]string{name: "1"}
		if p.asksForGPU() != want {
			t.Error(name)
		}
	}
}
