package site

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// quotedMatches is how many lines are evidence.
const quotedMatches = 3

// rulesMemory is saved as one, so that each line counts once.
type rulesMemory struct {
	Kernel kmsg.Cursor          `json:"kernel,omitzero"`
	FM     fm.Digest            `json:"fm,omitzero"`
	Rules  map[string]savedRule `json:"rules,omitempty"`
}

type savedRule struct {
	Table uint32 `json:"table"`
	// Times are those of the latest lines, oldest first.
	Times []check.Uptime `json:"times,omitempty"`
}

// match is a line that a rule has matched.
type match struct {
	at   check.Uptime
	line string
}

func readsLog(tables []*site.LogRule, log site.Log) bool {
	return slices.ContainsFunc(tables, func(table *site.LogRule) bool { return table.Source == log })
}

func readsFabricLog(s *facts.Snapshot) bool {
	return readsLog(s.Settings.Site.LogRules, site.FabricManager) && s.Hardware.HasGPUs()
}

// observeRules adds the findings of the [log_rules.NAME] tables to a report, and returns what is to be saved.
func observeRules(s *facts.Snapshot, saved rulesMemory, report *check.Report) rulesMemory {
	tables := s.Settings.Site.LogRules
	m, ended := resume(tables, saved)
	report.Unwatched = ended

	cursorBefore := m.Kernel
	if readsLog(tables, site.Kernel) {
		m.Kernel = s.Kernel.Value.Cursor
	}
	if readsFabricLog(s) {
		// Only the place in the log is saved, and not what the lines said.
		m.FM = s.FabricManager.Log.Value.Digest
		m.FM.Latest = nil
		m.FM.Errors = nil
	}

	for _, table := range tables {
		found := matchesOf(s, table)
		if found == nil {
			continue
		}
		rule := m.Rules[table.Name]
		times := slices.Clone(rule.Times)
		for _, line := range found {
			times = append(times, line.at)
		}
		slices.Sort(times)
		times = times[max(0, len(times)-table.Count):]
		// The finding stands for as long as the oldest of these lines is within the window.
		if len(times) == table.Count && s.At.Sub(times[0]) < table.Window {
			report.Observations = append(report.Observations, observeRule(table, times[0], found))
		}
		// Lines that the kernel log's cursor has not passed come again, and must not be counted twice.
		comeAgain := table.Source == site.Kernel && m.Kernel == cursorBefore
		if !comeAgain {
			m.Rules[table.Name] = savedRule{rule.Table, times}
		}
	}
	return m
}

// resume returns the part of the saved memory that still belongs to the tables, and the rules that have changed or
// gone, whose findings must end. If any rule is new, nothing is kept, so that the logs are read again.
func resume(tables []*site.LogRule, saved rulesMemory) (m rulesMemory, ended []check.Entity) {
	m.Rules = map[string]savedRule{}
	for _, table := range tables {
		m.Rules[table.Name] = savedRule{Table: fingerprint(table.Pattern, string(table.Source), string(table.Severity),
			strconv.Itoa(table.Count), table.Window.String())}
	}
	kept := 0
	for name, rule := range saved.Rules {
		if m.Rules[name].Table == rule.Table {
			kept++
		} else {
			ended = append(ended, check.Entity(name))
		}
	}
	if kept < len(m.Rules) {
		return m, ended
	}
	for name := range m.Rules {
		m.Rules[name] = saved.Rules[name]
	}
	if readsLog(tables, site.Kernel) {
		m.Kernel = saved.Kernel
	}
	if readsLog(tables, site.FabricManager) {
		m.FM = saved.FM
	}
	return m, ended
}

// matchesOf returns the lines that a rule has matched since the saved place in its log, oldest first.
func matchesOf(s *facts.Snapshot, table *site.LogRule) []match {
	var found []match
	for _, e := range s.Kernel.Value.Matches[table.Name] {
		found = append(found, match{e.At, e.Line})
	}
	for _, e := range s.FabricManager.Log.Value.Unreported {
		if e.Kind == fm.RuleKind(table.Name) {
			found = append(found, match{e.At, e.Text})
		}
	}
	return found
}

func observeRule(table *site.LogRule, since check.Uptime, found []match) check.Observation {
	o := check.Observation{
		Code: ruleMatches.Code, Entity: check.Entity(table.Name), Kind: check.EntityDevice,
		At: since, Rule: once(table.Window), Severity: table.Severity, NextStep: text.Line(table.NextStep),
		Message: found[len(found)-1].line,
	}
	if table.Count > 1 {
		window := text.Duration(table.Window)
		o.Message = text.Line(fmt.Sprintf("%d lines within %s, such as: %s", table.Count, window, o.Message))
	}
	for _, line := range found[max(0, len(found)-quotedMatches):] {
		o.Evidence = append(o.Evidence, line.line)
	}
	o.Evidence = slices.Compact(o.Evidence)
	return o
}
