package recovery

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// secondAsk is how soon a scheduler that has said no is asked again, once. It may not have heard of the fault yet.
const secondAsk = time.Second

const never = check.Uptime(math.MaxInt64)

type refusal struct {
	GuardResult
	until check.Uptime
}

// FirstRefusal returns the first result that refuses.
func FirstRefusal(results []GuardResult) (GuardResult, bool) {
	if i := slices.IndexFunc(results, func(a GuardResult) bool { return a.Refusal != "" }); i >= 0 {
		return results[i], true
	}
	return GuardResult{}, false
}

// decisiveRefusal prefers one that says the repair cannot work, since waiting for the others would be in vain. It
// does not while the node is in flux, when what seems impossible may not be so for long.
func decisiveRefusal(results []GuardResult) (GuardResult, bool) {
	first, refused := FirstRefusal(results)
	i := slices.IndexFunc(results, func(r GuardResult) bool { return r.Cannot })
	if i >= 0 && !slices.ContainsFunc(results, func(r GuardResult) bool { return r.InFlux }) {
		return results[i], true
	}
	first.Cannot = false
	return first, refused
}

// refuse costs no attempt, and is logged only if its reason is new.
func (m *Machine) refuse(c Candidate, result GuardResult, now check.Uptime) {
	before := m.refusals[c.budget()]
	if before.GuardResult != result {
		message := fmt.Sprintf("%s on %s is blocked by the %s guard: %s.",
			c.Strategy, c.Target, result.Guard, result.Refusal)
		if result.Cannot && c.CanEscalate {
			message += " It cannot work here, so the next rung is tried."
		}
		m.changes = append(m.changes, status.Transition{
			Event: status.Action, Repair: c.repair(status.Refused), Message: message,
		})
	}
	until := now.Add(m.settings.Rejudge)
	switch {
	case result.Cannot && c.CanEscalate:
		// It stands until a rung above has been judged, which a short interval would otherwise starve.
		m.refusals[c.budget()] = refusal{result, never}
		return
	case result.Busy && before.Guard != result.Guard:
		until = min(until, now.Add(secondAsk))
	}
	m.refusals[c.budget()] = refusal{result, until}
	for b, r := range m.refusals {
		if r.until == never {
			m.refusals[b] = refusal{r.GuardResult, until}
		}
	}
}

// forgetRefusals drops those of repairs that no finding calls for any more.
func (m *Machine) forgetRefusals(ladders []ladder) {
	maps.DeleteFunc(m.refusals, func(b budget, _ refusal) bool {
		return !slices.ContainsFunc(ladders, func(l ladder) bool {
			return slices.ContainsFunc(l.rungs, func(c Candidate) bool { return c.budget() == b })
		})
	})
}

// Reevaluate says that the node has changed, so that refusals are evaluated again.
func (m *Machine) Reevaluate() {
	for b, r := range m.refusals {
		m.refusals[b] = refusal{GuardResult: r.GuardResult}
	}
}
