package repair

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// Question is what the permit command is given on its standard input.
type Question struct {
	recovery.Candidate
	DryRun bool `json:"dry_run"`
}

func (p *Plan) addPermit(ctx context.Context, env Env, dryRun bool) {
	switch {
	case len(env.Config.Permit) > 0:
		p.addGuard(recovery.GuardPermit, "the permit command agrees", askPermit(ctx, env, dryRun))
	case env.repair.Reboots:
		p.addGuard(recovery.GuardPermit, "", errors.New("none is set, and a reboot needs one"))
	default:
		unset := recovery.GuardResult{Guard: recovery.GuardPermit, Detail: "none is set", Unset: true}
		p.guards = append(p.guards, unset)
	}
}

func askPermit(ctx context.Context, env Env, dryRun bool) error {
	question, _ := json.Marshal(Question{env.repair, dryRun})
	ask := command.Command{Argv: env.Config.Permit, Stdin: question, Timeout: env.Config.CommandTimeout}
	if dryRun {
		ask.Env = []string{"FABRICWARDEN_DRY_RUN=1"}
	}
	if _, err := env.Run(ctx, ask); err != nil {
		return fmt.Errorf("the permit command said no: %w", err)
	}
	return nil
}
