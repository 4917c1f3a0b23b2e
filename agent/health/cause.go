package health

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// maxAlike limits how many causes with the same code and standing are matched to symptoms on other entities.
// The rest would explain the same symptoms, and matching them all would take quadratic time.
const maxAlike = 4

// causality is how one condition relates to the others. resolveCauses keeps it up to date.
type causality struct {
	// resolvedAs and resolvedCauses are the inputs from which the rest was worked out.
	resolvedAs     standing
	resolvedCauses []check.Code

	scope scope
	// direct are the active conditions that explain this one, and causes those along with their causes.
	direct, causes []*conditionState
	// triedFor is the symptom for which allCauses last met this condition.
	triedFor *conditionState
	// root is the confirmed fatal cause that suppresses this condition, and symptoms are those that it suppresses.
	root     *conditionState
	symptoms []*conditionState
	// heldBack says that a cause is seen, confirmed or not, and so the hold timer is paused.
	heldBack bool
}

// standing is what makes a condition count as a cause.
type standing struct {
	active, confirmed, fatal bool
	kind                     check.EntityKind
}

func (t *conditionState) standing() standing {
	return standing{t.counts(), t.confirmed(), t.fatal(), t.Kind}
}

func (t *conditionState) suppresses() bool { return t.confirmed() && t.fatal() }

// resolveCauses works out the causality of all conditions, unless none has changed since the last time.
func (e *Engine) resolveCauses() {
	changed := false
	for _, t := range e.conditions {
		e.markSilenced(t)
		changed = changed || t.resolvedAs != t.standing() || !slices.Equal(t.resolvedCauses, t.CausedBy)
	}
	if changed {
		e.resolve(e.sorted())
	}
}

func (e *Engine) resolve(sorted []*conditionState) {
	for _, t := range sorted {
		t.causality = causality{resolvedAs: t.standing(), resolvedCauses: t.CausedBy}
	}
	active := slices.DeleteFunc(sorted, func(t *conditionState) bool { return !t.counts() })
	index := newCauseIndex(active)
	for _, t := range active {
		t.direct = e.directCauses(index, t)
	}
	for _, t := range active {
		t.causes = e.allCauses(t)
	}
	isRoot := func(c *conditionState) bool {
		return c.suppresses() && !slices.ContainsFunc(c.causes, (*conditionState).suppresses)
	}
	for _, t := range active {
		// A warning holds back no fatal condition, or a lasting warning would hide it for good.
		t.heldBack = slices.ContainsFunc(t.causes, func(c *conditionState) bool { return c.fatal() || !t.fatal() })
		if i := slices.IndexFunc(t.causes, isRoot); i >= 0 {
			t.root = t.causes[i]
			t.root.symptoms = append(t.root.symptoms, t)
		}
	}
}

// causeIndex finds the possible causes of a symptom without a search through all conditions.
type causeIndex struct {
	onEntity map[codeOnEntity][]*conditionState
	// reaching holds the conditions that can explain symptoms outside their own entities.
	reaching map[check.Code][]*conditionState
}

type codeOnEntity struct {
	code   check.Code
	entity check.Entity
}

func newCauseIndex(active []*conditionState) causeIndex {
	type class struct {
		check string
		code  check.Code
		reach reach
		standing
	}
	index := causeIndex{map[codeOnEntity][]*conditionState{}, map[check.Code][]*conditionState{}}
	alike := map[class]int{}
	for _, t := range active {
		t.scope = scopeOf(t.Entity, t.Kind)
		place := codeOnEntity{t.Code, t.Entity}
		its := class{t.Check, t.Code, t.scope.reach, t.standing()}
		index.onEntity[place] = append(index.onEntity[place], t)
		if t.scope.reach != nothingElse && alike[its] < maxAlike {
			alike[its]++
			index.reaching[t.Code] = append(index.reaching[t.Code], t)
		}
	}
	return index
}

func (e *Engine) directCauses(index causeIndex, t *conditionState) []*conditionState {
	var found []*conditionState
	for _, code := range t.CausedBy {
		found = append(found, index.reaching[code]...)
		for _, entity := range t.scope.lineage {
			found = append(found, index.onEntity[codeOnEntity{code, entity}]...)
		}
	}
	found = slices.DeleteFunc(found, func(c *conditionState) bool { return !e.explains(c, t) })
	slices.SortFunc(found, byImportance)
	return slices.Compact(found)
}

// explains reports whether cause can explain symptom. If the symptom's own check declares the cause's code, only that
// check's condition counts. A site's plugin thus behaves the same after a built-in check takes the same code.
func (e *Engine) explains(cause, symptom *conditionState) bool {
	if !slices.Contains(symptom.CausedBy, cause.Code) || !cause.scope.covers(symptom.scope) {
		return false
	}
	_, own := e.check(symptom.Check).condition(cause.Code)
	return cause.Check == symptom.Check || !own
}

// allCauses returns the conditions that explain t, directly or through others, nearest first.
func (e *Engine) allCauses(t *conditionState) []*conditionState {
	found := []*conditionState{t}
	t.triedFor = t
	for i := 0; i < len(found); i++ {
		if i > 0 && e.explains(t, found[i]) {
			return nil // conditions that name each other as causes would suppress each other
		}
		for _, c := range found[i].direct {
			if c.triedFor != t && c.scope.covers(t.scope) && !c.confinedAwayFrom(t) {
				found = append(found, c)
			}
			c.triedFor = t
		}
	}
	return found[1:]
}

// confinedAwayFrom reports whether t is itself the symptom of something that cannot explain other.
// A switch error caused by losing gpu1 must not suppress findings on gpu2.
func (t *conditionState) confinedAwayFrom(other *conditionState) bool {
	return slices.ContainsFunc(t.direct, func(deeper *conditionState) bool {
		return deeper.suppresses() && !deeper.scope.covers(other.scope)
	})
}
