package site

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/time/rate"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

const (
	// Each poll for a matching line saves the state, so a flood gets wakeBurst of them and then one a second.
	wakeBurst = 10
	// quotedMatches is how many lines are evidence.
	quotedMatches = 3
)

// rules applies the [log_rules.NAME] tables.
type rules struct {
	env    *board.Env
	tables []*site.LogRule
	// kernel and fmLog are nil unless a rule reads them.
	kernel *kmsg.Reader
	fmLog  *board.FMLog
	// fmProcess is Fabric Manager's, as it was last found.
	fmProcess proc.Process
}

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

func newRules(env *board.Env) *rules {
	r := &rules{env: env, tables: env.Site.LogRules}
	if env.Kernel().Rules != nil {
		r.kernel = env.Kernel().Reader(kmsg.RuleMatch)
	}
	if matcher := env.Site.Matcher(site.FabricManager); matcher != nil {
		r.fmLog = env.FollowFM(fm.NewRuleLog(env.Files, env.JournalStream, env.Clock, matcher))
	}
	return r
}

func (r *rules) watch(ctx context.Context, wake func()) {
	limit := rate.NewLimiter(1, wakeBurst)
	limited := func() {
		if limit.Wait(ctx) == nil {
			wake()
		}
	}
	var waits []func()
	if r.kernel != nil {
		waits = append(waits, func() { r.kernel.Watch(ctx, limited) })
	}
	if r.fmLog != nil {
		waits = append(waits, func() { r.fmLog.Watch(ctx, limited) })
	}
	follow.All(waits...)
}

// observe adds the rules' findings to a report, and returns what is to be saved.
func (r *rules) observe(ctx context.Context, poll *board.Poll, saved rulesMemory, report *check.Report) rulesMemory {
	m := r.resume(saved, report)
	matches := map[string][]match{}
	kernelMoved := r.readKernel(poll, &m, matches)
	r.readFM(ctx, poll, &m, matches)
	for _, table := range r.tables {
		rule, found := m.Rules[table.Name], matches[table.Name]
		if found == nil {
			continue
		}
		times := slices.Clone(rule.Times)
		for _, line := range found {
			times = append(times, line.at)
		}
		slices.Sort(times)
		times = times[max(0, len(times)-table.Count):]
		// The finding stands for as long as the oldest of these lines is within the window.
		if len(times) == table.Count && r.env.Clock.Now().Sub(times[0]) < table.Window {
			report.Observations = append(report.Observations, observeRule(table, times[0], found))
		}
		// Lines that the cursor has not passed come again.
		if table.Source != site.Kernel || kernelMoved {
			m.Rules[table.Name] = savedRule{rule.Table, times}
		}
	}
	return m
}

// resume ends the findings of the rules that have changed or gone. If any is new, the logs are read again.
func (r *rules) resume(saved rulesMemory, report *check.Report) rulesMemory {
	m := rulesMemory{Rules: map[string]savedRule{}}
	for _, table := range r.tables {
		m.Rules[table.Name] = savedRule{Table: fingerprint(table.Pattern, string(table.Source), string(table.Severity),
			strconv.Itoa(table.Count), table.Window.String())}
	}
	kept := 0
	for name, rule := range saved.Rules {
		if m.Rules[name].Table == rule.Table {
			kept++
		} else {
			report.Unwatched = append(report.Unwatched, check.Entity(name))
		}
	}
	if kept < len(m.Rules) {
		return m
	}
	for name := range m.Rules {
		m.Rules[name] = saved.Rules[name]
	}
	if r.kernel != nil {
		m.Kernel = saved.Kernel
	}
	if r.fmLog != nil {
		m.FM = saved.FM
	}
	return m
}

func (r *rules) readKernel(poll *board.Poll, m *rulesMemory, matches map[string][]match) (moved bool) {
	if r.kernel == nil {
		return false
	}
	reading, err := r.kernel.Read(m.Kernel)
	poll.Note(source.KernelLog, err)
	for name, events := range reading.Matches {
		for _, e := range events {
			matches[name] = append(matches[name], match{e.At, e.Line})
		}
	}
	moved, m.Kernel = reading.Cursor != m.Kernel, reading.Cursor
	return moved
}

func (r *rules) readFM(ctx context.Context, poll *board.Poll, m *rulesMemory, matches map[string][]match) {
	if r.fmLog == nil || !poll.Hardware.HasGPUs() {
		return
	}
	u, _ := poll.Unit(ctx, r.env.FabricUnit) // without an answer it is the last known state
	process, alive := r.env.Procs.Get(r.fmProcess.PID)
	if !alive || process.Started != r.fmProcess.Started {
		process, _, _ = r.env.Procs.Find(fm.Process(r.env.FabricUnit))
	}
	r.fmProcess = process
	inContainer := poll.Hardware.Driver.InContainer && u.MainPID == 0
	config, err := fm.ReadConfig(r.env.Files, fm.Launch{Unit: u.State, PID: process.PID, InContainer: inContainer})
	poll.Note(source.FMLog, err)
	reading, _, _ := r.fmLog.Read(ctx, poll, config, process, m.FM, 0)
	m.FM = reading.Digest
	m.FM.Latest, m.FM.Errors = nil, nil // only the place in the log is needed
	for _, table := range r.tables {
		for _, e := range reading.Unreported {
			if e.Kind == fm.RuleKind(table.Name) {
				matches[table.Name] = append(matches[table.Name], match{e.At, e.Text})
			}
		}
	}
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
