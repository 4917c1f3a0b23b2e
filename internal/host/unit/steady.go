package unit

import (
	"context"
	"sync"
)

// maxReuses bounds the harm of a change that systemd neither dates nor manages to signal.
const maxReuses = 20

// Steady is a Manager for a check, which asks about the same running services for months. Reading a unit means
// decoding a hundred properties, so while one runs and no signal comes it asks only whether its state has changed.
type Steady struct {
	Manager

	mu sync.Mutex
	// running is replaced at each signal, so that a read which was under way then is not kept.
	running map[string]*reading
}

type reading struct {
	State
	reuses int
}

// NewSteady wraps a Manager.
func NewSteady(m Manager) *Steady { return &Steady{Manager: m, running: map[string]*reading{}} }

// Get is for one goroutine at a time. It always hears from systemd, so a bus that is away is still an error.
func (s *Steady) Get(ctx context.Context, name string) (State, error) {
	s.mu.Lock()
	running := s.running
	s.mu.Unlock()
	if last := running[name]; last != nil && last.reuses < maxReuses {
		last.reuses++
		if changed, err := s.Changed(ctx, name); err != nil {
			return State{}, err
		} else if changed == last.Changed {
			return last.State, nil
		}
	}
	delete(running, name)
	state, err := s.Manager.Get(ctx, name)
	if err == nil && state.Active == Active && !state.JobQueued {
		running[name] = &reading{State: state}
	}
	return state, err
}

// Watch forgets what was read before it passes a signal on.
func (s *Steady) Watch(ctx context.Context, names []string, changed func(name, run string)) {
	s.Manager.Watch(ctx, names, func(name, run string) {
		s.mu.Lock()
		s.running = map[string]*reading{}
		s.mu.Unlock()
		changed(name, run)
	})
}
