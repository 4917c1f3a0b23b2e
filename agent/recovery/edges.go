package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
)

// Edge is one change of state that the machine may make.
type Edge struct {
	From, To status.Phase
	When     string
}

// Edges is the whole state machine.
var Edges = []Edge{
	{status.PhaseHealthy, status.Degraded, "a fatal or curable finding is confirmed"},
	{status.PhaseHealthy, status.Recovering, "an operator runs repair"},
	{status.Degraded, status.PhaseHealthy, "no such finding is left, and nothing is owed"},
	{status.Degraded, status.Recovering, "a strategy claims it and every guard passes"},
	{status.Degraded, status.Failed, "a fatal finding has used up the rungs that are allowed"},
	{status.Recovering, status.PhaseHealthy, "the repair is verified and proved"},
	{status.Recovering, status.Degraded, "the attempt failed, or findings or debts remain"},
	{status.Recovering, status.Failed, "the last rung failed, the node was handed over, or a failed node stays so"},
	{status.Failed, status.Recovering, "an operator runs clear or repair"},
}

// Diagram draws Edges in Mermaid, for the docs.
func Diagram() string {
	var b strings.Builder
	b.WriteString("stateDiagram-v2\n    [*] --> healthy\n")
	for _, e := range Edges {
		fmt.Fprintf(&b, "    %s --> %s: %s\n", e.From, e.To, e.When)
	}
	return b.String()
}

// move makes every change of state.
func (m *Machine) move(to status.Phase, why string) {
	from := m.state.Phase
	if from == to {
		return
	}
	if !slices.ContainsFunc(Edges, func(e Edge) bool { return e.From == from && e.To == to }) {
		panic(fmt.Sprintf("recovery has no edge from %s to %s", from, to))
	}
	m.state.Phase, m.state.Why = to, why
	m.changes = append(m.changes, status.Transition{
		Event: status.StateChanged, From: string(from), To: string(to),
		Message: fmt.Sprintf("Recovery went from %s to %s: %s.", from, to, why),
	})
}
