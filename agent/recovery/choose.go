package recovery

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// consider starts on the operator's request, or on the first rung that nothing is known to hold back.
func (m *Machine) consider(in Input) Action {
	if m.request != nil {
		return m.considerRequest(in)
	}
	ladders := m.ladders(in)
	m.forgetRefusals(ladders)
	if m.state.Phase != status.Degraded || in.Paused {
		return Action{}
	}
	if m.state.ResetHangs() && ladders == nil {
		m.move(status.Failed, "a reset has timed out")
	}
	if ladders == nil && m.unprovedAtTheTop(in) {
		m.move(status.Failed, "the proof has failed after every repair that is allowed")
	}
	for _, l := range ladders {
		c, ok := m.nextToJudge(l, in.Now)
		if !ok {
			m.giveUp(l, in.Now)
			if m.state.Phase == status.Failed {
				break
			}
		} else if at := max(m.retryAt(c, in.Now), m.notBefore, m.refusals[c.budget()].until); at > in.Now {
			m.wakeBy(at)
		} else if !m.tooEarly(c, l, ladders, in) {
			if action, fresh := m.freshPoll(in, c.awaits(in)); !fresh {
				return action
			}
			return m.requestGuards(c, in)
		}
	}
	m.pollFrom = 0
	return Action{}
}

// unprovedAtTheTop reports whether a proof keeps failing even after repairs that were made for that very reason.
func (m *Machine) unprovedAtTheTop(in Input) bool {
	_, _, hopeless := m.hopelessDebt(in)
	climbed := func(k status.Key) bool { return k.Code == RepairUnproved.Code }
	return hopeless && slices.ContainsFunc(m.state.Incident.Findings, climbed)
}

func (m *Machine) tooEarly(c Candidate, l ladder, ladders []ladder, in Input) bool {
	return c.HandsOver && l.finding.Remedy != check.Replace && m.mayYetHeal(ladders, in)
}

// nextToJudge is the ladder's rung, or a lower one that could not work and is due to be judged again.
func (m *Machine) nextToJudge(l ladder, now check.Uptime) (Candidate, bool) {
	for _, c := range l.rungs {
		switch r := m.refusals[c.budget()]; {
		case m.exhausted(c, now):
		case r.Cannot && r.until > now:
			m.wakeBy(r.until)
		default:
			return c, true
		}
	}
	return Candidate{}, false
}

// giveUp is for a finding that has got past every rung. If none could even be tried, the state stays as it is.
func (m *Machine) giveUp(l ladder, now check.Uptime) {
	for _, c := range slices.Backward(l.rungs) {
		if !m.exhausted(c, now) {
			continue
		}
		why, top := m.whyExhausted(c, now), l.rungs[len(l.rungs)-1]
		if r := m.refusals[top.budget()]; r.Cannot && !top.same(c) {
			why += fmt.Sprintf(", and %s cannot work here: %s", top.Strategy, r.Refusal)
		}
		if c.Severity == check.Fatal {
			m.move(status.Failed, why)
		} else {
			m.refuse(c, GuardResult{Guard: GuardBudget, Refusal: why + "; `fabricwarden clear` allows more"}, now)
		}
		return
	}
}

func (m *Machine) requestGuards(c Candidate, in Input) Action {
	c.Units, c.Devices, c.LookedAt = in.Units, in.Devices, m.pollFrom
	c.Answers = m.guards(c, in)
	for _, d := range m.state.debts() {
		if d.Step.Restores != "" {
			c.Owed = append(c.Owed, d.Step.Restores)
		}
	}
	m.busy, m.pollFrom = true, 0
	return Action{Judge: &c}
}

// Judged takes the results of the strategy's guards, and its plan. If none refuses, the attempt begins.
func (m *Machine) Judged(c Candidate, results []GuardResult, plan []Step, in Input) {
	m.busy = false
	// Asking took time, in which the node may have changed.
	results = append(m.guards(c, in), results...)
	switch refusal, refused := decisiveRefusal(results); {
	case c.Manual:
		m.judgedRequest(c, results, plan, in.Now)
	case m.request != nil || !m.reached(c, in):
		// An operator has taken over, the finding is gone, or the strategy is no longer allowed.
	case refused:
		m.refuse(c, refusal, in.Now)
	default:
		m.begin(c, plan, in.Now)
	}
}
