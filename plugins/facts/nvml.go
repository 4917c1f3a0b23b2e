package facts

import (
	"context"
	"errors"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// gpuWait is how long a poll waits for NVML before it reports what its other sources show.
const gpuWait = 2 * time.Second

// ErrNoDriver is why NVML is not read while the kernel module is absent.
var ErrNoDriver = errors.New("the NVIDIA driver is not loaded")

// GPUsOf names the GPUs in a read of NVML. The fact has an error if the read says nothing about them.
func GPUsOf(h board.Hardware, read shared.Snapshot) Fact[board.Reading] {
	gpus := Fact[board.Reading]{Value: h.Name(read), At: read.AsOf()}
	if problem := read.Problem(); problem != "" {
		gpus.Err = errors.New(problem)
	}
	return gpus
}

// NoDriver is the fact of the GPUs while the kernel module is absent.
func NoDriver() Fact[board.Reading] {
	reading := board.Reading{Snapshot: shared.Snapshot{Failure: ErrNoDriver.Error()}}
	return Fact[board.Reading]{Value: reading, Err: ErrNoDriver}
}

// readNVML returns the shared GPU snapshot, and starts a read if that is stale. It does not wait, because AwaitGPUs has
// already done so.
func (p *poll) readNVML() Fact[board.Reading] {
	h := p.snapshot.Hardware
	if !h.Driver.Loaded {
		return NoDriver()
	}
	p.readGPUs = true
	read, ready := p.gpus.Get(p.wantedRead(p.req, h.Driver), p.news)
	gpus := GPUsOf(h, read)
	if !ready {
		gpus.Err = ErrPending
	}
	return gpus
}

// wantedRead describes the read of NVML that a poll wants. Cold GPUs are read at the start, after an event or a reset,
// and every ten minutes. In between, their last read may be repeated.
func (c *Collector) wantedRead(req check.Request, driver platform.Driver) shared.Read {
	repeatFrom := max(req.NotBefore.Add(-surveyEvery), c.lastEvent.get(), lastAnyReset(req))
	return shared.Read{
		NotBefore:  req.NotBefore,
		RepeatFrom: min(repeatFrom, req.NotBefore),
		Timeout:    c.Settings.NVMLTimeout,
		Library:    driver.Library,
	}
}

// lastAnyReset is when a GPU was last reset, alone or with the others.
func lastAnyReset(req check.Request) check.Uptime {
	last := req.LastReset
	for _, at := range req.GPUResets {
		last = max(last, at)
	}
	return last
}

// AwaitGPUs begins a poll. If the check's last poll read NVML, it waits for a fresh read. The check then reports once,
// and not both before and after the read. Any event for the check ends the wait.
//
// It comes before Collect, so that no other fact grows old during the wait. It returns the time at which the wait
// ended, or req.Now if there was none.
func (s *Session) AwaitGPUs(ctx context.Context, req check.Request) check.Uptime {
	// The poll that follows answers every event up to now.
	defer func() {
		select {
		case <-s.pollAsked:
		default:
		}
	}()
	needed := s.readGPUs
	s.readGPUs = false
	eventWaits := len(s.pollAsked) > 0
	if !needed || eventWaits {
		return req.Now
	}
	driver := s.readDriver(req)
	ended := &readEnd{clock: s.Node.Clock, at: make(chan check.Uptime, 1)}
	if !driver.Loaded || !s.gpus.Fetching(s.wantedRead(req, driver), ended) {
		return req.Now
	}
	wait := gpuWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	select {
	case at := <-ended.at:
		return at
	case <-s.pollAsked:
	case <-ctx.Done():
	case <-s.Node.Clock.After(wait):
	}
	return s.Node.Clock.Now()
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
