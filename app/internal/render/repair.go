package render

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Outcome writes how a `repair` ended.
func (s Screen) Outcome(o recovery.Outcome, dryRun bool) {
	switch {
	case o.Ladder != nil:
		s.ladder(o)
		return
	case dryRun && o.Strategy != "":
		s.Line(fmt.Sprintf("%s on %s would:", o.Strategy, o.Target))
		s.plan(o)
	default:
		passes := func(r recovery.GuardResult) bool { return r.Refusal == "" }
		s.guards(slices.DeleteFunc(slices.Clone(o.Guards), passes))
	}
	switch {
	case o.Result == status.Refused && o.Guards != nil:
		s.Line("\nRefused. Nothing was changed.")
	case dryRun && o.Guards != nil:
		s.Line("\nNo guard refuses. Nothing was changed.")
	default:
		s.Line(text.Line(o.Message))
	}
}

func (s Screen) ladder(o recovery.Outcome) {
	for i, rung := range o.Ladder {
		allowed := s.Paint(Yellow, "not allowed")
		if rung.Allowed {
			allowed = s.Paint(Green, "allowed")
		}
		s.Line(s.Paint(Bold, fmt.Sprintf("Rung %d: %s", i+1, rung.Strategy)), ", ", allowed)
		if rung.Target == "" {
			s.Line("It would not run now: ", text.Line(rung.Message))
		} else {
			s.Line(fmt.Sprintf("On %s it would:", rung.Target))
			s.plan(rung.Outcome)
		}
		s.Line()
	}
	switch {
	case o.Strategy == "":
		s.Line(text.Line(o.Message))
	case o.Result == status.Refused:
		s.Line(fmt.Sprintf("`fabricwarden repair` would try %s on %s, and be refused: %s.",
			o.Strategy, o.Target, text.Line(o.Message)))
	default:
		s.Line(fmt.Sprintf("`fabricwarden repair` would run %s on %s.", o.Strategy, o.Target))
	}
	s.Line("Nothing was changed.")
}

func (s Screen) plan(o recovery.Outcome) {
	for i, step := range o.Steps {
		s.Line(fmt.Sprintf("%2d. %s", i+1, text.Line(step)))
	}
	s.Line()
	s.guards(o.Guards)
}

func (s Screen) guards(results []recovery.GuardResult) {
	var rows [][]string
	for _, r := range results {
		row := []string{string(r.Guard), "passes", r.Detail}
		switch {
		case r.Cannot:
			row[1] = "refuses"
			row[2] = text.Line(r.Refusal) + " (waiting does not help)"
		case r.Refusal != "":
			row[1] = "refuses"
			row[2] = text.Line(r.Refusal)
		case r.Unset:
			row[1] = "-"
		}
		rows = append(rows, row)
	}
	s.Table(rows, func(row, column int) Colour {
		return map[string]Colour{"refuses": Red, "passes": Green}[rows[row][column]]
	})
}

// Ladder is the table of the strategies in docs/recovery.md.
func Ladder() string {
	table := "| strategy | acts on | for | does | budget |\n|---|---|---|---|---|\n"
	for _, d := range recovery.Strategies {
		budget := "`max_attempts`"
		if d.Reboots {
			budget = "`max_reboots`"
		} else if d.OpensTicket {
			budget = "once an incident"
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s | %s |\n", d.Name, d.Scope, d.Cures, d.Does, budget)
	}
	return table
}
