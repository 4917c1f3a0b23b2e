package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/wake"
)

const (
	// retryAfter is the wait before a failed write is tried again.
	retryAfter = 5 * time.Second
	// writeTimeout is how long a Receipt waits for a disk.
	writeTimeout = 10 * time.Second
)

// Saver writes in the background, so that no disk can stall the agent. Of states that queue up, the latest is written.
type Saver struct {
	write func(State) error
	due   wake.Signal

	mu      sync.Mutex
	state   State
	pending *Receipt
}

// Receipt tells when a state, or a later one, has been written.
type Receipt struct {
	done chan struct{}
	err  error
}

// NewSaver makes a Saver. It writes nothing unless Run is running.
func NewSaver(write func(State) error) *Saver {
	return &Saver{write: write, due: wake.New()}
}

// Save never blocks. Nothing that the state refers to may change afterwards.
func (s *Saver) Save(state State) *Receipt {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	if s.pending == nil {
		s.pending = &Receipt{done: make(chan struct{})}
	}
	s.due.Wake()
	return s.pending
}

// Wait returns the result of the write.
func (r *Receipt) Wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-time.After(writeTimeout):
		return errors.New("the disk does not answer")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Run writes until ctx ends, and passes on the result of each write.
func (s *Saver) Run(ctx context.Context, result func(error)) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		case <-retry:
		}
		s.mu.Lock()
		state := s.state
		receipt := s.pending
		s.pending = nil
		s.mu.Unlock()
		if receipt == nil && retry == nil {
			continue
		}
		err := s.write(state)
		retry = nil
		if err != nil {
			retry = time.After(retryAfter)
		}
		if receipt != nil {
			receipt.err = err
			close(receipt.done)
		}
		result(err)
	}
}
