package board

import (
	"context"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

// gpuWait is how long a poll waits for NVML before it reports what its other sources show.
const gpuWait = 2 * time.Second

// AwaitGPUs waits for the GPU snapshot if the check's last poll used one. The check then reports once, and not both
// before and after the read. An event, which woken announces, ends the wait.
// The result is the time at which the wait ended, or req.Now if there was none.
func (e *Env) AwaitGPUs(ctx context.Context, req check.Request, woken <-chan struct{}) check.Uptime {
	needed := e.readsGPUs
	e.readsGPUs = false
	if !needed || len(woken) > 0 {
		return req.Now
	}
	driver, ended := e.driver(req), &readEnd{e.Clock, make(chan check.Uptime, 1)}
	if !driver.Loaded || !e.shared.gpus.Fetching(e.pollRead(req, driver), ended) {
		return req.Now
	}
	wait := gpuWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	select {
	case at := <-ended.at:
		return at
	case <-woken:
	case <-ctx.Done():
	case <-e.Clock.After(wait):
	}
	return e.Clock.Now()
}

// readEnd is a follow.Waker that tells when a read ended.
type readEnd struct {
	clock clock.Clock
	at    chan check.Uptime
}

func (r *readEnd) Wake() {
	select {
	case r.at <- r.clock.Now():
	default:
	}
}
