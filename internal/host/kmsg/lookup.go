package kmsg

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// maxLookups bounds the queue in a storm of Xids from different processes. Past it the last lookup in the queue is
// given up, and its event keeps the pid and the name that its line has.
const maxLookups = Batch

// lookup is the search of /proc for the process that an Xid names.
//
// The search starts as soon as the line has been read, since the error often ends the process. It can be slow, so it
// runs outside the Log's lock. The event is stored at once with a pointer to its lookup, and only a caller that asks
// for that very event waits for the result.
type lookup struct {
	loggedAt check.Uptime
	// harmless is set for an Xid that raises nothing. Any job can cause a storm of those.
	harmless bool
	// job is what the line says until done is closed, and the result of the search after that.
	job  check.Job
	done chan struct{}
}

// queueLookup returns nil if there is no process to look up. The caller holds the lock.
func (l *Log) queueLookup(e Event) *lookup {
	if e.Job.PID == 0 || l.DescribeJob == nil {
		return nil
	}
	queued := &lookup{loggedAt: e.At, harmless: e.Code == "", job: e.Job, done: make(chan struct{})}
	// An Xid that raises a finding goes before the harmless ones, so that a storm neither delays it nor pushes it out.
	place := len(l.lookups)
	for !queued.harmless && place > 0 && l.lookups[place-1].harmless {
		place--
	}
	l.lookups = slices.Insert(l.lookups, place, queued)
	if len(l.lookups) > maxLookups {
		close(l.lookups[maxLookups].done)
		l.lookups = l.lookups[:maxLookups]
	}
	if !l.lookingUp {
		l.lookingUp = true
		go l.runLookups()
	}
	return queued
}

// runLookups works off the queue, one lookup at a time, and returns when the queue is empty.
func (l *Log) runLookups() {
	for next := l.nextLookup(); next != nil; next = l.nextLookup() {
		next.job = l.DescribeJob(next.job, next.loggedAt)
		close(next.done)
	}
}

func (l *Log) nextLookup() *lookup {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lookups) == 0 {
		l.lookingUp = false
		return nil
	}
	next := l.lookups[0]
	l.lookups = l.lookups[1:]
	return next
}

// withJob waits for the event's lookup, and returns the event with the result. The caller must not hold the lock.
func (e Event) withJob() Event {
	if e.lookup != nil {
		<-e.lookup.done
		e.Job = e.lookup.job
		e.lookup = nil
	}
	return e
}
