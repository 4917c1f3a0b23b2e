package agent

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// probeRetry is how soon a probe that had to give way is tried again.
const probeRetry = time.Minute

// idleProbe is the loop's side of [probe] every.
type idleProbe struct {
	// stopProbe and probeDone are nil unless one runs.
	stopProbe      context.CancelFunc
	probeDone      chan struct{}
	probeNotBefore check.Uptime
	probesEnded    int
}

// scheduleProbe starts the probe, or stops it when the node has other needs. It returns when it is next due.
func (a *Agent) scheduleProbe(ctx context.Context, in recovery.Input) check.Uptime {
	wanted := a.mayProbe(in)
	due := a.probeNotBefore
	if a.State.ProbedAt > 0 {
		due = max(due, a.State.ProbedAt.Add(a.Config.Probe.Every))
	}
	switch {
	case a.stopProbe != nil && !wanted:
		a.stopProbe()
	case a.stopProbe != nil || !wanted:
	case in.Now < due:
		return due
	case a.settled():
		a.startProbe(ctx)
	}
	return math.MaxInt64
}

func (a *Agent) mayProbe(in recovery.Input) bool {
	enabled := a.Probe != nil && a.Config.Probe.Every > 0
	if !enabled || len(in.Devices) == 0 {
		return false
	}
	state := a.runner.Record().State()
	repairing := state.Phase == status.Recovering || state.Owes() || a.runner.Serving()
	if repairing || state.Phase == status.Failed {
		return false
	}
	// The probe would only find a silenced fault again, under another code.
	if slices.ContainsFunc(in.Silenced, func(f status.Finding) bool { return f.Severity == check.Fatal }) {
		return false
	}
	return in.Verdict.Usable() && !in.PauseWanted && !in.InGrace
}

func (a *Agent) startProbe(ctx context.Context) {
	probing, stop := context.WithCancel(ctx)
	snapshot := *a.published.Load()
	done := make(chan struct{})
	a.stopProbe = stop
	a.probeDone = done
	a.running.Go(func() {
		defer stop()
		err := a.Probe(probing, snapshot)
		close(done)
		a.post(func() { a.probeEnded(err) })
	})
}

// probeEnded leaves the result to the transport check, which reads the probe's record.
func (a *Agent) probeEnded(err error) {
	now := a.Node.Clock.Now()
	a.stopProbe = nil
	a.probeDone = nil
	a.probesEnded++
	if errors.Is(err, recovery.ErrNotStarted) {
		a.probeNotBefore = max(a.probeNotBefore, now.Add(min(a.Config.Probe.Every, probeRetry)))
		return
	}
	a.State.ProbedAt = now
	if err != nil {
		a.Log.Warn("The probe that [probe] every asks for could not run.", "error", err)
	}
}

// yieldProbe returns once no probe of the agent's own holds the GPUs, and keeps the next one away for a while.
func (a *Agent) yieldProbe(ctx context.Context) {
	var done chan struct{}
	_ = a.do(func() error {
		a.probeNotBefore = a.Node.Clock.Now().Add(probeRetry)
		done = a.probeDone
		if done != nil {
			a.stopProbe()
		}
		return nil
	})
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
