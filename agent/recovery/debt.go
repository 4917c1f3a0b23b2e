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

const (
	// maxRetryWait caps the backoff of a debt, and of an attempt that was called off.
	maxRetryWait = 5 * time.Minute
	// maxPostponement caps it for a step that is only waiting, which costs nothing to try.
	maxPostponement = 30 * time.Second
)

func (d Debt) task(devices []check.Device) Task {
	return Task{
		Strategy: d.Repair.Strategy, Step: d.Step, Devices: devices, FabricUnit: d.Repair.FabricUnit,
		Device: d.Repair.Device, Since: d.Since, Restoring: true, Resumed: true, Late: true, Owed: true,
	}
}

// payDebts starts on the first debt that is due, and reports whether there was one. Debts finish a repair that was
// allowed, so they need no leave of their own, and go on in the failed state.
func (m *Machine) payDebts(in Input) (Action, bool) {
	if m.started != "" && !in.Paused {
		if action, fresh := awaitPoll(&m.startedPollFrom, in, nil); !fresh {
			return action, true
		}
	}
	m.started, m.startedPollFrom = "", 0
	if in.Paused || in.InGrace {
		m.proofPollFrom, m.blindSince = 0, 0
		return Action{}, false
	}
	m.countBlindness(in)
	blocked, hangs := false, m.state.ResetHangs()
	for _, d := range m.state.debts() {
		switch {
		case hangs && !d.Hung:
			continue
		case blocked && !d.Step.Optional:
		case d.RetryAt > in.Now:
			m.wakeBy(d.RetryAt)
		case !d.Step.Proof:
			return m.pay(d, in), true
		case d.obstacle(in) == "":
			if action, fresh := awaitPoll(&m.proofPollFrom, in, d.Repair.affects(in)); !fresh {
				return action, true
			}
			return m.pay(d, in), true
		}
		blocked = blocked || !d.Step.Optional
	}
	m.proofPollFrom = 0
	return Action{}, false
}

// countBlindness fails a proof each time that the checks have been unable to see for as long as an attempt would have
// waited. No finding says what is wrong then, so nothing else would ever climb.
func (m *Machine) countBlindness(in Input) {
	debts := m.state.debts()
	i := slices.IndexFunc(debts, func(d Debt) bool { return d.awaitsCheck(in) })
	if i < 0 || slices.ContainsFunc(debts, blocksProof) || debts[i].Failures >= m.settings.MaxAttempts {
		m.blindSince = 0
		return
	}
	m.blindSince = cmp.Or(m.blindSince, in.Now)
	if in.Now.Sub(m.blindSince) >= m.settings.VerifyTimeout {
		debts[i].Failures++
		m.blindSince = in.Now
	}
	m.wakeBy(m.blindSince.Add(m.settings.VerifyTimeout))
}

// awaitsCheck reports whether the debt is a proof that waits for nothing but a check.
func (d Debt) awaitsCheck(in Input) bool {
	c := d.Repair
	c.Trigger = status.Key{}
	why := c.unverifiable(in)
	return d.Step.Proof && why != "" && why == d.obstacle(in)
}

// obstacle is why the proof would not count if it ran now.
func (d Debt) obstacle(in Input) string {
	if d.Step.Progress == Broke {
		// A proof that failed has raised findings of its own, which only another can clear.
		return needsReboot(in)
	}
	c := d.Repair
	c.Trigger = status.Key{} // a warning that is still there does not make the node unfit
	return (&Attempt{Case: c}).obstacle(in)
}

func (m *Machine) pay(d Debt, in Input) Action {
	m.busy, m.paying, m.proofPollFrom = true, &d, 0
	m.uncured = indexOf(in.Seen, d.Repair.Trigger) >= 0
	return Action{Run: new(d.task(in.Devices))}
}

// paid takes the result of a debt's step.
func (m *Machine) paid(err error, now check.Uptime) {
	step, incident := m.paying.Step, m.state.Incident
	m.busy, m.paying = false, nil
	if step.Restores.Kind() == check.EntityUnit && !errors.Is(err, ErrNotStarted) {
		m.started = step.Restores
	}
	i := slices.IndexFunc(m.state.debts(), func(d Debt) bool { return d.is(step) })
	if i < 0 {
		return // an operator cleared it meanwhile
	}
	d := &incident.Debts[i]
	message := fmt.Sprintf("%s on %s has done what it owed: %s.", d.Repair.Strategy, d.Repair.Target, step.Text)
	switch {
	case step.Proof && worked(err):
		message = fmt.Sprintf("%s on %s is proved, %s.", d.Repair.Strategy, d.Repair.Target, step.howProved(err))
		if !m.uncured {
			m.recordSuccess(d.Repair)
		}
	case err == nil:
	case d.Waived:
		message = fmt.Sprintf("This was cleared, and is not tried again: %s: %v.", step.Text, err)
	default:
		m.retryLater(d, err, now)
		return
	}
	incident.Debts = slices.Delete(incident.Debts, i, i+1)
	m.changes = append(m.changes, status.Transition{Event: status.Action, Message: message})
	m.Reevaluate()
}

func (m *Machine) retryLater(d *Debt, err error, now check.Uptime) {
	d.Tries, d.Error = d.Tries+1, err.Error()
	limit := maxPostponement
	if !errors.Is(err, ErrNotStarted) {
		d.Step.Progress, d.Failures, limit = Broke, d.Failures+1, maxRetryWait
	}
	d.RetryAt = now.Add(m.backoffUpTo(d.Tries, limit))
}

// scheduleDebts gives the debts that an attempt has just tried their first backoff.
func (m *Machine) scheduleDebts(now check.Uptime) {
	for i := range m.state.debts() {
		if d := &m.state.Incident.Debts[i]; d.Tries > 0 && d.RetryAt == 0 {
			d.RetryAt = now.Add(m.settings.Backoff)
		}
	}
}

// retryForRequest is an operator's `repair` when all that is left is owed. The request is answered once no debt
// can be tried any further.
func (m *Machine) retryForRequest(in Input) Action {
	owed := m.owed()
	switch {
	case len(owed) == 0:
		m.answer(Outcome{Result: status.Succeeded, Message: "everything that was owed is done, and nothing is left"})
	case m.request.DryRun:
		m.answer(Outcome{Message: "this is owed, and would be tried again: " + listSteps(owed)})
	case !m.retried:
		m.retried = true
		for i := range m.state.Incident.Debts {
			m.state.Incident.Debts[i].RetryAt = 0
		}
		if action, due := m.payDebts(in); due {
			return action
		}
		return m.retryForRequest(in)
	default:
		message := fmt.Sprintf("still owed: %s: %s", owed[0].Step.Text, cmp.Or(owed[0].why(in), "it has not begun"))
		m.answer(Outcome{Result: status.Failure, Message: message})
	}
	return Action{}
}

// why says what keeps the debt from being paid, if anything is known to.
func (d Debt) why(in Input) string {
	switch {
	case in.Paused:
		return "the agent is paused"
	case in.InGrace:
		return "the node is still in boot grace"
	case d.Step.Proof:
		return cmp.Or(d.obstacle(in), d.Error)
	}
	return d.Error
}
