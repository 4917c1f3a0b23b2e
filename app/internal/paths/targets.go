package paths

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// Targets is a set of GPUs for one job.
type Targets struct {
	GPUs []GPU `json:"gpus"`
	// Path is the worst between any two of them.
	Path gpu.Path `json:"path,omitempty"`
	// LeftOut says what is wrong with each GPU or pair that is not fit.
	LeftOut map[check.Entity]string `json:"left_out"`
}

// Choose returns the best count GPUs that are fit and can all reach each other directly.
// A count of zero asks for as many as the node's best path can join.
func Choose(m Matrix, s status.Status, count int) (Targets, error) {
	t := Targets{GPUs: []GPU{}, LeftOut: map[check.Entity]string{}}
	if err := t.exclude(m, s); err != nil {
		return t, err
	}
	fit := slices.DeleteFunc(slices.Clone(m.GPUs), func(g GPU) bool { return t.LeftOut[g.Name] != "" })
	worse := map[check.Entity]int{}
	for _, p := range m.Pairs {
		if p.Worse != "" {
			worse[p.From]++
			worse[p.To]++
		}
	}
	slices.SortStableFunc(fit, func(a, b GPU) int { return cmp.Compare(worse[a.Name], worse[b.Name]) })
	most := min(1, len(fit))
	for _, path := range []gpu.Path{gpu.NVLink, gpu.PCIe} {
		set := largest(nil, fit, nil, cmp.Or(count, len(fit)), t.joined(m, path))
		most = max(most, len(set))
		// With no count, a single GPU is the answer only once PCIe has been tried too.
		enough := len(set) == count || (count == 0 && (len(set) > 1 || path == gpu.PCIe))
		if len(set) > 0 && enough {
			t.GPUs = slices.DeleteFunc(slices.Clone(m.GPUs), func(g GPU) bool { return !slices.Contains(set, g) })
			if len(set) > 1 {
				t.Path = path
			}
			return t, nil
		}
	}
	var reasons []string
	for _, entity := range slices.Sorted(maps.Keys(t.LeftOut)) {
		reasons = append(reasons, fmt.Sprintf("; %s: %s", entity, t.LeftOut[entity]))
	}
	return t, fmt.Errorf("only %d GPUs are fit and fully connected%s", most, strings.Join(reasons, ""))
}

// exclude leaves out what has a finding, confirmed or not, and returns an error if that is the whole node.
func (t Targets) exclude(m Matrix, s status.Status) error {
	unavailable := slices.ContainsFunc(s.Checks, status.Check.Unavailable)
	repairing := s.Recovery.State == status.Recovering || s.Recovery.State == status.Failed
	if unavailable || s.Verdict == status.Unknown || repairing {
		return fmt.Errorf("no GPU is known to be fit: %s", s.Headline())
	}
	for _, c := range s.Checks {
		for _, device := range c.Unread {
			if device.Kind() != check.EntityGPU {
				return fmt.Errorf("no GPU is known to be fit: %s: %s", c.Name, c.Reason)
			}
			t.LeftOut[device] = c.Reason
		}
	}
	for _, g := range m.GPUs {
		if g.MIG {
			t.LeftOut[g.Name] = "MIG is on"
		}
	}
	// A silence returns the node to service. It does not make a broken GPU a good choice.
	silenced := slices.DeleteFunc(s.SilencedFindings(), func(f status.Finding) bool {
		return f.Severity != check.Fatal || f.Entity.GPUs() == nil
	})
	for _, f := range slices.Concat(silenced, s.Pending, s.Findings) {
		switch gpus := f.Entity.GPUs(); {
		case len(gpus) == 1:
			t.LeftOut[gpus[0]] = string(f.Code)
		case len(gpus) > 1:
			t.LeftOut[f.Entity] = string(f.Code)
		case f.Severity == check.Fatal:
			return fmt.Errorf("no GPU is fit: %s on %s: %s", f.Code, f.Entity, f.Message)
		}
	}
	return nil
}

func (t Targets) joined(m Matrix, least gpu.Path) func(a, b GPU) bool {
	good := map[check.Entity]bool{}
	for _, p := range m.Pairs {
		name := check.Pair(p.From, p.To)
		proven := p.Measured == nil || (!p.Measured.Failed() && !p.Measured.Fallback)
		good[name] = pathRank[p.Path] >= pathRank[least] && proven && t.LeftOut[name] == ""
	}
	return func(a, b GPU) bool { return good[check.Pair(a.Name, b.Name)] && good[check.Pair(b.Name, a.Name)] }
}

// largest searches for the largest set, up to limit, in which every two GPUs are joined. It extends chosen with
// candidates, each of which is joined to all of chosen. Best is the largest set so far, and wins a tie.
func largest(chosen, candidates, best []GPU, limit int, joined func(a, b GPU) bool) []GPU {
	if len(chosen) > len(best) {
		best = chosen
	}
	for i, g := range candidates {
		if len(best) >= limit || len(chosen)+len(candidates)-i <= len(best) {
			break
		}
		rest := slices.DeleteFunc(slices.Clone(candidates[i+1:]), func(other GPU) bool { return !joined(g, other) })
		best = largest(append(slices.Clip(chosen), g), rest, best, limit, joined)
	}
	return best
}
