// Package site runs a site's own checks: its scripts, and its rules for the logs.
package site

import (
	"context"
	"hash/crc32"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// Name is that of the check and its table.
const Name = "site"

// Plugin is the check.
type Plugin struct {
	env     *board.Env
	scripts []*script
	rules   *rules
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	p := &Plugin{env: env, rules: newRules(env)}
	for _, table := range env.Site.Scripts {
		p.scripts = append(p.scripts, newScript(env, table))
	}
	return p
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch runs the scripts and follows the logs.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	waits := []func(){func() { p.env.Watch(ctx, wake) }, func() { p.rules.watch(ctx, wake) }}
	for _, s := range p.scripts {
		waits = append(waits, func() { s.keepRunning(ctx, wake) })
	}
	follow.All(waits...)
}

type memory struct {
	Scripts map[string]savedResult `json:"scripts,omitempty"`
	Rules   rulesMemory            `json:"rules,omitzero"`
}

// fingerprint tells whether what was saved still belongs to the same table.
func fingerprint(keys ...string) uint32 { return crc32.ChecksumIEEE(board.Encode(keys)) }

// Observe never waits for a script.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil {
		return check.Report{}, err
	}
	saved := board.Decode[memory](req.Memory)
	report := check.Report{NotApplicable: p.scripts == nil && p.env.Site.LogRules == nil}
	report.Summary = text.Count(len(p.scripts), "script") + ", " + text.Count(len(p.env.Site.LogRules), "log rule")
	m := memory{Scripts: map[string]savedResult{}, Rules: p.rules.observe(ctx, poll, saved.Rules, &report)}
	for _, s := range p.scripts {
		m.Scripts[s.Name] = s.observe(req, saved.Scripts[s.Name], &report)
	}
	if !report.NotApplicable {
		report.Memory = board.Encode(m)
	}
	return poll.Finish(report), nil
}
