package site

import (
	"cmp"
	"fmt"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Configured is the condition of one script or log rule, as `explain` shows it.
type Configured struct {
	Name string
	check.Condition
}

// Explain describes each script and log rule. It leaves out a script's arguments, which may hold secrets.
func Explain(checks site.Checks) []Configured {
	var all []Configured
	add := func(c check.Condition, table site.Common, meaning string) {
		c.Severity = table.Severity
		c.Meaning = meaning
		c.NextStep = cmp.Or(text.Line(table.NextStep), c.NextStep)
		all = append(all, Configured{table.Name, c})
	}
	for _, s := range checks.Scripts {
		if len(s.Command) > 0 {
			add(scriptFails, s.Common, fmt.Sprintf("[scripts.%s] runs %s every %s, with %s exit codes.",
				s.Name, text.Line(s.Command[0]), text.Duration(s.Interval), s.ExitCodes))
		}
	}
	for _, r := range checks.LogRules {
		c := ruleMatches
		c.Rule.Count = r.Count
		c.Rule.Window = r.Window
		meaning := fmt.Sprintf("[log_rules.%s] looks in the %s log for %s", r.Name, r.Source, text.Line(r.Pattern))
		add(c, r.Common, meaning)
	}
	return all
}
