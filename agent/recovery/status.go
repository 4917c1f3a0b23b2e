package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Status describes what the machine is doing, or what keeps it from doing anything.
func (m *Machine) Status(in Input) status.Recovery {
	s := status.Recovery{
		State: m.state.Phase, Target: check.Node, Owes: listSteps(m.owed()),
		Allow: m.allowList(), HandedOver: m.state.handOver() == Done,
	}
	if s.State == status.Failed || s.State == status.Recovering {
		s.Detail = m.state.Why
	}
	if i := m.state.Incident; i != nil {
		s.Rung, s.Tried = i.Rung, listTried(i.Tried)
	}
	var c Candidate
	ladders := m.ladders(in)
	switch a := m.state.Attempt; {
	case a != nil:
		c = a.Case
		if m.Repairing() {
			s.Detail = a.progress()
		}
	case ladders == nil:
		s.Would = m.wouldRun(in)
		return s
	default:
		c = m.rung(ladders[0], in.Now)
	}
	s.Target, s.Attempts = c.Target, len(m.counted(c, in.Now))
	if s.State == status.Degraded && in.Now < m.notBefore {
		s.Detail = "the last attempt was called off: " + m.whyCalledOff
	}
	if r, refused := m.refusals[c.budget()]; refused {
		s.Guard, s.Blocked = r.Guard, r.Refusal
	}
	if s.State != status.Failed {
		s.Rung, s.Next = c.Strategy, m.above(c, ladders, in.Now)
	}
	return s
}

func (m *Machine) allowList() status.Strategies {
	var names []check.Remedy
	for _, s := range m.stack {
		if m.allowed(Describe(s)) {
			names = append(names, s.Name())
		}
	}
	return status.ListStrategies(names...)
}

// above is the rung to which the finding of c would move on, or "".
func (m *Machine) above(c Candidate, ladders []ladder, now check.Uptime) check.Remedy {
	for _, l := range ladders {
		for _, next := range l.rungs {
			higher := next.Trigger == c.Trigger && m.height(next.Strategy) > m.height(c.Strategy)
			if higher && !c.Manual && !m.passed(next, now) {
				return next.Strategy
			}
		}
	}
	return ""
}

func listTried(tried []Tried) string {
	texts := make([]string, len(tried))
	for i, t := range tried {
		texts[i] = fmt.Sprintf("%s on %s, %d of %d failed", t.Strategy, t.Target, t.Failures, t.Attempts)
		if t.Failures == 0 {
			texts[i] = fmt.Sprintf("%s on %s, %d done", t.Strategy, t.Target, t.Attempts)
		}
	}
	return strings.Join(texts, "; ")
}

// wouldRun names a strategy that would run if it were allowed: that of a plain `repair`, or else any that cures.
func (m *Machine) wouldRun(in Input) check.Remedy {
	for _, usable := range []func(Descriptor) bool{m.offered, cures} {
		for _, f := range in.Findings {
			heldBack := m.state.ResetHangs() || slices.Contains(in.FollowSilenced, f.Key)
			if rungs := m.claims(f, in, usable); rungs != nil && !heldBack {
				return rungs[0].Strategy
			}
		}
	}
	return ""
}
