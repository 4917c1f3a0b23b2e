package recovery

import (
	"cmp"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// ladder is the allowed repairs for one finding, gentlest first. It is never empty.
type ladder struct {
	finding status.Finding
	rungs   []Candidate
}

// claims lists the usable strategies that can cure f, gentlest first. Only a fatal finding gets more than one.
func (m *Machine) claims(f status.Finding, in Input, usable func(Descriptor) bool) []Candidate {
	var rungs []Candidate
	for _, s := range m.stack {
		d := Describe(s)
		target, ok := s.Claim(f, in.Units)
		c := Candidate{
			Strategy: d.Name, Target: target, Severity: f.Severity, Cure: f.Cure, FabricUnit: fabricUnit(in.Units),
			Reboots: d.Reboots, HandsOver: d.HandsOver,
		}
		if f.Code != "" {
			c.Trigger = f.Key
		}
		if d.Scope == ScopeGPU {
			i := slices.IndexFunc(in.Devices, func(d check.Device) bool { return d.Entity == target })
			if i < 0 {
				continue
			}
			c.Device = in.Devices[i]
			// The driver's wish may be listed only as a symptom of this finding.
			wantsBus := func(s status.Finding) bool { return s.Entity == target && s.Cure == check.CureBusReset }
			if slices.ContainsFunc(in.Seen, wantsBus) {
				c.Cure = check.CureBusReset
			}
		}
		if ok && usable(d) && (rungs == nil || f.Severity == check.Fatal) {
			rungs = append(rungs, c)
		}
	}
	for i := range len(rungs) - 1 {
		rungs[i].CanEscalate = true
	}
	return rungs
}

func cures(d Descriptor) bool { return !d.HandsOver }

func fabricUnit(units []check.ResetUnit) check.Entity {
	if i := slices.IndexFunc(units, func(u check.ResetUnit) bool { return u.Role == check.RoleFabric }); i >= 0 {
		return check.Entity(units[i].Name)
	}
	return ""
}

// ladders has one for each finding that an allowed strategy claims, in the order in which to try them.
func (m *Machine) ladders(in Input) []ladder {
	var all []ladder
	add := func(f status.Finding, usable func(Descriptor) bool) {
		if rungs := m.claims(f, in, usable); rungs != nil {
			all = append(all, ladder{f, rungs})
		}
	}
	if !m.state.ResetHangs() { // until it ends, nothing else can be cured
		for _, f := range in.Findings {
			if !slices.Contains(in.FollowSilenced, f.Key) {
				add(f, m.allowed)
			}
		}
	}
	if d, remedy, ok := m.hopelessDebt(in); ok {
		f := m.finding(RepairUnproved, check.Node, in)
		f.Remedy = remedy
		add(f, func(s Descriptor) bool { return m.allowed(s) && m.height(s.Name) > m.height(d.Repair.Strategy) })
	}
	slices.SortStableFunc(all, func(a, b ladder) int { return cmp.Compare(m.urgency(b, in), m.urgency(a, in)) })
	return all
}

// urgency puts a higher rung first, since it may cure the other findings too. The hand-over ends all repairs, so it
// comes after them, unless a part has to be replaced whatever they do.
func (m *Machine) urgency(l ladder, in Input) int {
	switch c := m.rung(l, in.Now); {
	case c.Severity != check.Fatal:
		return -2
	case c.HandsOver && l.finding.Remedy == check.Replace:
		return len(m.stack)
	case c.HandsOver:
		return -1
	default:
		return m.height(c.Strategy)
	}
}

// rung is the lowest that has attempts left and is not known to be unable to work, or else the highest.
func (m *Machine) rung(l ladder, now check.Uptime) Candidate {
	if i := slices.IndexFunc(l.rungs, func(c Candidate) bool { return !m.passed(c, now) }); i >= 0 {
		return l.rungs[i]
	}
	return l.rungs[len(l.rungs)-1]
}

// passed reports whether a fatal finding moves on from a rung.
func (m *Machine) passed(c Candidate, now check.Uptime) bool {
	return m.exhausted(c, now) || m.refusals[c.budget()].Cannot
}

// reached reports whether the finding still stands, and has got past every allowed rung below c.
func (m *Machine) reached(c Candidate, in Input) bool {
	for _, l := range m.ladders(in) {
		if i := slices.IndexFunc(l.rungs, c.same); i >= 0 {
			return !slices.ContainsFunc(l.rungs[:i], func(lower Candidate) bool { return !m.passed(lower, in.Now) })
		}
	}
	return false
}

// hopelessDebt is a debt that retries are not going to pay, with the remedy by which REPAIR_UNPROVED then climbs.
func (m *Machine) hopelessDebt(in Input) (Debt, check.Remedy, bool) {
	debts := m.state.debts()
	if i := slices.IndexFunc(debts, func(d Debt) bool { return d.Hung }); i >= 0 {
		return debts[i], check.Reboot, true
	}
	for _, d := range debts {
		switch {
		case d.Step.Optional || d.Failures == 0 || d.Failures < m.settings.MaxAttempts:
		case !d.Step.Proof || d.Repair.Severity != check.Fatal || d.Repair.Manual:
			return d, check.Operator, true
		case d.awaitsCheck(in):
			return d, check.Reboot, true // no reset starts while a check cannot see
		default:
			return d, check.FabricReset, true
		}
	}
	return Debt{}, "", false
}

// mayYetHeal reports whether a repair or a proof is still to come that could make the hand-over needless.
func (m *Machine) mayYetHeal(ladders []ladder, in Input) bool {
	repairComes := func(l ladder) bool {
		c := m.rung(l, in.Now)
		r, refused := m.refusals[c.budget()]
		return c.Severity == check.Fatal && !c.HandsOver && !m.passed(c, in.Now) && (!refused || r.Busy)
	}
	proofComes := func(d Debt) bool {
		return d.Step.Proof && d.Failures > 0 && d.Failures < m.settings.MaxAttempts && d.obstacle(in) == ""
	}
	return slices.ContainsFunc(ladders, repairComes) ||
		(!m.state.ResetHangs() && slices.ContainsFunc(m.state.debts(), proofComes))
}
