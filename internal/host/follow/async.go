package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/panics"
)

const (
	// PollTimeout is how long, from its start, polls wait for a read. Most end well within it.
	PollTimeout = 50 * time.Millisecond
	// defaultTimeout bounds a read for a caller that has no deadline.
	defaultTimeout = 10 * time.Second
)

// ErrPending says that a read is under way, and that the caller will be woken when it ends.
var ErrPending = errors.New("the answer has not arrived yet")

// Waker wakes one check. Wake never blocks.
type Waker interface{ Wake() }

// Async keeps a read that can block from delaying the rest of a poll. One read runs at a time, and its result
// serves every caller for whom it is fresh enough. The zero value is ready to use.
type Async[T any] struct {
	mu     sync.Mutex
	flight *flight[T]
	// last is the latest value that was read without an error.
	last T
}

// Want describes the read that a poll needs.
type Want struct {
	// What names the source in an error.
	What      string
	Clock     clock.Clock
	Waker     Waker
	NotBefore check.Uptime
	// Version changes when the source is known to have changed, which calls for a new read.
	Version string
	// Wait, if set, replaces PollTimeout.
	Wait time.Duration
}

// Result is the outcome of a read. Along with an error, Value is the latest that was read without one.
type Result[T any] struct {
	Value T
	Err   error
	// At is when the read began.
	At check.Uptime
	// Superseded says that the source changed while the caller was waiting. The caller has been woken to ask again.
	// It is given the result all the same, or a source that keeps changing would never be read.
	Superseded bool
}

// flight is one read. Its fields are under the Async's lock.
type flight[T any] struct {
	Result[T]
	version   string
	waitUntil time.Time
	done      chan struct{}
	ended     bool
	// overdue is set if the read has passed its deadline and not returned.
	overdue error
	// waiting are the callers that were told ErrPending and have not asked since.
	waiting map[Waker]bool
}

// Get returns a result that is fresh enough, or ErrPending. A new read gets the deadline of ctx, but outlasts it.
func (a *Async[T]) Get(ctx context.Context, want Want, read func(context.Context) (T, error)) Result[T] {
	for {
		f, result, answered := a.join(ctx, want, read)
		if answered {
			return result
		}
		timeout := time.NewTimer(time.Until(f.waitUntil))
		select {
		case <-f.done:
			timeout.Stop()
		case <-timeout.C:
			if result, pending := a.leavePending(f, want); pending {
				return result
			}
		}
	}
}

// join answers from the latest read if it can. Otherwise it returns the one that is under way, started if need be.
func (a *Async[T]) join(
	ctx context.Context, want Want, read func(context.Context) (T, error),
) (_ *flight[T], _ Result[T], answered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f := a.flight
	switch {
	case f == nil:
	case !f.ended:
		return f, Result[T]{}, false
	case f.At >= want.NotBefore && (f.version == want.Version || f.waiting[want.Waker]):
		delete(f.waiting, want.Waker)
		result := f.Result
		result.Superseded = f.version != want.Version
		if result.Superseded {
			want.Waker.Wake()
		}
		return f, result, true
	}
	a.flight = a.start(ctx, want, read)
	return a.flight, Result[T]{}, false
}

func (a *Async[T]) leavePending(f *flight[T], want Want) (_ Result[T], pending bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f.ended {
		return Result[T]{}, false
	}
	f.waiting[want.Waker] = true
	if f.overdue != nil {
		return Result[T]{Value: a.last, Err: f.overdue}, true
	}
	return Result[T]{Value: a.last, Err: ErrPending}, true
}

func (a *Async[T]) start(ctx context.Context, want Want, read func(context.Context) (T, error)) *flight[T] {
	f := &flight[T]{
		version: want.Version, waitUntil: time.Now().Add(cmp.Or(want.Wait, PollTimeout)),
		done: make(chan struct{}), waiting: map[Waker]bool{},
	}
	f.At = max(want.Clock.Now(), want.NotBefore)
	timeout := defaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	late := fmt.Errorf("%s did not answer within %s", want.What, timeout.Round(time.Second))
	reading, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), timeout, late)
	// A read that is stuck in the kernel does not see its context end.
	disarm := context.AfterFunc(reading, func() { a.update(f, func() { f.overdue = late }) })
	go func() {
		defer cancel()
		defer disarm()
		var value T
		var err error
		if panicked := panics.Catch(func() { value, err = read(reading) }); panicked != nil {
			err = panicked
		} else if err != nil && reading.Err() != nil {
			err = late
		}
		a.update(f, func() {
			if err == nil {
				a.last = value
			}
			f.Value = a.last
			f.Err = err
			f.ended = true
			close(f.done)
		})
	}()
	return f
}

// update changes a flight, and wakes those who wait for it.
func (a *Async[T]) update(f *flight[T], change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	for waker := range f.waiting {
		waker.Wake()
	}
}
