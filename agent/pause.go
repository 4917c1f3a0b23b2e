package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Pause stops all polls and repairs for d, or until the process pid ends, whichever is set and comes first.
// It returns once any repair is done and no reader is left in the driver. The pause holds even if that fails.
func (a *Agent) Pause(ctx context.Context, reason string, d time.Duration, pid int) error {
	return a.PauseShowing(ctx, reason, d, pid, func(string) {})
}

// PauseShowing is Pause, and shows what it waits for.
func (a *Agent) PauseShowing(ctx context.Context, reason string, d time.Duration, pid int, show func(string)) error {
	var receipt *store.Receipt
	err := a.do(func() error {
		now := a.now()
		p := store.Pause{Pause: status.Pause{Reason: text.Line(reason)}, For: d, PID: pid}
		if d > 0 {
			p.Until, p.Deadline = now.Wall.Add(d).UTC().Truncate(time.Second), now.Up.Add(d)
		}
		a.endPauses(func(other store.Pause) bool { return other.PID == pid })
		a.State.Pauses = append(a.State.Pauses, p)
		a.watchPause(p)
		receipt = a.save()
		return nil
	})
	if err != nil {
		return err
	}
	var shown string
	begun := func(s Snapshot) bool {
		r := s.Status.Recovery
		waits := s.Pausing && !s.Status.Paused
		if line := fmt.Sprintf("Waiting for %s on %s to end: %s.", r.Rung, r.Target, r.Detail); waits && line != shown {
			shown = line
			show(line)
		}
		return !waits
	}
	if _, err := a.Await(ctx, begun); err != nil {
		return err
	}
	for range reserveTries {
		if _, reserved := a.Node.GPUs.Reserved(); reserved || !clock.Sleep(ctx, a.Node.Clock, reservePoll) {
			break
		}
	}
	if user, busy := a.Node.GPUs.User(); busy {
		show(fmt.Sprintf("Waiting for %s to leave the driver.", user))
	}
	if err := shared.AwaitIdle(ctx, a.Node.GPUs, a.Node.Clock); err != nil {
		return fmt.Errorf("the agent is paused, but %w", err)
	}
	if err := receipt.Wait(ctx); err != nil {
		return fmt.Errorf("the agent is paused, but only until it restarts: %w", err)
	}
	return nil
}

// Pause waits reserveTries times reservePoll for the pauseReservation output to reserve the GPUs.
const reserveTries, reservePoll = 100, 20 * time.Millisecond

// Resume ends the pause of the process pid, or every pause if pid is zero.
func (a *Agent) Resume(pid int) error {
	return a.do(func() error {
		a.endPauses(func(p store.Pause) bool { return pid == 0 || p.PID == pid })
		return nil
	})
}

func (a *Agent) endPauses(ended func(store.Pause) bool) {
	if slices.ContainsFunc(a.State.Pauses, ended) {
		a.State.Pauses = slices.DeleteFunc(slices.Clone(a.State.Pauses), ended)
	}
}

func (a *Agent) watchPause(p store.Pause) {
	if p.PID == 0 {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		if a.Node.Procs.AwaitExit(ctx, p.PID) {
			_ = a.Resume(p.PID)
		}
	}()
	go func() {
		select {
		case <-a.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
}

// applyPauses begins a pause once no repair is running, and ends it when no request for one is left.
func (a *Agent) applyPauses(now check.Uptime) {
	a.endPauses(func(p store.Pause) bool { return p.Deadline > 0 && now >= p.Deadline })
	switch pauses := a.State.Pauses; {
	case !a.State.Paused && len(pauses) > 0 && !a.recovery.Acting():
		p, until := pauses[len(pauses)-1], "its command ends"
		if p.Deadline > 0 {
			until = p.Until.Format(time.RFC3339)
		}
		a.State.Paused = true
		a.health.Pause()
		message := fmt.Sprintf("Paused until %s: %s.", until, cmp.Or(p.Reason, "no reason given"))
		a.emit(status.Transition{Event: status.Action, Message: message})
	case a.State.Paused && len(pauses) == 0:
		a.State.Paused = false
		a.health.Resume(now)
		a.pollAgain()
		a.emit(status.Transition{Event: status.Action, Message: "Resumed, with a new grace."})
	}
}

// pausesAfterReboot carries over what is left of a timed pause. A wrong wall clock cannot make it longer than it was.
func pausesAfterReboot(pauses []store.Pause, now health.Moment) []store.Pause {
	var left []store.Pause
	for _, p := range pauses {
		if p.PID == 0 {
			p.Deadline = max(1, now.Up.Add(min(p.Until.Sub(now.Wall), p.For)))
			left = append(left, p)
		}
	}
	return left
}

// pauseReservation keeps `check`, `probe` and waiting plugins away from the driver during a pause.
func pauseReservation(node host.Node) report.Output {
	var known *status.Pause
	first := true
	return report.Output{Name: "the pause's reservation", Send: func(_ context.Context, u report.Update) error {
		p := u.Status.Pause
		if p == nil && known == nil && !first {
			return nil
		}
		first, known = false, p
		if p == nil {
			return node.GPUs.Release(shared.ForPause)
		}
		h := shared.Holder{Purpose: shared.ForPause, Started: node.Clock.Now(), Deadline: math.MaxInt64}
		if !p.Until.IsZero() {
			h.Deadline = h.Started.Add(max(p.Until.Sub(node.Clock.Wall()), u.Config.Interval) + time.Second)
		}
		return errors.Join(node.GPUs.Reserve(h), node.GPUs.Expire())
	}}
}
