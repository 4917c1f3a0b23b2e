// Package report carries what the agent knows to its outputs. Each has a goroutine and a bounded queue,
// so that it gets transitions in order and a slow one delays no other.
package report

import (
	"context"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/backoff"
	"github.com/fabricwarden/fabricwarden/internal/wake"
)

const (
	// QueueLength is how many transitions wait for an output before the oldest are dropped.
	QueueLength = 512
	firstRetry  = 250 * time.Millisecond
	lastRetry   = 30 * time.Second
)

// Update is one delivery.
type Update struct {
	// Transition is nil if only the status is new.
	Transition *status.Transition
	// Status and Config are the latest, which may be newer than Transition.
	Status status.Status
	Config *config.Config
	// Dropped counts the transitions that were lost just before this update.
	Dropped int
}

// Output is one destination.
type Output struct {
	// Name completes the message "cannot write ..." when Send fails.
	Name string
	// Send is called again with the same transition, after a backoff, for as long as it fails.
	Send func(context.Context, Update) error
	// Transitions says that the output wants each transition, and not only the latest status.
	Transitions bool
	// Record marks the output of record. Transitions that it missed when the agent died are sent after the restart.
	Record bool
	// AtLeastOnce has the same done for another output, which is known across restarts by its Name.
	AtLeastOnce bool
}

// Queue feeds one output.
type Queue struct {
	Output
	changed wake.Signal

	mu      sync.Mutex
	latest  Update
	stale   bool
	waiting []status.Transition
	dropped int
	closed  bool
}

// NewQueue makes a Queue. It delivers nothing unless Run is running.
func NewQueue(o Output) *Queue { return &Queue{Output: o, changed: wake.New()} }

// Push never blocks. If more than QueueLength transitions would wait, the oldest are dropped and counted.
func (q *Queue) Push(s status.Status, c *config.Config, transitions []status.Transition) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.latest = Update{Status: s, Config: c}
	q.stale = true
	if q.Transitions {
		q.waiting = append(q.waiting, transitions...)
		excess := max(0, len(q.waiting)-QueueLength)
		q.waiting = q.waiting[excess:]
		q.dropped += excess
	}
	q.changed.Wake()
}

// Close makes Run return once the queue is empty or the output fails.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Wake()
}

// next returns what to send, and whether anything is due. An update that has failed keeps its transition, and gets
// the latest status.
func (q *Queue) next(failed *Update) (u Update, due, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	u = q.latest
	if failed != nil {
		u.Transition = failed.Transition
		u.Dropped = failed.Dropped
		return u, true, q.closed
	}
	if len(q.waiting) > 0 {
		first := q.waiting[0]
		u.Transition = &first
		u.Dropped = q.dropped
		q.waiting = q.waiting[1:]
		q.dropped = 0
		return u, true, q.closed
	}
	due = q.stale
	q.stale = false
	return u, due, q.closed
}

// Run delivers until Close or the end of ctx, and passes on the result of each delivery.
func (q *Queue) Run(ctx context.Context, result func(Update, error)) {
	var failed *Update
	waits := backoff.Doubling{First: firstRetry, Max: lastRetry}
	for ctx.Err() == nil {
		u, due, closed := q.next(failed)
		var retry <-chan time.Time
		if due {
			err := q.Send(ctx, u)
			result(u, err)
			if err == nil {
				failed = nil
				waits.Reset()
				continue
			}
			failed = &u
			retry = time.After(waits.Next())
		}
		if closed {
			return
		}
		select {
		case <-ctx.Done():
		case <-q.changed:
		case <-retry:
		}
	}
}
