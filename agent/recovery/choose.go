package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Case is one repair under consideration.
type Case struct {
	Strategy check.Remedy   `json:"strategy"`
	Target   check.Entity   `json:"target"`
	Trigger  status.Key     `json:"trigger"`
	Severity check.Severity `json:"severity,omitempty"`
	Manual   bool           `json:"manual,omitempty"`

	DryRun bool `json:"-"`
	// Units, Devices and LookedAt come from the fresh look on which the case is judged.
	Devices  []check.Device    `json:"-"`
	Units    []check.ResetUnit `json:"-"`
	LookedAt check.Uptime      `json:"-"`
	// Answers are those of the guards that need only that look.
	Answers []Answer `json:"-"`
}

// Grave reports whether the repair concerns the whole node, and so needs every check and every guard.
func (c Case) Grave() bool { return c.Severity == check.Fatal || c.Target == check.Node }

func (c Case) affects(name string) bool { return c.Grave() || name == c.Trigger.Check }

func (c Case) repair(outcome status.Outcome) *status.Repair {
	return &status.Repair{Strategy: c.Strategy, Target: c.Target, Trigger: c.Trigger, Manual: c.Manual, Outcome: outcome}
}

// Request is an operator's `repair`.
type Request struct {
	// Strategy is empty for "whatever cures the findings".
	Strategy check.Remedy `json:"strategy,omitempty"`
	DryRun   bool         `json:"dry_run,omitempty"`
}

// Outcome ends a Request.
type Outcome struct {
	Strategy check.Remedy `json:"strategy,omitempty"`
	Target   check.Entity `json:"target,omitempty"`
	Guards   []Answer     `json:"guards,omitempty"`
	Steps    []string     `json:"steps,omitempty"`
	// Result is empty if there was nothing to repair, and after a dry run that no guard refused.
	Result  status.Outcome `json:"outcome,omitempty"`
	Message string         `json:"message"`
}

// Ask queues an operator's request. Changes returns its Outcome.
func (m *Machine) Ask(r Request) error {
	if m.state.Attempt != nil || m.request != nil {
		return ErrInProgress
	}
	if r.Strategy != "" && !slices.ContainsFunc(m.stack, func(s Claimant) bool { return s.Name() == r.Strategy }) {
		return errors.New("no strategy is named " + string(r.Strategy))
	}
	m.request, m.lookFrom = &r, 0
	return nil
}

func (m *Machine) answer(o Outcome) {
	m.request, m.outcomes = nil, append(m.outcomes, o)
}

// claim gives f to the first usable strategy that can cure it.
func (m *Machine) claim(f status.Finding, w World, usable func(check.Remedy) bool) (Case, bool) {
	for _, s := range m.stack {
		if target, ok := s.Claim(f, w.Units); ok && usable(s.Name()) {
			return Case{Strategy: s.Name(), Target: target, Trigger: f.Key, Severity: f.Severity}, true
		}
	}
	return Case{}, false
}

// cases returns what the allowed strategies claim, fatal findings first.
func (m *Machine) cases(w World) []Case {
	var cases []Case
	for _, f := range w.Findings {
		if c, ok := m.claim(f, w, func(name check.Remedy) bool { return slices.Contains(m.settings.Allow, name) }); ok {
			cases = append(cases, c)
		}
	}
	return cases
}

// observe is the bottom of the stack: it takes what no allowed strategy claims, and only says what would run.
func (m *Machine) observe(w World) check.Remedy {
	for _, f := range w.Findings {
		if c, ok := m.claim(f, w, func(check.Remedy) bool { return true }); ok {
			return c.Strategy
		}
	}
	return ""
}

func (m *Machine) requested(w World) (Case, bool) {
	findings := w.Findings
	if m.request.Strategy != "" {
		findings = append(slices.Clip(findings), status.Finding{})
	}
	for _, f := range findings {
		f.Remedy = cmp.Or(f.OnRequest, f.Remedy)
		if c, ok := m.claim(f, w, func(name check.Remedy) bool { return name == cmp.Or(m.request.Strategy, name) }); ok {
			c.Manual, c.DryRun = true, m.request.DryRun
			return c, true
		}
	}
	return Case{}, false
}

// consider starts on the operator's request, or on the first case that nothing is known to hold back.
func (m *Machine) consider(w World) Action {
	if m.request != nil {
		return m.considerRequest(w)
	}
	cases := m.cases(w)
	for b := range m.refusals {
		if !slices.ContainsFunc(cases, func(c Case) bool { return c.budget() == b }) {
			delete(m.refusals, b)
		}
	}
	if m.state.Phase != status.Degraded || w.Paused {
		return Action{}
	}
	for _, c := range cases {
		if m.exhausted(c, w.Now) {
			why := fmt.Sprintf("%s on %s has used its %d attempts", c.Strategy, c.Target, m.settings.MaxAttempts)
			if c.Severity == check.Fatal {
				m.move(status.Failed, why)
				break
			}
			m.refuse(c, Answer{GuardBudget, why + "; `fabricwarden clear` allows more"}, w.Now)
		} else if at := max(m.retryAt(c, w.Now), m.refusals[c.budget()].until); at > w.Now {
			m.wakeBy(at)
		} else if action, fresh := m.freshLook(w, c.affects); !fresh {
			return action
		} else {
			return m.judge(c, w)
		}
	}
	m.lookFrom = 0
	return Action{}
}

func (m *Machine) considerRequest(w World) Action {
	if w.Paused {
		m.answer(Outcome{Result: status.Refused, Message: "the agent is paused; run `fabricwarden resume` first"})
		return Action{}
	}
	if action, fresh := m.freshLook(w, nil); !fresh {
		return action
	}
	c, ok := m.requested(w)
	switch {
	case ok:
		return m.judge(c, w)
	case len(w.Findings) > 0:
		f := w.Findings[0]
		m.answer(Outcome{Result: status.Refused, Message: fmt.Sprintf("no strategy cures %s. %s", f.Code, f.NextStep)})
	default:
		m.answer(Outcome{Message: fmt.Sprintf("nothing to repair: the node is %s, with no finding", w.Verdict)})
	}
	m.lookFrom = 0
	return m.consider(w)
}

func (m *Machine) judge(c Case, w World) Action {
	c.Units, c.Devices, c.LookedAt, c.Answers = w.Units, w.Devices, m.lookFrom, guards(c, w)
	m.busy, m.lookFrom = true, 0
	return Action{Judge: &c}
}

// Judged takes the answers of the strategy's guards, and its plan. If none refuses, the attempt begins.
func (m *Machine) Judged(c Case, answers []Answer, plan []Step, w World) {
	m.busy = false
	// Asking took time, in which the node may have changed.
	answers = append(guards(c, w), answers...)
	outcome := Outcome{Strategy: c.Strategy, Target: c.Target, Guards: answers, Message: "every guard passes"}
	for _, step := range plan {
		if step.Unless == "" { // the others are for when something goes wrong
			outcome.Steps = append(outcome.Steps, step.Text)
		}
	}
	refusal, refused := FirstRefusal(answers)
	if refused {
		outcome.Result, outcome.Message = status.Refused, refusal.Refusal
	}
	switch {
	case c.Manual && (refused || c.DryRun):
		m.answer(outcome)
	case c.Manual:
		m.begin(c, plan, w.Now)
	case m.request != nil || !slices.ContainsFunc(m.cases(w), c.same):
		// An operator has taken over, the finding is gone, or the strategy is no longer allowed.
	case refused:
		m.refuse(c, refusal, w.Now)
	default:
		m.begin(c, plan, w.Now)
	}
}

func (c Case) same(other Case) bool {
	return c.budget() == other.budget() && c.Trigger == other.Trigger
}
