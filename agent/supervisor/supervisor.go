// Package supervisor keeps plugins running, polls them, and trusts nothing that they return.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/backoff"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/internal/wake"
)

const (
	// The backoff before a restart doubles from firstBackoff to lastBackoff, and starts over after a run of steadyRun.
	firstBackoff = 250 * time.Millisecond
	lastBackoff  = 30 * time.Second
	steadyRun    = time.Minute
	// StopTimeout is the time that all plugins together have to end.
	StopTimeout = 5 * time.Second
	// A plugin may ask for wakeBurst polls at once, and wakeRate a second after that.
	wakeBurst, wakeRate = 20, 10
)

// Spec says how to run one plugin.
type Spec struct {
	Name string
	// Timeout bounds the start and each poll.
	Timeout time.Duration
	// Identity differs whenever a new configuration needs a new process.
	Identity string
	// Launch starts the plugin. The context bounds only the start.
	Launch func(ctx context.Context, wake func()) (Plugin, error)
}

// Plugin is a running check.
type Plugin interface {
	check.Check
	// Gone yields the reason once the plugin can no longer be reached.
	Gone() <-chan error
	// Stop asks the plugin to end and waits until ctx does. Then it kills it, and does not wait.
	Stop(ctx context.Context)
}

// Listener receives the events of one plugin, in order. Only Woken is called from another goroutine.
type Listener interface {
	Up(conditions []check.Condition)
	Down(reason error)
	Woken()
	// PollDone delivers the answer to a poll.
	PollDone(req check.Request, report check.Report, err error)
}

// Runner supervises one plugin.
type Runner struct {
	spec     Spec
	clock    clock.Clock
	listener Listener
	polls    chan check.Request
	woken    wake.Signal
}

// NewRunner makes a Runner. It starts nothing until Run.
func NewRunner(spec Spec, c clock.Clock, listener Listener) *Runner {
	return &Runner{
		spec: spec, clock: c, listener: listener, polls: make(chan check.Request, 1), woken: wake.New(),
	}
}

// Poll asks for a poll and never blocks. PollDone answers it, unless the plugin goes Down first.
func (r *Runner) Poll(req check.Request) {
	select {
	case <-r.polls:
	default:
	}
	r.polls <- req
}

// Run returns at most StopTimeout after ctx ends. Runners that share a context share that deadline.
func (r *Runner) Run(ctx context.Context) {
	go r.relayWakes(ctx)
	waits := backoff.Doubling{First: firstBackoff, Max: lastBackoff}
	for {
		started := r.clock.Now()
		err := r.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		if r.clock.Now().Sub(started) >= steadyRun {
			waits.Reset()
		}
		r.listener.Down(errors.New(text.Line(err.Error())))
		if !clock.Sleep(ctx, r.clock, waits.Next()) {
			return
		}
	}
}

// relayWakes limits the rate of wakes, and never drops the last one.
func (r *Runner) relayWakes(ctx context.Context) {
	limit := rate.NewLimiter(wakeRate, wakeBurst)
	for limit.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case <-r.woken:
			r.listener.Woken()
		}
	}
}

func (r *Runner) runOnce(ctx context.Context) error {
	starting, cancel := context.WithTimeout(ctx, r.spec.Timeout)
	plugin, err := r.spec.Launch(starting, r.woken.Wake)
	cancel()
	if err != nil {
		return fmt.Errorf("the plugin did not start: %w", err)
	}
	defer func() {
		timeout := StopTimeout
		if ctx.Err() == nil {
			timeout = 0 // it is dead or hung
		}
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		plugin.Stop(stopping)
	}()
	conditions := slices.Clone(plugin.Conditions())
	if err := ValidateConditions(conditions); err != nil {
		return fmt.Errorf("the plugin describes itself wrongly: %w", err)
	}
	select {
	case <-r.polls: // it was meant for the process before, and Down has answered it
	default:
	}
	r.listener.Up(conditions)
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-plugin.Gone():
			return err
		case req := <-r.polls:
			if err := r.poll(ctx, plugin, conditions, req); err != nil {
				return err
			}
		}
	}
}

// poll returns an error only if the plugin must be restarted.
func (r *Runner) poll(ctx context.Context, plugin Plugin, conditions []check.Condition, req check.Request) error {
	ctx, cancel := context.WithTimeout(ctx, r.spec.Timeout)
	defer cancel()
	report, err := plugin.Observe(ctx, req)
	deadline, _ := ctx.Deadline()
	switch {
	case err != nil && (ctx.Err() != nil || !time.Now().Before(deadline)):
		return fmt.Errorf("the plugin did not answer within %s", r.spec.Timeout)
	case errors.Is(err, errGone):
		return err
	case err != nil:
		err = errors.New(text.Line(err.Error()))
	default:
		if report, err = cleanReport(report, conditions); err != nil {
			err = fmt.Errorf("its report was refused: %w", err)
		}
	}
	r.listener.PollDone(req, report, err)
	return nil
}

// InProcess launches a check in this process, for a node that exists only here.
func InProcess(newCheck func() check.Check) func(context.Context, func()) (Plugin, error) {
	return func(ctx context.Context, wake func()) (Plugin, error) {
		watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
		p := inProcess{newCheck(), cancel}
		if watcher, ok := p.Check.(check.Watcher); ok {
			go watcher.Watch(watching, wake)
		}
		return p, nil
	}
}

type inProcess struct {
	check.Check
	cancel context.CancelFunc
}

func (inProcess) Gone() <-chan error { return nil }

func (p inProcess) Stop(context.Context) { p.cancel() }
