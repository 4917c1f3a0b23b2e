package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	a := m.state.Attempt
	hangs := m.stuck() || m.state.ResetHangs()
	own := slices.IndexFunc(ladders, func(l ladder) bool { return l.finding.Key == f.Key })
	// What a repair has left undone is settled along with the fault that it was for.
	follows := len(ladders) > 0 && ladders[0].finding.Severity == check.Fatal &&
		(f.Code == RepairUnproved.Code || (hangs && (f.Severity == check.Fatal || f.Check == OwnCheck)))
	// A reboot comes before any reset, and may leave nothing to reset.
	rebootComes := len(ladders) > 0 && m.rung(ladders[0], in.Now).Reboots
	switch {
	case m.state.Phase == status.Failed && (f.Severity == check.Fatal || (hangs && f.Check == OwnCheck)):
		return m.adviceOnceFailed(f, hangs, in)
	case m.state.Phase == status.Failed, a != nil && a.HandsOver:
		return f.NextStep
	case a != nil && (a.disturbs(f.Key, in) || f.Check == OwnCheck):
		return fmt.Sprintf("Wait: %s on %s is under way.", a.Strategy, a.Target)
	case (own < 0 && follows) || (rebootComes && (own >= 0 || f.OnRequest != "")):
		own = 0
	case own < 0:
		return m.adviceByHand(f, in)
	}
	c := m.rung(ladders[own], in.Now)
	switch r, refused := m.refusals[c.budget()]; {
	case c.HandsOver, c.Severity != check.Fatal && m.passed(c, in.Now):
		return f.NextStep
	case c.Severity != check.Fatal && r.Guard == GuardPermit:
		return f.NextStep // no scheduler drains a node for a warning, so this wait may never end
	case r.Cannot:
		return fmt.Sprintf("Drain the node and reboot it. %s cannot work here: %s.", c.Strategy, r.Refusal)
	case refused:
		return fmt.Sprintf("The agent runs %s on %s once this is out of the way: %s.", c.Strategy, c.Target, r.Refusal)
	case in.Paused:
		return fmt.Sprintf("The agent runs %s on %s after `fabricwarden resume`.", c.Strategy, c.Target)
	}
	return fmt.Sprintf("Wait: the agent is about to run %s on %s.", c.Strategy, c.Target)
}

// adviceByHand does not send a person to a `repair` that can only be refused.
func (m *Machine) adviceByHand(f status.Finding, in Input) string {
	if f.Check == OwnCheck || f.Severity != check.Fatal || !strings.Contains(f.NextStep, "`fabricwarden repair`") {
		return f.NextStep
	}
	asked := f
	asked.Remedy = cmp.Or(f.OnRequest, f.Remedy)
	switch why := needsReboot(in); {
	case why != "":
		return "Drain the node and reboot it: " + why + ", and no reset is made until then."
	case m.claims(asked, in, cures) == nil && !slices.ContainsFunc(in.Checks, status.Check.Unavailable):
		return "The agent has no repair for this on such a node. Mend what the evidence names, " +
			"then drain the node and reboot it. If it stays, send `fabricwarden report` to the vendor."
	}
	return f.NextStep
}

func (m *Machine) adviceOnceFailed(f status.Finding, hangs bool, in Input) string {
	const clearAll = "`fabricwarden clear`"
	rebooted := m.state.Incident != nil && slices.ContainsFunc(m.state.Incident.Tried, func(t Tried) bool {
		i := m.height(t.Strategy)
		return i >= 0 && Describe(m.stack[i]).Reboots
	})
	curable := func(f status.Finding) bool { return f.Severity == check.Fatal && m.claims(f, in, cures) != nil }
	untried := m.allowedSinceFailing(f, in)
	switch {
	case m.state.handOver() == Done:
		return "The node was handed over to the site's command, and stays out of service. " +
			"Once it is repaired, run " + clearAll + "."
	case m.state.handOver() != "":
		return fmt.Sprintf("See whether the site's command did its work. If not, mend it and run "+
			"`fabricwarden repair --strategy %s`. Once the node is repaired, run %s.", m.state.Incident.Rung, clearAll)
	case hangs:
		return "The reset has not ended, and nothing can be put back until it does. Reboot the node, then run " +
			clearAll + "."
	case f.Check == OwnCheck && len(in.Findings) > 0 && in.Findings[0].Severity == check.Fatal:
		return m.adviceOnceFailed(in.Findings[0], hangs, in)
	case untried != "":
		return fmt.Sprintf("Run %s, and the agent starts again, with %s now allowed too.", clearAll, untried)
	case curable(f) && rebooted:
		return "Not even a reboot has cured it. Send `fabricwarden report` to the vendor, " +
			"and once the node is repaired, run " + clearAll + "."
	case curable(f):
		return "The agent has no repair left to try. Mend any cause that the evidence names, or else drain the node " +
			"and reboot it. Then run " + clearAll + "."
	case strings.Contains(f.NextStep, clearAll):
		return f.NextStep
	}
	return f.NextStep + " Afterwards run " + clearAll + "."
}

// allowedSinceFailing names a rung for the finding that lies above the last one tried, or returns "".
func (m *Machine) allowedSinceFailing(f status.Finding, in Input) check.Remedy {
	i := m.state.Incident
	if i == nil || !slices.Contains(i.Findings, f.Key) {
		return ""
	}
	for _, c := range m.claims(f, in, m.allowed) {
		if m.height(c.Strategy) > m.height(i.Rung) && !m.passed(c, in.Now) {
			return c.Strategy
		}
	}
	return ""
}
