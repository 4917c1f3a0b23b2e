package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// HistoryLength is how many transitions are kept.
const HistoryLength = 200

// outbox is what has yet to reach the outputs and the disk.
type outbox struct {
	unsent []status.Transition
	// overdue asks for a report even though polls are under way, so that the textfile never goes stale.
	overdue bool
	pushed  status.Status
	saved   store.State
	// delivered holds the latest Seq that each output has taken, for those that get every transition at least once.
	// The output sets it, possibly after the loop has ended.
	delivered map[*report.Queue]*atomic.Uint64
	// problems holds the agent's own troubles, by what they concern.
	problems   map[string]string
	host       string
	schedulers []status.Scheduler
	// ignored and notCovered follow from the configuration.
	ignored, notCovered []string
}

// startOutputs returns a channel that is closed once every output has returned.
func (a *Agent) startOutputs(ctx context.Context) <-chan struct{} {
	a.delivered = map[*report.Queue]*atomic.Uint64{}
	go a.saver.Run(ctx, a.troubleWith("cannot save the state"))
	var outputs sync.WaitGroup
	for _, output := range append(slices.Clip(a.Outputs), pauseReservation(a.Node)) {
		q, trouble := report.NewQueue(output), a.troubleWith("cannot write "+output.Name)
		a.queues = append(a.queues, q)
		delivered := a.trackDelivery(q)
		outputs.Go(func() {
			q.Run(ctx, func(u report.Update, err error) {
				trouble(err)
				if err == nil && delivered != nil && u.Transition != nil {
					delivered.Store(u.Transition.Seq)
					a.post(func() {})
				}
			})
		})
	}
	drained := make(chan struct{})
	go func() {
		outputs.Wait()
		close(drained)
	}()
	return drained
}

// troubleWith returns a function that one goroutine calls with each result, to set or clear its problem in the loop.
func (a *Agent) troubleWith(what string) func(error) {
	var last string
	return func(err error) {
		var problem string
		if err != nil {
			problem = text.Line(fmt.Sprintf("%s: %v", what, err))
		}
		if problem != last {
			last = problem
			a.post(func() { a.setProblem(what, problem) })
		}
	}
}

func (a *Agent) setProblem(what, problem string) {
	if problem == "" {
		delete(a.problems, what)
		return
	}
	a.problems[what] = problem
	a.Log.Warn(problem)
}

// emit numbers and records transitions.
func (a *Agent) emit(transitions ...status.Transition) {
	s := &a.State
	for _, t := range transitions {
		s.Seq++
		t = t.Stamp(s.Installation, s.Seq, a.Node.Clock.Wall().UTC().Truncate(time.Millisecond))
		t.Message = text.Line(t.Message)
		s.History = append(slices.Clip(s.History[max(0, len(s.History)+1-HistoryLength):]), t)
		s.Totals, a.unsent = s.Totals.With(t), append(a.unsent, t)
	}
}

func (a *Agent) publish(in recovery.Input) {
	s := a.status(in)
	a.noteVerdict(s, in)
	s.Seq, s.Totals = a.State.Seq, a.State.Totals
	settled, previous := a.settled(), a.published.Load()
	// The results of one round of polls are reported together, unless something has changed.
	if len(a.unsent) > 0 || a.overdue || s.Headline() != a.pushed.Headline() || (settled && !sameReport(s, a.pushed)) {
		for _, q := range a.queues {
			if a.delivered[q] != nil && previous.Config == nil {
				q.Push(s, a.Config, a.undelivered(q))
			} else {
				q.Push(s, a.Config, a.unsent)
			}
		}
		a.unsent, a.overdue, a.pushed = nil, false, s
	}
	if !reflect.DeepEqual(a.toSave(), a.saved) {
		a.save()
	}
	a.published.Store(&Snapshot{
		Status: s, History: a.State.History, Config: a.Config, Pausing: in.Paused, changed: make(chan struct{}),
		Events: a.State.Events, input: in,
		Settled: settled && (a.State.Paused || a.nextPoll.Sub(a.lastPoll) >= a.Config.Interval),
	})
	close(previous.changed)
}

func sameReport(a, b status.Status) bool {
	a.Observed = b.Observed
	return reflect.DeepEqual(a, b)
}

// trackDelivery returns nil for an output that need not get every transition. One that is new starts from now.
func (a *Agent) trackDelivery(q *report.Queue) *atomic.Uint64 {
	seq, known := a.State.Delivered[q.Name]
	switch {
	case q.Record:
		seq = a.State.Journaled
	case !q.AtLeastOnce:
		return nil
	case !known:
		seq = a.State.Seq
	}
	a.delivered[q] = &atomic.Uint64{}
	a.delivered[q].Store(seq)
	return a.delivered[q]
}

// undelivered returns the transitions that an earlier agent saved but did not get to deliver, and any since.
func (a *Agent) undelivered(q *report.Queue) []status.Transition {
	seq := a.delivered[q].Load()
	left := slices.DeleteFunc(slices.Clone(a.State.History), func(t status.Transition) bool { return t.Seq <= seq })
	if len(left) > 0 && left[0].Seq > seq+1 {
		a.Log.Warn("Some transitions are too old to be delivered.", "to", q.Name, "missed", left[0].Seq-seq-1)
	}
	return left
}

// noteVerdict emits a transition when the verdict changes. It skips the unknown verdict before the first polls
// finish, and a first verdict that is healthy.
func (a *Agent) noteVerdict(s status.Status, in recovery.Input) {
	from := a.State.Verdict
	if s.Verdict == from || (s.Verdict == status.Unknown && in.Starting) {
		return
	}
	a.State.Verdict = s.Verdict
	if from == "" && !s.Verdict.WorseThan(status.Healthy) {
		return
	}
	message := fmt.Sprintf("The node is %s.", s.Verdict)
	hasReason := func(c status.Check) bool { return c.Reason != "" }
	if i := slices.IndexFunc(s.Checks, hasReason); i >= 0 && s.Verdict == status.Unknown {
		message = fmt.Sprintf("The node is unknown: %s: %s.", s.Checks[i].Name, s.Checks[i].Reason)
	}
	a.emit(status.Transition{
		Event:   status.VerdictChanged,
		From:    string(cmp.Or(from, status.Unknown)),
		To:      string(s.Verdict),
		Message: message,
	})
}

func (a *Agent) status(in recovery.Input) status.Status {
	s := status.Status{
		Verdict: in.Verdict, Observed: a.Node.Clock.Wall().UTC().Truncate(time.Millisecond),
		Paused: a.State.Paused, InGrace: in.InGrace,
		Recovery: a.recovery.Status(in), Checks: in.Checks, Findings: in.Findings, Pending: in.Pending,
		Problems: slices.Sorted(maps.Values(a.problems)), Node: map[string]string{}, Devices: in.Devices,
		Seq: a.State.Seq, Totals: a.State.Totals, Host: a.host,
		ReloadFailed: a.problems[reloadProblem] != "" || a.problems[configProblem] != "",
		Silenced:     a.silenced(in.Silenced), Ignored: a.ignored, NotCovered: a.notCovered,
	}
	s.Schedulers, s.Recurring = a.schedulers, a.health.Recurring(s.Observed)
	a.addOwnFindings(&s, in)
	s.Findings = a.recovery.Advise(s.Findings, in)
	attempt := a.recovery.State().Attempt
	onFabric := s.Recovery.Target == check.Node || (attempt != nil && attempt.TouchesFabric())
	switch {
	case s.Recovery.State == status.Failed:
		s.Verdict = status.Unhealthy
	case s.Recovery.State == status.Recovering && onFabric && s.Verdict.Usable():
		s.Verdict = status.Pending // no job may start on GPUs that are about to be reset
	}
	if n := len(a.State.Pauses); a.State.Paused && n > 0 {
		s.Pause = new(a.State.Pauses[n-1].Pause)
	}
	for i, p := range slices.Backward(a.plugins) {
		c := &s.Checks[i]
		c.LastSuccess, c.Duration, c.Restarts, c.Metrics = p.lastSuccess, p.took, p.restarts, p.latest.Metrics
		if c.Verdict != status.Unknown {
			c.Summary = p.latest.Summary
		}
		maps.Copy(s.Node, p.latest.Info)
	}
	return s
}

// addOwnFindings lists each after the checks' findings of its severity, which are nearer to the cause.
func (a *Agent) addOwnFindings(s *status.Status, in recovery.Input) {
	own := a.recovery.Findings(in)
	if len(own) == 0 {
		return
	}
	s.Findings = slices.Concat(s.Findings, own)
	slices.SortStableFunc(s.Findings, func(a, b status.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	if own[0].Severity == check.Fatal {
		s.Verdict = status.Unhealthy
	} else if status.Warning.WorseThan(s.Verdict) {
		s.Verdict = status.Warning
	}
}

// toSave leaves out the uptime, which would make every state a new one.
func (a *Agent) toSave() store.State {
	s := a.State
	s.Health, s.Recovery, s.Delivered, s.Uptime = a.health.State(), a.recovery.State(), map[string]uint64{}, 0
	for q, delivered := range a.delivered {
		if q.Record {
			s.Journaled = delivered.Load()
		} else {
			s.Delivered[q.Name] = delivered.Load()
		}
	}
	return s
}

func (a *Agent) save() *store.Receipt {
	a.saved = a.toSave()
	s := a.saved
	s.Uptime = a.Node.Clock.Now()
	return a.saver.Save(s)
}
