package recovery

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Advise returns the findings with next steps that allow for what the agent is doing about them. A check's own next
// step is written for a node on which nothing is allowed, and nothing has been tried.
func (m *Machine) Advise(findings []status.Finding, in Input) []status.Finding {
	findings = slices.Clone(findings)
	ladders := m.ladders(in)
	for i, f := range findings {
		findings[i].NextStep = m.advice(f, ladders, in)
	}
	return findings
}

func (m *Machine) advice(f status.Finding, ladders []ladder, in Input) string {
	if m.state.Phase == status.Failed {
		if m.awaitsRepair(f) {
			return m.adviceOnceFailed(f, in)
		}
		return f.NextStep
	}
	if a := m.state.Attempt; a != nil {
		if a.OpensTicket {
			return f.NextStep
		}
		if a.disturbs(f.Key, in) || f.Check == OwnCheck {
			return fmt.Sprintf("Wait: %s on %s is under way.", a.Strategy, a.Target)
		}
	}
	c, comes := m.comingRepair(f, ladders, in)
	if !comes {
		return adviceByHand(f, in)
	}
	r, refused := m.refusals[c.budget()]
	// No scheduler drains a node for a warning, so the wait for its permit may never end.
	mayNeverRun := c.Severity != check.Fatal && (m.passed(c, in.Now) || r.Guard == GuardPermit)
	switch {
	case c.OpensTicket, mayNeverRun:
		return f.NextStep
	case r.Cannot:
		return fmt.Sprintf("Drain the node and reboot it. %s cannot work here: %s.", c.Strategy, r.Refusal)
	case refused:
		return fmt.Sprintf("The agent runs %s on %s once this is out of the way: %s.", c.Strategy, c.Target, r.Refusal)
	case in.PauseWanted:
		return fmt.Sprintf("The agent runs %s on %s after `fabricwarden resume`.", c.Strategy, c.Target)
	}
	return fmt.Sprintf("Wait: the agent is about to run %s on %s.", c.Strategy, c.Target)
}

func (m *Machine) resetHasNotEnded() bool { return m.attemptTimedOut() || m.state.ResetHangs() }

// awaitsRepair tells the findings that are fatal, or that a reset which has not ended keeps standing.
func (m *Machine) awaitsRepair(f status.Finding) bool {
	return f.Severity == check.Fatal || (m.resetHasNotEnded() && f.Check == OwnCheck)
}

// comingRepair returns the repair that the agent is going to run for a finding, which may be that of another finding.
func (m *Machine) comingRepair(f status.Finding, ladders []ladder, in Input) (Candidate, bool) {
	if len(ladders) == 0 {
		return Candidate{}, false
	}
	first := m.rung(ladders[0], in.Now)
	own := slices.IndexFunc(ladders, func(l ladder) bool { return l.finding.Key == f.Key })
	// A reboot comes before any reset, and may leave nothing to reset.
	if first.Reboots && (own >= 0 || f.OnRequest != "") {
		return first, true
	}
	if own >= 0 {
		return m.rung(ladders[own], in.Now), true
	}
	// What a repair has left undone is settled along with the fault that the repair was for.
	leftUndone := f.Code == RepairUnproved.Code || (m.resetHasNotEnded() && m.awaitsRepair(f))
	return first, leftUndone && ladders[0].finding.Severity == check.Fatal
}

// adviceByHand does not send a person to a `repair` that can only be refused.
func adviceByHand(f status.Finding, in Input) string {
	if why := needsReboot(in); why != "" && callsForReset(f, in) {
		return "Drain the node and reboot it: " + why + ", and no reset is made until then."
	}
	return f.NextStep
}

// callsForReset tells the fatal findings whose cure is `fabricwarden repair`.
func callsForReset(f status.Finding, in Input) bool {
	if f.Check == OwnCheck || f.Severity != check.Fatal {
		return false
	}
	if f.Remedy == check.FabricReset || f.Remedy == check.GPUReset {
		return true
	}
	resetOnRequest := f.OnRequest == check.FabricReset && fabricUnit(in.Units) != ""
	return resetOnRequest || fabricNeedsStart(f, in.Units)
}

func (m *Machine) adviceOnceFailed(f status.Finding, in Input) string {
	const clearAll = "`fabricwarden clear`"
	curable := f.Severity == check.Fatal && rungsFor(f, in, repairs) != nil
	faultRemains := len(in.Findings) > 0 && in.Findings[0].Severity == check.Fatal
	untried := m.allowedSinceFailing(f, in)
	switch {
	case m.state.ticket() == TicketOpened:
		return "The node was handed over to the site's command, and stays out of service. " +
			"Once it is repaired, run " + clearAll + "."
	case m.state.ticket() == TicketFailed:
		return fmt.Sprintf("See whether the site's command did its work. If not, mend it and run "+
			"`fabricwarden repair --strategy %s`. Once the node is repaired, run %s.", m.state.Incident.Rung, clearAll)
	case m.resetHasNotEnded():
		return "The reset has not ended, and nothing can be put back until it does. Reboot the node, then run " +
			clearAll + "."
	case f.Check == OwnCheck && faultRemains:
		return m.adviceOnceFailed(in.Findings[0], in)
	case untried != "":
		return fmt.Sprintf("Run %s, and the agent starts again, with %s now allowed too.", clearAll, untried)
	case curable && m.hasRebooted():
		return "Not even a reboot has cured it. Send `fabricwarden report` to the vendor, " +
			"and once the node is repaired, run " + clearAll + "."
	case curable:
		return "The agent has no repair left to try. Mend any cause that the evidence names, or else drain the node " +
			"and reboot it. Then run " + clearAll + "."
	case f.Code == RepairUnproved.Code, health.CameBack(f):
		// Their own next steps end with `clear`.
		return f.NextStep
	}
	return f.NextStep + " Afterwards run " + clearAll + "."
}

func (m *Machine) hasRebooted() bool {
	if m.state.Incident == nil {
		return false
	}
	return slices.ContainsFunc(m.state.Incident.Tried, func(t Tried) bool { return named(t.Strategy).Reboots })
}

// allowedSinceFailing names a rung for the finding that lies above the last one tried, or returns "".
func (m *Machine) allowedSinceFailing(f status.Finding, in Input) check.Remedy {
	i := m.state.Incident
	if i == nil || !slices.Contains(i.Findings, f.Key) {
		return ""
	}
	for _, c := range rungsFor(f, in, m.allowed) {
		if height(c.Strategy) > height(i.Rung) && !m.passed(c, in.Now) {
			return c.Strategy
		}
	}
	return ""
}
