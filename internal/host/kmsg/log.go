// Package kmsg follows NVIDIA's messages in the kernel log.
package kmsg

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

// The bounds that keep memory flat under any burst.
const (
	maxEvents  = 128
	maxNumbers = 24
)

// Ring is one reader of the kernel's ring buffer, starting at its oldest record.
type Ring interface {
	// Drain passes on each record that has not been read, and never waits.
	Drain(each func(record []byte)) error
	// Follow calls readable whenever there may be more, until ctx ends.
	Follow(ctx context.Context, readable func())
}

// Log keeps the latest event of each sort that matters to one plugin.
type Log struct {
	ring  Ring
	clock clock.Clock
	// classify names what an event means, and returns "" for one that is only counted.
	classify func(Event) check.Code

	mu       sync.Mutex
	parser   parser
	drained  check.Uptime
	events   map[eventKey]Match
	counts   map[Kind]map[int]int
	resumed  bool
	resumeAt uint64
}

// Match is an event and what it means.
type Match struct {
	Event
	Code check.Code
}

type eventKey struct {
	code    check.Code
	address string
}

// NewLog makes a Log that reads nothing until it is asked to.
func NewLog(ring Ring, c clock.Clock, classify func(Event) check.Code) *Log {
	return &Log{ring: ring, clock: c, classify: classify, events: map[eventKey]Match{}, counts: map[Kind]map[int]int{}}
}

// Read catches up and returns the events, oldest first, with the cursor to save. The first call's cursor
// says what an earlier process has already delivered. Later calls return every event since, so a look that
// is lost loses nothing.
func (l *Log) Read(cursor uint64) ([]Match, uint64, error) {
	_, err := l.drain()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.resumed {
		l.resumed, l.resumeAt = true, cursor
	}
	var matches []Match
	for _, m := range l.events {
		if m.Seq >= l.resumeAt {
			matches, cursor = append(matches, m), max(cursor, m.Seq+1)
		}
	}
	slices.SortFunc(matches, func(a, b Match) int { return cmp.Compare(a.Seq, b.Seq) })
	return matches, cursor, err
}

// Counts returns how often each number was seen, harmless ones too.
func (l *Log) Counts(kind Kind) map[int]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.counts[kind])
}

// Watch reads records as they come, so that the ring does not overrun, and wakes for those that matter.
func (l *Log) Watch(ctx context.Context, wake func()) {
	l.ring.Follow(ctx, func() {
		if matched, _ := l.drain(); matched {
			wake()
		}
	})
}

func (l *Log) drain() (matched bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	began := l.clock.Now()
	err = l.ring.Drain(func(record []byte) {
		event, ok := l.parser.parse(record)
		if !ok {
			return
		}
		// The kernel's log clock drifts from ours, but a new record cannot be older than our last read.
		event.At = min(max(event.At, l.drained, 1), l.clock.Now())
		l.count(event)
		key := eventKey{l.classify(event), event.Address}
		if _, known := l.events[key]; key.code != "" && (known || len(l.events) < maxEvents) {
			l.events[key], matched = Match{event, key.code}, true
		}
	})
	if err == nil {
		l.drained = began
	}
	return matched, err
}

func (l *Log) count(e Event) {
	if l.counts[e.Kind] == nil {
		l.counts[e.Kind] = map[int]int{}
	}
	if counts := l.counts[e.Kind]; !e.Continues() && (counts[e.Number] > 0 || len(counts) < maxNumbers) {
		counts[e.Number]++
	}
}
