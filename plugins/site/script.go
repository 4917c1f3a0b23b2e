package site

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

const (
	// firstRunWait is how long the node's verdict waits for a script that has not run in this boot. It is
	// just under the default interval, since only a poll ends the wait.
	firstRunWait = 25 * time.Second
	// bootRetry is how soon a script that fails in boot grace runs again. What it checks may be on its way up.
	bootRetry = 30 * time.Second
	// reservedPoll is how often a script that is due or running looks for a reset or a pause.
	reservedPoll = time.Second
)

var (
	errReserved = errors.New("the GPUs are reserved")
	errLingers  = errors.New("its last run is stuck in the kernel, so it is not run again until that has ended")
)

// script runs one [scripts.NAME] table.
type script struct {
	*site.Script
	env *board.Env
	// id changes with the command, and with the meaning of its exit codes.
	id       uint32
	runAgain chan struct{}
	// firstAsked is when a poll first found it without a result.
	firstAsked check.Uptime

	mu     sync.Mutex
	result result
	// ranAt is when the run that gave the result began, or zero.
	ranAt check.Uptime
}

func newScript(env *board.Env, table *site.Script) *script {
	meaning := append([]string{string(table.ExitCodes), string(table.Severity)}, table.Command...)
	return &script{Script: table, env: env, id: fingerprint(meaning...), runAgain: make(chan struct{}, 1)}
}

// keepRunning runs the script until ctx ends. Its interval counts from the end of a run, so runs never overlap.
func (s *script) keepRunning(ctx context.Context, wake func()) {
	var lingers func() bool
	for s.awaitReserved(ctx, false) {
		began := s.env.Clock.Now()
		exit, err := command.Exit{Lingers: lingers}, errLingers
		if lingers == nil || !lingers() {
			exit, err = s.run(ctx)
		}
		lingers = exit.Lingers
		if ctx.Err() != nil || errors.Is(err, errReserved) {
			continue
		}
		next := s.Interval
		if !s.record(began, exit, err).passed() && time.Duration(began) < s.env.BootGrace {
			next = min(next, bootRetry)
		}
		wake()
		select {
		case <-ctx.Done():
		case <-s.runAgain:
		case <-s.env.Clock.After(next):
		}
	}
}

// run gives way to a reset and to a pause. A script that calls nvidia-smi would block the one or load the driver
// during the other, and would then report what they did.
func (s *script) run(ctx context.Context) (exit command.Exit, err error) {
	running, stop := context.WithCancel(ctx)
	var interrupted bool
	follow.All(func() {
		defer stop()
		exit, err = s.env.RunScript(running, s.Command, s.Timeout)
	}, func() {
		defer stop()
		interrupted = s.awaitReserved(running, true)
	})
	if _, reserved := s.env.Node.GPUs.Reserved(); reserved || interrupted {
		err = errReserved
	}
	return exit, err
}

// awaitReserved waits until the GPUs are reserved, or until they are not. It returns false if ctx ends first.
func (s *script) awaitReserved(ctx context.Context, want bool) bool {
	for ctx.Err() == nil {
		if _, reserved := s.env.Node.GPUs.Reserved(); reserved == want {
			return true
		}
		clock.Sleep(ctx, s.env.Clock, reservedPoll)
	}
	return false
}

func (s *script) record(began check.Uptime, exit command.Exit, err error) result {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result, s.ranAt = s.result.then(s.Script, exit, err), began
	select {
	case <-s.runAgain: // it was asked for because of the result before
	default:
	}
	return s.result
}

// latest returns the result, and has a script that failed before a reset run again, since that may have cured it.
func (s *script) latest(req check.Request) (_ result, ran bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lastReset := slices.Max(append(slices.Collect(maps.Values(req.GPUResets)), req.LastReset))
	if s.ranAt > 0 && s.ranAt < lastReset && !s.result.passed() {
		select {
		case s.runAgain <- struct{}{}:
		default:
		}
	}
	return s.result, s.ranAt > 0
}

// observe adds the script's findings to a report, and returns what is to be saved.
func (s *script) observe(req check.Request, saved savedResult, report *check.Report) savedResult {
	r, ran := s.latest(req)
	switch before := saved.restore(); {
	case ran:
		r.verdict = cmp.Or(r.verdict, before.verdict)
		saved = r.save(s.id)
	case saved.Table == s.id:
		r = before
	default:
		// A fault stands until a run passes, even if the table has changed since.
		r.verdict = before.verdict
		s.observeFirstRun(req.Now, report)
	}
	if v := r.verdict; v != nil && v.severity != "" {
		o := s.observation(scriptFails, v.message)
		o.Severity, o.Evidence, o.NextStep = v.severity, v.evidence, text.Line(s.NextStep)
		report.Observations = append(report.Observations, o)
	}
	if r.broken != "" {
		o := s.observation(scriptBroken, "the script "+s.Name+" gives no answer: "+r.broken)
		o.Evidence = []string{text.Line("its program is " + s.Command[0])}
		report.Observations = append(report.Observations, o)
	}
	return saved
}

// observeFirstRun holds back the node's verdict for a while. After that the script is only listed as pending.
func (s *script) observeFirstRun(now check.Uptime, report *check.Report) {
	s.firstAsked = cmp.Or(s.firstAsked, now)
	unfinished := "the script " + s.Name + " has not finished its first run"
	if now.Sub(s.firstAsked) < firstRunWait {
		report.Gaps = append(report.Gaps, check.Gap{
			Source: source.Script, Entities: []check.Entity{check.Entity(s.Name)}, Reason: unfinished, Waiting: true,
		})
		return
	}
	o := s.observation(scriptBroken, unfinished)
	o.Rule = check.HoldFor(check.Exactly(s.Timeout))
	report.Observations = append(report.Observations, o)
}

func (s *script) observation(c check.Condition, message string) check.Observation {
	return check.Observation{
		Code: c.Code, Entity: check.Entity(s.Name), Kind: check.EntityDevice, Message: text.Line(message),
	}
}
