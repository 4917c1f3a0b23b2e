package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// Once polls every check once with the real loop, but repairs, saves and reports nothing. From the saved
// state it takes what cannot be seen again: latches, learned counts, a pause, the failed state, and debts.
func Once(ctx context.Context, o Options) (status.Status, error) {
	c := *o.Config
	c.Recovery.Allow = nil
	o.Config = &c
	o.Outputs = nil
	o.Log = slog.New(slog.DiscardHandler)
	o.Save = func(store.State) error { return nil }
	o.Probe = nil
	o.Node.GPUs = withoutReservations{o.Node.GPUs}
	o.State.Recovery = o.State.Recovery.WithoutAttempt()
	o.State.Health.Records = slices.DeleteFunc(o.State.Health.Records, func(r health.Record) bool {
		return r.LatchedAt == 0 && len(r.Events) == 0 && !o.State.Paused
	})

	a := New(o)
	a.readOnly = true
	running, stop := context.WithCancel(ctx)
	var loop sync.WaitGroup
	defer loop.Wait()
	defer stop()
	loop.Go(func() { a.Run(running) })

	const startAndPoll = 30 * time.Second
	waiting, cancel := context.WithTimeout(ctx, c.NVMLTimeout+startAndPoll)
	defer cancel()
	// A check that has not answered by then reads unknown.
	s, _ := a.Await(waiting, func(s Snapshot) bool { return s.Settled })
	return s.Status, ctx.Err()
}

// withoutReservations leaves the agent's reservations of the GPUs as they are.
type withoutReservations struct{ shared.Access }

func (withoutReservations) Reserve(shared.Holder) error  { return nil }
func (withoutReservations) Release(shared.Purpose) error { return nil }
