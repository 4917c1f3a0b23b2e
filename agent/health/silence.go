package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
)

// SetSilences replaces the silences. A silenced condition is still followed, but it adds nothing to a verdict, and
// explains no other, so it hides none.
func (e *Engine) SetSilences(silences []status.Silence) { e.silences = silences }

func (e *Engine) markSilenced(t *conditionState) {
	t.silenced = slices.ContainsFunc(e.silences, func(s status.Silence) bool { return s.Covers(t.Finding) })
}

// followsSilenced reports whether t would be a symptom, were it not for a silence.
func (e *Engine) followsSilenced(t *conditionState) bool {
	if len(e.silences) == 0 {
		return false
	}
	chain := append([]*conditionState{t}, t.causes...)
	for _, s := range e.conditions {
		if !s.silenced || !s.suppresses() {
			continue
		}
		s.scope = scopeOf(s.Entity, s.Kind)
		if slices.ContainsFunc(chain, func(c *conditionState) bool { return e.explains(s, c) }) {
			return true
		}
	}
	return false
}

// reportSilenced logs a silenced finding as it comes and goes. One that counted until now is cleared.
func (e *Engine) reportSilenced(t *conditionState) []status.Transition {
	event := status.Action
	var what string
	switch {
	case t.Reported:
		event, what = status.FindingCleared, "is silenced, and no longer counts"
	case t.confirmed() && !t.Silent:
		e.countOccurrence(t)
		what = "is seen, and is silenced: " + strings.TrimSuffix(t.Message, ".")
	case !t.confirmed() && t.Silent:
		what = "has ended while silenced: " + cmp.Or(t.endReason, "it is no longer seen")
	default:
		return nil
	}
	t.Reported, t.Silent = false, t.confirmed()
	return []status.Transition{t.transition(event, fmt.Sprintf("%s on %s %s.", t.Code, t.Entity, what))}
}
