// Package agent is the main loop. One goroutine owns all state and does no I/O that can block. Other goroutines
// hand it functions through the inbox. After each one it advances health and recovery, and starts the work that they
// ask for.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/agent/supervisor"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// drainTimeout is the time that the outputs, and then the disk, have when the agent stops.
const drainTimeout = 2 * time.Second

// Options are the agent's parts.
type Options struct {
	Node    host.Node
	Config  *config.Config
	Plugins func(*config.Config) []supervisor.Spec
	Outputs []report.Output
	Log     *slog.Logger
	// State is what was saved, and Save how to save it again.
	State store.State
	Save  func(store.State) error
	// Reload reads the configuration again.
	Reload func() (*config.Config, error)
	// SaveEvidence and Prove serve a GPU reset; see strategy.Env.
	SaveEvidence, Prove func(context.Context, Snapshot) error
	// ProveGPU and SaveReport serve the reset of one GPU and the site's command. Without the first Prove stands in,
	// and without the second a ticket has no evidence.
	ProveGPU   func(context.Context, Snapshot, check.Device) error
	SaveReport func(context.Context, Snapshot) (path string, err error)
	// OnClear forgets, at `clear`, what is kept outside the agent.
	OnClear func(check.Code) error
	// Probe serves [probe] every, and may be nil. It returns recovery.ErrNotStarted if it had to give way.
	Probe func(context.Context, Snapshot) error
	// ConfigProblem, if set, says why Config is not what the files hold. It is shown until a reload works.
	ConfigProblem string
}

// Agent watches one node. Its exported methods are for any goroutine; all else belongs to the loop.
type Agent struct {
	Options
	inbox     chan func()
	stopped   chan struct{}
	published atomic.Pointer[Snapshot]
	reloading sync.Mutex

	health   *health.Engine
	recovery *recovery.Machine
	plugins  []*plugin
	running  sync.WaitGroup
	queues   []*report.Queue
	saver    *store.Saver

	schedule
	outbox
	repair
	idleProbe
}

// New resumes from the saved state.
func New(o Options) *Agent {
	a := &Agent{Options: o, inbox: make(chan func()), stopped: make(chan struct{}), saver: store.NewSaver(o.Save)}
	now := a.now()
	if a.State.Boot == "" {
		a.State.Health = health.FirstState(now.Up)
	}
	strategies := make([]recovery.Strategy, len(strategy.Stack))
	for i, s := range strategy.Stack {
		strategies[i] = s
	}
	a.health = health.New(a.State.Health)
	a.recovery = recovery.New(strategy.Migrate(a.State.Recovery, a.Config.FabricUnit), strategies)
	a.configureRecovery()
	boot := platform.BootID(o.Node.Files)
	if a.State.Boot != "" && a.State.Boot != boot {
		a.health.Rebooted()
		a.recovery.Rebooted(a.State.Uptime)
		a.State.Memory, a.State.Pauses = nil, pausesAfterReboot(a.State.Pauses, now)
		a.State.Silences, a.State.ProbedAt = silencesAfterReboot(a.State.Silences, now), 0
	}
	a.setSilences(a.State.Silences)
	a.State.Boot = boot
	if a.State.Paused {
		a.health.Pause()
	}
	a.problems = map[string]string{}
	a.published.Store(&Snapshot{changed: make(chan struct{})})
	return a
}

func (a *Agent) now() health.Moment {
	return health.Moment{Up: a.Node.Clock.Now(), Wall: a.Node.Clock.Wall()}
}

// Run returns after ctx ends, once the plugins have stopped and the state is saved, or their time is up.
func (a *Agent) Run(ctx context.Context) {
	if s := a.recovery.State(); s.Attempt == nil && !s.ResetHangs() {
		_ = a.Node.GPUs.Release(shared.ForReset)
	}
	// The outputs and the saver outlive ctx, to deliver the final status.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBackground()
	drained := a.startOutputs(background)
	a.configure(ctx, a.Config)
	a.setProblem(configProblem, text.Line(a.ConfigProblem))
	for _, p := range a.State.Pauses {
		a.watchPause(p)
	}
	for ctx.Err() == nil {
		next := a.step(ctx)
		select {
		case <-ctx.Done():
		case event := <-a.inbox:
			event()
		case <-a.Node.Clock.After(next.Sub(a.Node.Clock.Now())):
		}
	}
	close(a.stopped)
	a.stop(background, drained)
}

// step does all that is due, and returns when it must next run.
func (a *Agent) step(ctx context.Context) check.Uptime {
	if c := a.reloaded; c != nil {
		a.configure(ctx, c)
	}
	var in recovery.Input
	for settled := false; !settled; {
		now, disturbed := a.Node.Clock.Now(), a.recovery.Disturbed(a.unrelated())
		a.health.FreezeOnly(disturbed, now)
		a.applyPauses(now)
		a.expireSilences(now)
		a.emit(a.health.Advance(now)...)
		in = a.input(now)
		action := a.recovery.Next(in)
		changes, outcomes := a.recovery.Changes()
		a.emit(changes...)
		a.answer(outcomes)
		a.act(ctx, action)
		settled = len(changes) == 0 && (disturbed == nil) == (a.recovery.Disturbed(nil) == nil)
	}
	next := a.startPolls(in.Now)
	a.publish(in)
	next = min(next, a.scheduleProbe(ctx, in))
	for _, s := range a.State.Silences {
		next = min(next, s.Deadline)
	}
	if deadline, ok := a.recovery.Deadline(); ok {
		next = min(next, deadline)
	}
	for _, p := range a.State.Pauses {
		if p.Deadline > 0 {
			next = min(next, p.Deadline)
		}
	}
	return next
}

func (a *Agent) input(now check.Uptime) recovery.Input {
	in := recovery.Input{
		View:    a.health.View(),
		Now:     now,
		InGrace: a.health.InGrace(),
		Paused:  len(a.State.Pauses) > 0,
		Devices: a.health.Devices(),

		Wall:       a.Node.Clock.Wall().UTC().Truncate(time.Millisecond),
		Unrelated:  a.unrelated(),
		Vetoing:    a.State.Vetoing,
		PolledAt:   map[string]check.Uptime{},
		ReportedAt: map[string]check.Uptime{},
	}
	for _, p := range a.plugins {
		in.PolledAt[p.spec.Name] = max(p.polledAt, in.FreshAsOf[p.spec.Name])
		in.ReportedAt[p.spec.Name] = p.polledAt
		in.Vetoes, in.Units = append(in.Vetoes, p.latest.Vetoes...), append(in.Units, p.latest.Units...)
	}
	if a.wasInGrace != in.InGrace {
		a.wasInGrace = in.InGrace
		a.recovery.Reevaluate()
	}
	return in
}

// stop reports every check as unknown, because node_exporter keeps serving the last textfile.
func (a *Agent) stop(ctx context.Context, drained <-chan struct{}) {
	a.handOver(ctx)
	now := a.Node.Clock.Now()
	for _, p := range a.plugins {
		a.health.Fail(p.spec.Name, "the agent is stopped", now)
		p.latest.Metrics = nil
	}
	last := a.status(a.input(now))
	for _, q := range a.queues {
		q.Push(last, a.Config, nil)
		q.Close()
	}
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	saving, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	_ = a.save().Wait(saving) // a failure is already known, and there is no one left to tell
	a.running.Wait()
}

// errStopped is the answer to a command that the agent stopped before running.
var errStopped = errors.New("the agent is stopping")

// post hands an event to the loop, and returns false if the loop has ended.
func (a *Agent) post(event func()) bool {
	select {
	case a.inbox <- event:
		return true
	case <-a.stopped:
		return false
	}
}

// do runs a command on the loop, and returns once the status shows its effect.
func (a *Agent) do(command func() error) error {
	var err error
	// The loop takes the second event only after the step that follows the first.
	if !a.post(func() { err = command() }) || !a.post(func() {}) {
		return errStopped
	}
	return err
}

// Alive returns once the loop has handled an event.
func (a *Agent) Alive(ctx context.Context) error {
	select {
	case a.inbox <- func() {}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Snapshot is what the agent last published.
type Snapshot struct {
	Status  status.Status
	History []status.Transition
	Events  []status.Logged
	Config  *config.Config
	// Settled says that every poll that was asked for has been answered.
	Settled bool
	// Pausing says that a pause has been asked for, whether or not it has begun.
	Pausing bool
	changed chan struct{}
	input   recovery.Input
}

// Await returns the first snapshot that satisfies wanted. It bypasses the loop, so no reader can delay the loop.
func (a *Agent) Await(ctx context.Context, wanted func(Snapshot) bool) (Snapshot, error) {
	for {
		s := *a.published.Load()
		if s.Config != nil && wanted(s) {
			return s, nil
		}
		select {
		case <-s.changed:
		case <-a.stopped:
			return s, errStopped
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
}

// Latest returns what the agent knows now.
func (a *Agent) Latest(ctx context.Context) (Snapshot, error) {
	return a.Await(ctx, func(Snapshot) bool { return true })
}
