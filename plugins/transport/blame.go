package transport

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// maxPairFindings is how many separate pairs are reported before the node is blamed instead.
const maxPairFindings = 8

// pair is two GPUs that should be able to reach each other.
type pair struct {
	a, b check.Entity
	bad  bool
	why  string
}

func (p pair) has(gpu check.Entity) bool { return p.a == gpu || p.b == gpu }

// blame explains bad pairs with the fewest findings: the node if all are bad, a GPU if all of its pairs
// are, and otherwise the pair.
func blame(code check.Code, trouble string, pairs []pair) []check.Observation {
	bad := slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool { return !p.bad })
	observe := func(entity check.Entity, subject string, pairs []pair) check.Observation {
		o := check.Observation{Code: code, Entity: entity, Message: subject + " " + trouble}
		for _, p := range pairs[:min(len(pairs), check.MaxEvidence)] {
			o.Evidence = append(o.Evidence, fmt.Sprintf("%s: %s", check.Pair(p.a, p.b), p.why))
		}
		return o
	}
	subject := fmt.Sprintf("%d of %d GPU pairs have", len(bad), len(pairs))
	onNode := []check.Observation{observe(check.Node, subject, bad)}
	var members []check.Entity
	for _, p := range bad {
		members = append(members, p.a, p.b)
	}
	slices.Sort(members)
	onNode[0].Members = slices.Compact(members)
	allBad := len(bad) == len(pairs) && len(bad) > 1
	if allBad && !shareOneGPU(bad) {
		return onNode
	}

	peers := map[check.Entity]int{}
	badPairs := map[check.Entity][]pair{}
	for _, p := range pairs {
		for _, gpu := range []check.Entity{p.a, p.b} {
			peers[gpu]++
			if p.bad {
				badPairs[gpu] = append(badPairs[gpu], p)
			}
		}
	}
	var found []check.Observation
	rest := slices.Clone(bad)
	for _, gpu := range slices.Sorted(maps.Keys(badPairs)) {
		if own := badPairs[gpu]; len(own) == peers[gpu] && len(own) > 1 {
			found = append(found, observe(gpu, fmt.Sprintf("all %d pairs of %s have", len(own), gpu), own))
			rest = slices.DeleteFunc(rest, func(p pair) bool { return p.has(gpu) })
		}
	}
	if len(rest) > maxPairFindings {
		return onNode
	}
	for _, p := range rest {
		found = append(found, observe(check.Pair(p.a, p.b), fmt.Sprintf("%s and %s have", p.a, p.b), []pair{p}))
	}
	return found
}

func shareOneGPU(pairs []pair) bool {
	inAll := func(gpu check.Entity) bool {
		return !slices.ContainsFunc(pairs, func(p pair) bool { return !p.has(gpu) })
	}
	return inAll(pairs[0].a) || inAll(pairs[0].b)
}
