package recovery

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// The guards that need nothing but the findings. Strategies add their own.
const (
	GuardGrace  status.Guard = "grace"
	GuardPaused status.Guard = "paused"
	GuardSight  status.Guard = "sight"
	GuardReboot status.Guard = "reboot"
	GuardVeto   status.Guard = "veto"
	GuardBudget status.Guard = "budget"
)

// Answer is what one guard says.
type Answer struct {
	Guard status.Guard `json:"guard"`
	// Refusal is a reason that a person can act on, and empty if the guard passes.
	Refusal string `json:"refusal,omitempty"`
}

// FirstRefusal returns the first answer that refuses.
func FirstRefusal(answers []Answer) (Answer, bool) {
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Refusal != "" }); i >= 0 {
		return answers[i], true
	}
	return Answer{}, false
}

func guards(c Case, w World) []Answer {
	grace, paused, sight := Answer{Guard: GuardGrace}, Answer{Guard: GuardPaused}, Answer{Guard: GuardSight}
	reboot, veto := Answer{Guard: GuardReboot}, Answer{Guard: GuardVeto}
	if w.InGrace {
		grace.Refusal = "the node is still in boot grace"
	}
	if w.Paused {
		paused.Refusal = "the agent is paused"
	}
	for _, blind := range slices.Backward(w.Checks) {
		if blind.Reason != "" && c.affects(blind.Name) {
			sight.Refusal = fmt.Sprintf("the %s check cannot see: %s", blind.Name, blind.Reason)
		}
	}
	for _, f := range slices.Backward(w.Seen) {
		if f.Severity == check.Fatal && f.Remedy == check.Reboot && c.Grave() {
			reboot.Refusal = fmt.Sprintf("%s on %s needs a reboot", f.Code, f.Entity)
		}
	}
	if i := slices.IndexFunc(w.Vetoes, func(v check.Veto) bool { return v.Remedy == c.Strategy }); i >= 0 {
		veto.Refusal = w.Vetoes[i].Reason
	}
	return []Answer{paused, reboot, sight, veto, grace}
}

type refusal struct {
	Answer
	until check.Uptime
}

// refuse costs no attempt, and is logged only if its reason is new.
func (m *Machine) refuse(c Case, answer Answer, now check.Uptime) {
	if m.refusals[c.budget()].Answer != answer {
		m.changes = append(m.changes, status.Transition{
			Event: status.Action, Repair: c.repair(status.Refused),
			Message: fmt.Sprintf("%s on %s is blocked by the %s guard: %s.", c.Strategy, c.Target, answer.Guard, answer.Refusal),
		})
	}
	m.refusals[c.budget()] = refusal{answer, now.Add(m.settings.Rejudge)}
}

// Nudge says that the node has changed, so that refusals are judged again.
func (m *Machine) Nudge() {
	for b, r := range m.refusals {
		m.refusals[b] = refusal{Answer: r.Answer}
	}
}
