package kubernetes

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/ready"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/backoff"
)

const (
	// A node syncs at each change. Otherwise it does so after settledEvery, or after busyEvery while anything waits.
	settledEvery, busyEvery = 10 * time.Minute, 20 * time.Second
	// unknownLimit is how long a node may be unknown before it counts as unfit.
	unknownLimit = 15 * time.Minute
	// maxRaised is how many findings wait for their events while the server is away.
	maxRaised = 64
)

type output struct {
	sync Syncer
	note func(status.Scheduler)

	// tried is the last request, failure its error, and next when it is due again.
	tried   Request
	failure error
	next    time.Time
	retries backoff.Doubling
	// synced are the settings of the last sync that worked.
	synced config.Kubernetes
	// raised are the findings since then, and repaired says that a repair has been seen.
	raised       []status.Finding
	repaired     bool
	unknownSince time.Time
	noted        status.Scheduler
}

// Output does nothing unless [kubernetes] is enabled. Note gets what the status should say.
func Output(sync Syncer, note func(status.Scheduler)) report.Output {
	o := newOutput(sync, note, status.Scheduler{Name: "kubernetes"})
	return report.Output{Name: "to Kubernetes", Transitions: true, Send: o.update}
}

func newOutput(sync Syncer, note func(status.Scheduler), noted status.Scheduler) *output {
	return &output{sync: sync, note: note, noted: noted, retries: backoff.Doubling{First: time.Second, Max: busyEvery}}
}

// update always goes by the latest status, so neither a restart nor an outage leaves an old state behind.
func (o *output) update(ctx context.Context, u report.Update) error {
	if !u.Config.Kubernetes.Enabled {
		o.turnOff(ctx, u.Status)
		return nil
	}
	if t := u.Transition; t != nil && t.Event == status.FindingRaised {
		o.noteRaised(*t.Finding)
	}
	req := Request{u.Config.Kubernetes, o.want(u.Status)}
	o.repaired = o.repaired || req.Want.Repairing
	// After a failure even new findings wait, or each new status would be another try.
	eventsAreDue := o.raised != nil && o.failure == nil
	syncIsDue := !reflect.DeepEqual(req, o.tried) || !time.Now().Before(o.next)
	if !eventsAreDue && !syncIsDue {
		return o.failure
	}
	if req.Settings != o.synced || u.Dropped > 0 {
		o.noteRaised(u.Status.Findings...)
	}
	whole := req
	whole.Want.Raised = o.raised
	whole.Want.Repaired = o.repaired
	result, err := o.sync(ctx, whole)
	o.tried = req
	o.failure = err
	if err == nil || result.Note != "" {
		o.say(result)
	}
	if err != nil {
		o.next = time.Now().Add(o.retries.Next())
		return err
	}
	o.synced = req.Settings
	o.raised = nil
	if req.Want.Fit {
		o.repaired = false
	}
	o.retries.Reset()
	o.next = time.Now().Add(busyEvery)
	if result.Settled {
		o.next = time.Now().Add(settledEvery)
	}
	return nil
}

// turnOff makes one last sync, so that no old condition passes for the present one.
func (o *output) turnOff(ctx context.Context, s status.Status) {
	if !o.tried.Settings.Enabled {
		return
	}
	last := Request{o.tried.Settings, Want{Fit: o.want(s).Fit}}
	last.Want.Condition = Condition{
		Type: ConditionType, Status: "Unknown", Reason: "Disabled", Message: "[kubernetes] is not enabled on the node",
	}
	var left Result
	if _, err := o.sync(ctx, last); err != nil || !last.Want.Fit {
		left.Note = "turned off; any cordon of fabricwarden's stays until you run `kubectl uncordon`"
	}
	o.say(left)
	*o = *newOutput(o.sync, o.note, o.noted)
}

func (o *output) say(r Result) {
	if s := (status.Scheduler{Name: o.noted.Name, Note: r.Note, LimitReached: r.LimitReached}); s != o.noted {
		o.noted = s
		o.note(s)
	}
}

func (o *output) noteRaised(findings ...status.Finding) {
	for _, f := range findings {
		same := func(other status.Finding) bool { return other.Key == f.Key && other.Since.Equal(f.Since) }
		o.raised = append(slices.DeleteFunc(o.raised, same), f)
	}
	o.raised = o.raised[max(0, len(o.raised)-maxRaised):]
}

func (o *output) want(s status.Status) Want {
	if s.Verdict != status.Unknown || s.Paused {
		o.unknownSince = time.Time{}
	} else if o.unknownSince.IsZero() {
		o.unknownSince = time.Now()
	}
	// These details are left out of the headline, or each sync and each step of a repair would call for another sync.
	s.Problems = nil
	s.Schedulers = nil
	s.Recovery.Detail = string(s.Recovery.Rung)
	repairing := s.Recovery.State == status.Recovering
	drains := slices.ContainsFunc(s.Findings, ready.DrainsThoughAWarning)
	w := Want{Condition: conditionOf(s), Fit: ready.ForJobs(s) && !repairing && !drains, Repairing: repairing}
	longUnknown := !o.unknownSince.IsZero() && time.Since(o.unknownSince) >= unknownLimit
	repairStopsJobs := repairing && !ready.ForJobs(s)
	if s.Verdict == status.Unhealthy || repairStopsJobs || longUnknown || drains {
		w.Unfit = s.Headline()
	}
	for _, f := range s.Findings {
		if f.Severity != check.Fatal || s.Paused {
			continue
		}
		w.Fatal = true
		for _, job := range f.Jobs {
			if job.Pod != "" {
				w.Holders = append(w.Holders, job.Pod)
			}
		}
	}
	return w
}

func conditionOf(s status.Status) Condition {
	c := Condition{Type: ConditionType, Status: "Unknown", Message: s.Headline()}
	reason := string(s.Verdict)
	if ready.ForJobs(s) {
		c.Status = "False"
	} else if s.Verdict == status.Unhealthy {
		c.Status = "True"
	}
	if s.Verdict == status.Unhealthy && len(s.Findings) > 0 && s.Findings[0].Severity == check.Fatal {
		reason = string(s.Findings[0].Code)
	}
	// A reason is in CamelCase.
	for word := range strings.FieldsFuncSeq(strings.ToLower(reason), func(r rune) bool { return r == '_' }) {
		c.Reason += strings.ToUpper(word[:1]) + word[1:]
	}
	return c
}
