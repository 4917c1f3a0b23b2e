package facts

import (
	"context"
	"errors"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
)

// ErrPending says that a read is under way, and that the check will be woken when it ends.
var ErrPending = follow.ErrPending

// Fact is the outcome of reading one source. The zero Fact is that of a source which the check did not ask for.
type Fact[T any] struct {
	// Value may be set along with an error. For most sources it is then the last value that could be read.
	Value T
	// At is when the read began. It is zero if the source was read during this very poll.
	At check.Uptime
	// Err is why there is no fresh value. It may be ErrPending.
	Err error
	// Superseded says that the source changed during the read. The check has been woken to read it again.
	Superseded bool
}

// OK reports whether the source has answered.
func (f Fact[T]) OK() bool { return f.Err == nil }

// Pending reports whether the answer is still on its way.
func (f Fact[T]) Pending() bool { return errors.Is(f.Err, ErrPending) }

// Unsettled reports whether a first or a newer answer is on its way.
func (f Fact[T]) Unsettled() bool { return f.Pending() || f.Superseded }

// Gaps returns the gap that the fact leaves in a source, or nil if the fact is OK. If entities are given, the gap is
// confined to them.
func (f Fact[T]) Gaps(from check.Source, entities ...check.Entity) []check.Gap {
	if f.OK() {
		return nil
	}
	return []check.Gap{{Source: from, Entities: entities, Reason: f.Err.Error(), Waiting: f.Pending()}}
}

// answeredAt is zero for a fact with an error, whose value is not what the report rests on.
func (f Fact[T]) answeredAt() check.Uptime {
	if !f.OK() {
		return 0
	}
	return f.At
}

// slowSource is something that can block when it is read, such as systemd, a file or a program. One read of it runs at
// a time, in a goroutine of its own, and the result serves every poll for which it is fresh enough.
type slowSource[T any] struct{ reads follow.Async[T] }

// query describes the read that a poll wants from a slowSource.
type query struct {
	// what names the source in an error.
	what string
	// version changes when the source is known to have changed, which calls for a new read.
	version string
	// maxAge accepts a result that is this much older than the agent asks for.
	maxAge time.Duration
	// wait, if set, replaces the usual 50 ms.
	wait time.Duration
}

// get applies the rule for waiting. It starts a read if the last one is stale, waits briefly, and otherwise returns
// ErrPending and wakes the check later.
func (s *slowSource[T]) get(ctx context.Context, p *poll, q query, read func(context.Context) (T, error)) Fact[T] {
	want := follow.Want{
		What:      q.what,
		Version:   q.version,
		Wait:      q.wait,
		NotBefore: p.req.NotBefore.Add(-q.maxAge),
		Clock:     p.Node.Clock,
		Waker:     p.news,
	}
	result := s.reads.Get(ctx, want, read)
	return Fact[T]{Value: result.Value, At: result.At, Err: result.Err, Superseded: result.Superseded}
}
