package strategy

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// SiteCommand is the name of the last strategy. No condition has it as its remedy.
const SiteCommand check.Remedy = "site-command"

// GuardCommand refuses if the command that a strategy runs is not set.
const GuardCommand status.Guard = "command"

// opSiteCommand is not resumable, so that a crash in it cannot open a second ticket.
const opSiteCommand recovery.Op = "site-command"

var siteCommand = &rung{
	Descriptor: recovery.Descriptor{
		Name: SiteCommand, Scope: recovery.ScopeNode, OptIn: true, HandsOver: true,
		Cures: "any fatal finding that is left, a worn-out GPU included",
		Does:  "runs `site_command` with the incident on its standard input, and keeps the node out of service",
	},
	lacks: lacksSiteCommand,
	claim: func(f status.Finding, _ []check.ResetUnit) (check.Entity, bool) {
		return check.Node, f.Code == "" || f.Severity == check.Fatal
	},
	prepare: prepareSiteCommand, run: runSiteCommand,
}

// Ticket is what the site's command is given on its standard input.
type Ticket struct {
	Host     string           `json:"host"`
	Summary  string           `json:"summary"`
	Findings []status.Finding `json:"findings"`
	// Jobs are those that any of the findings hit.
	Jobs    []check.Job       `json:"jobs"`
	Devices []check.Device    `json:"devices"`
	Node    map[string]string `json:"node"`
	Tried   string            `json:"tried"`
	// Evidence is the path of the tarball, or empty with the reason in EvidenceError.
	Evidence      string `json:"evidence"`
	EvidenceError string `json:"evidence_error,omitempty"`
}

func lacksSiteCommand(r config.Recovery) error {
	return cannotIf(len(r.SiteCommand) == 0, nil, "[recovery] site_command is not set")
}

func prepareSiteCommand(ctx context.Context, env Env, c recovery.Candidate) Plan {
	plan := Plan{Steps: []recovery.Step{{Op: opSiteCommand, Text: "save a report, and run site_command"}}}
	plan.addGuard(GuardCommand, "site_command is set", lacksSiteCommand(env.Config))
	if c.Trigger.Entity.GPUs() == nil { // a GPU's fault is not the administrator's doing
		plan.addGuard(GuardUnit, nobodyStoppedFabric, fabricStoppedOnPurpose(ctx, env, c))
	}
	return plan
}

func runSiteCommand(ctx context.Context, env Env, _ recovery.Task) error {
	if err := lacksSiteCommand(env.Config); err != nil {
		return notStarted(err)
	}
	s := env.Status()
	ticket := Ticket{
		Host: platform.HostName(env.Files), Summary: status.Status{Verdict: s.Verdict, Findings: s.Findings}.Headline(),
		Findings: s.Findings, Jobs: []check.Job{}, Devices: append([]check.Device{}, s.Devices...),
		Node: s.Node, Tried: s.Recovery.Tried,
	}
	for _, f := range s.Findings {
		for _, job := range f.Jobs {
			if !slices.Contains(ticket.Jobs, job) {
				ticket.Jobs = append(ticket.Jobs, job)
			}
		}
	}
	// A ticket with no evidence is better than none.
	var err error
	if ticket.Evidence, err = env.SaveReport(ctx); err != nil {
		ticket.Evidence, ticket.EvidenceError = "", err.Error()
	}
	stdin, _ := json.Marshal(ticket)
	// It is never run again, so an agent that is stopping lets it finish if it can.
	_, err = env.Run(context.WithoutCancel(ctx), command.Command{
		Argv: env.Config.SiteCommand, Stdin: append(stdin, '\n'), Timeout: env.Config.CommandTimeout,
	})
	return err
}
