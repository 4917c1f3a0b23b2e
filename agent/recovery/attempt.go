package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// verifyEvery is the gap between polls while a repaired node comes up. NVML sends no event once it is up.
const verifyEvery = time.Second

const agentStopped = "the agent was stopped"

func (m *Machine) begin(c Candidate, plan []Step, now check.Uptime) {
	delete(m.refusals, c.budget())
	m.Reevaluate()
	if !c.Manual {
		m.recordAttempt(c, now)
	}
	m.state.open(c)
	m.state.Attempt = (&Attempt{Case: c, Steps: plan, Started: now}).clone()
	if m.state.Phase == status.Failed {
		m.state.Attempt.WasFailed = cmp.Or(m.state.Why, "an earlier repair failed")
	}
	m.pollFrom, m.verifyBy, m.resumed = 0, 0, false
	why := fmt.Sprintf("attempt %d of %d", len(m.counted(c, now)), m.limit(c))
	if c.Manual {
		why = "at an operator's request"
	}
	if c.Trigger.Code != "" {
		why = fmt.Sprintf("for %s, %s", c.Trigger.Code, why)
	}
	m.move(status.Recovering, fmt.Sprintf("%s on %s begins", c.Strategy, c.Target))
	m.changes = append(m.changes, status.Transition{
		Event: status.Action, Repair: c.repair(status.Started),
		Message: fmt.Sprintf("%s on %s started %s.", c.Strategy, c.Target, why),
	})
}

// advanceAttempt runs the next step, or verifies.
func (m *Machine) advanceAttempt(in Input) Action {
	a := m.state.Attempt
	step := a.current()
	switch {
	case step == nil:
	case step.Progress == Begun && !step.Resumable:
		m.Finished(errors.New(agentStopped), in.Now)
		return m.advanceAttempt(in)
	case m.resumed && step.Progress != Begun && step.If == "" && !step.Proof && !step.AwaitsBoot && !a.hasReset():
		// Its guards passed for another agent, who knows how long ago. A new attempt must pass them again.
		a.fail(agentStopped)
		return m.advanceAttempt(in)
	case in.Paused && m.state.Phase != status.Recovering && step.Effect != Passive:
		return Action{} // a pause waits for a repair, but not for one that has timed out
	}
	if step == nil || (step.Proof && step.Progress != Begun) {
		if action, over := m.verify(in); !over {
			return action
		}
		step = a.current()
		if step == nil {
			m.conclude(in.Now)
			return Action{}
		}
	}
	if step.Progress != Begun {
		step.Started = in.Now
	}
	if step.AwaitsBoot && a.Manual && m.request != nil {
		const message = "the node is about to reboot; afterwards `fabricwarden status` shows whether that cured it"
		m.answer(Outcome{Strategy: a.Strategy, Target: a.Target, Result: status.Started, Message: message})
	}
	task := Task{
		Strategy: a.Strategy, Step: *step, Devices: in.Devices, FabricUnit: a.FabricUnit,
		Device: a.Device, Cure: a.Cure, Resumed: step.Progress == Begun, Late: m.resumed, Since: a.Started,
	}
	task.Restoring = task.Resumed || step.If != "" || step.AwaitsBoot || a.hasReset()
	step.Progress, m.busy, m.pollFrom, m.verifyBy = Begun, true, 0, 0
	return Action{Run: &task}
}

func (a *Attempt) hasReset() bool {
	return slices.ContainsFunc(a.Steps, func(s Step) bool { return s.ResetsDevices && s.Progress == Done })
}

// Finished takes the result of the step that was last asked for.
func (m *Machine) Finished(err error, now check.Uptime) {
	if m.paying != nil {
		m.paid(err, now)
		return
	}
	a := m.state.Attempt
	step := a.current()
	m.busy = false
	if err == nil || (step.Proof && worked(err)) {
		step.Progress = Done
		m.state.Incident.settle(*step, a.Case)
		if step.Proof {
			a.Proved = step.howProved(err)
		}
		return
	}
	step.Progress, step.Error = Broke, err.Error()
	if errors.Is(err, ErrNotStarted) {
		step.Progress, a.Postponed = Skipped, step.Proof
	}
	if !step.Optional {
		a.fail(fmt.Sprintf("%s: %v", step.Text, err))
	}
	if errors.Is(err, ErrTimedOut) && !a.TimedOut {
		m.timeOut(now)
	}
}

// timeOut reports the failure at once, since the steps that restore the node may wait for ever. If a last resort is
// allowed, they become debts, so that it can begin.
func (m *Machine) timeOut(now check.Uptime) {
	a := m.state.Attempt
	a.TimedOut = true
	a.Hung = !a.Manual && slices.ContainsFunc(m.stack, func(s Strategy) bool {
		d := Describe(s)
		return m.allowed(d) && (d.Reboots || d.HandsOver)
	})
	m.report(status.TimedOut, a.Failure, now)
	if a.Hung {
		m.conclude(now)
		m.move(status.Degraded, a.Failure)
	} else {
		m.move(status.Failed, a.Failure)
	}
}

// verify reports whether verification is over, and sets the attempt's Failure if the repair did not work.
// A failed attempt waits for a fresh poll too, so that no finding is cleared by a poll from the middle of the repair.
func (m *Machine) verify(in Input) (Action, bool) {
	a := m.state.Attempt
	if a.TimedOut || a.HandsOver {
		return Action{}, true
	}
	if a.Reboots && in.InGrace {
		m.verifyBy = 0 // the time that the node has to come up is not taken from the time to verify
	}
	m.verifyBy = cmp.Or(m.verifyBy, in.Now.Add(m.settings.VerifyTimeout))
	action, fresh := m.freshPoll(in, a.affects(in))
	obstacle := "the checks have not answered again"
	if fresh {
		obstacle = a.obstacle(in)
	}
	switch again := m.pollFrom.Add(verifyEvery); {
	case fresh && (obstacle == "" || a.Failure != ""):
		return Action{}, true
	case in.Now >= m.verifyBy && !action.Look:
		a.fail(fmt.Sprintf("not verified within %s: %s", m.settings.VerifyTimeout, obstacle))
		return Action{}, true
	case fresh && in.Now >= again:
		m.pollFrom, action = in.Now, Action{Look: true}
	case fresh:
		m.wakeBy(again)
	}
	m.wakeBy(m.verifyBy)
	return action, false
}

// obstacle is what keeps a fresh poll from confirming the repair.
func (a *Attempt) obstacle(in Input) string {
	affects := a.affects(in)
	for _, f := range in.Seen {
		// No repair causes or cures a part that is worn out. Its own finding keeps the node out of service.
		counts := f.Severity == check.Fatal && f.Remedy != check.Replace
		if f.Key == a.Trigger || (counts && affects(f.Check) && a.disturbs(f.Key, in)) {
			return fmt.Sprintf("%s is seen on %s", f.Code, f.Entity)
		}
	}
	return a.unverifiable(in)
}

// unverifiable names a check that cannot see what the repair has touched, or returns "".
func (c Candidate) unverifiable(in Input) string {
	affects := c.affects(in)
	for _, shown := range in.Checks {
		if c.oneGPU() && affects(shown.Name) && slices.Contains(shown.Unread, c.Target) {
			return fmt.Sprintf("the %s check cannot see %s: %s", shown.Name, c.Target, shown.Reason)
		}
	}
	return unavailable(in, affects)
}

// conclude ends the attempt, and leaves what it owes to the incident. After a success the state stays recovering
// until Next sees what findings remain.
func (m *Machine) conclude(now check.Uptime) {
	a := m.state.Attempt
	m.state.Incident.takeOver(a)
	m.state.Incident.noteResult(a)
	m.scheduleDebts(now)
	m.recordResult(a, now)
	if failure := cmp.Or(a.Failure, a.unrestored()); failure == "" {
		m.report(status.Succeeded, "", now)
	} else if !a.TimedOut {
		m.report(status.Failure, failure, now)
	}
	m.state.Attempt, m.verifyBy = nil, 0
	m.moveAfter(a, now)
	m.pollFrom, m.verified = 0, m.state.Phase == status.Recovering && !a.Hung
}

func (m *Machine) moveAfter(a *Attempt, now check.Uptime) {
	// The settings are zero for a Machine that is told of a reboot before it is configured.
	spent := m.settings.MaxAttempts > 0 && m.exhausted(a.Case, now) && !a.CanEscalate && !a.Manual
	switch {
	case a.TimedOut:
	case a.HandsOver && a.touched():
		m.move(status.Failed, m.state.Incident.handOverResult())
	case a.WasFailed != "" && !m.endsFailure(a):
		m.move(status.Failed, a.WasFailed)
	case a.Failure == "":
	case a.Postponed:
		m.move(status.Degraded, "the proof is still owed")
	case a.Severity == check.Fatal && spent:
		m.move(status.Failed, fmt.Sprintf("%s has used its %d attempts, and the last one failed: %s",
			a.Strategy, m.limit(a.Case), a.Failure))
	default:
		m.move(status.Degraded, "the attempt failed")
	}
}

// endsFailure reports whether an operator's repair has dealt with all that the failed state stands for.
func (m *Machine) endsFailure(a *Attempt) bool {
	elsewhere := func(k status.Key) bool { return a.oneGPU() && !k.Entity.Within(a.Target) }
	return a.Failure == "" && a.Grave() && m.state.handOver() != Done &&
		!slices.ContainsFunc(m.state.Incident.Findings, elsewhere)
}

func (m *Machine) report(outcome status.Outcome, failure string, now check.Uptime) {
	a := m.state.Attempt
	took := (a.BeforeBoot + max(0, now.Sub(a.Started))).Round(100 * time.Millisecond)
	message := fmt.Sprintf("%s on %s succeeded after %s, verified by a fresh poll", a.Strategy, a.Target, took)
	if a.HandsOver {
		message = string(a.Strategy) + " has run, and the node is handed over"
	}
	if outcome != status.Succeeded {
		message = fmt.Sprintf("%s on %s failed after %s: %s", a.Strategy, a.Target, took, failure)
	}
	if a.Proved != "" {
		message += "; proved " + a.Proved
	}
	repair := a.repair(outcome)
	repair.Seconds = took.Seconds()
	m.changes = append(m.changes, status.Transition{Event: status.Action, Repair: repair, Message: message + "."})
	if a.Manual && m.request != nil {
		m.answer(Outcome{Strategy: a.Strategy, Target: a.Target, Result: outcome, Message: message})
	}
}
