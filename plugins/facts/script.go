package facts

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/wake"
)

const (
	// bootRetry is how soon a script that fails in boot grace runs again. What it checks may be on its way up.
	bootRetry = 30 * time.Second
	// reservedPoll is how often a script that is due or running looks for a reset or a pause.
	reservedPoll = time.Second
)

var (
	errReserved = errors.New("the GPUs are reserved")
	errLingers  = errors.New("its last run is stuck in the kernel, so it is not run again until that has ended")
)

// script runs one [scripts.NAME] table on its own schedule. A poll never waits for it.
type script struct {
	table     *site.Script
	collector *Collector
	runAgain  wake.Signal

	mu     sync.Mutex
	result ScriptResult
	// ranAt is when the run that gave the result began, or zero before the first run has ended.
	ranAt check.Uptime
}

func (p *poll) readScripts() map[string]Fact[ScriptResult] {
	results := map[string]Fact[ScriptResult]{}
	for _, s := range p.scripts {
		results[s.table.Name] = s.latest(lastAnyReset(p.req))
	}
	return results
}

// latest is pending until the first run has ended. A script that failed before the last reset is run again at once,
// since the reset may have cured what it found.
func (s *script) latest(lastReset check.Uptime) Fact[ScriptResult] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ranAt == 0 {
		return Fact[ScriptResult]{Err: ErrPending}
	}
	if s.ranAt < lastReset && !s.result.passed() {
		s.runAgain.Wake()
	}
	return Fact[ScriptResult]{Value: s.result, At: s.ranAt}
}

// keepRunning runs the script until ctx ends. Its interval counts from the end of a run, so runs never overlap.
func (s *script) keepRunning(ctx context.Context, onResult func()) {
	node := s.collector.Node
	var lingers func() bool
	for s.awaitReserved(ctx, false) {
		began := node.Clock.Now()
		var exit command.Exit
		var err error
		if lingers != nil && lingers() {
			err = errLingers
		} else {
			exit, err = s.run(ctx)
			lingers = exit.Lingers
		}
		if ctx.Err() != nil || errors.Is(err, errReserved) {
			continue
		}
		result := s.record(began, exit, err)
		next := s.table.Interval
		inBootGrace := time.Duration(began) < s.collector.Settings.BootGrace
		if inBootGrace && !result.passed() {
			next = min(next, bootRetry)
		}
		onResult()
		select {
		case <-ctx.Done():
		case <-s.runAgain:
		case <-node.Clock.After(next):
		}
	}
}

// run stops the script when a reset or a pause reserves the GPUs. A script that calls nvidia-smi would block the reset,
// or load the driver during the pause, and would then report their effects as a fault.
func (s *script) run(ctx context.Context) (exit command.Exit, err error) {
	node := s.collector.Node
	running, stop := context.WithCancel(ctx)
	var interrupted bool
	follow.All(func() {
		defer stop()
		exit, err = node.RunScript(running, s.table.Command, s.table.Timeout)
	}, func() {
		defer stop()
		interrupted = s.awaitReserved(running, true)
	})
	if _, reserved := node.GPUs.Reserved(); reserved || interrupted {
		err = errReserved
	}
	return exit, err
}

// awaitReserved waits until the GPUs are reserved, or until they are not. It returns false if ctx ends first.
func (s *script) awaitReserved(ctx context.Context, want bool) bool {
	node := s.collector.Node
	for ctx.Err() == nil {
		if _, reserved := node.GPUs.Reserved(); reserved == want {
			return true
		}
		clock.Sleep(ctx, node.Clock, reservedPoll)
	}
	return false
}

func (s *script) record(began check.Uptime, exit command.Exit, err error) ScriptResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result = s.result.then(s.table, exit, err)
	s.ranAt = began
	// A request to run again was made because of the previous result, which no longer stands.
	select {
	case <-s.runAgain:
	default:
	}
	return s.result
}
