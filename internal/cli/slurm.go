package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdjournal "github.com/coreos/go-systemd/v22/journal"
	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/control"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/slurm"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

func (a *app) slurm() *cobra.Command {
	cmd := &cobra.Command{
		Use: "slurm", Short: "Keep this node's state in Slurm in step with its health (root)",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(name, short string, run func(context.Context, slurm.Node, string) error) {
		cmd.AddCommand(&cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.lenient()
			if err != nil {
				return err
			}
			node := slurm.Node{Slurm: c.Slurm, Run: command.Run, Clock: clock.System{}, Say: func(line string) {
				// Slurm throws away what its scripts print.
				_ = sdjournal.Send(text.Line(line), sdjournal.PriWarning, map[string]string{"SYSLOG_IDENTIFIER": "fabricwarden-slurm"})
				screen(cmd).Line(text.Line(line))
			}}
			host, _ := os.Hostname()
			short, _, _ := strings.Cut(host, ".")
			node.NodeName = cmp.Or(node.NodeName, os.Getenv("SLURMD_NODENAME"), short)
			return run(cmd.Context(), node, c.RuntimeDir)
		}})
	}
	add("sync", "Drain or resume; for HealthCheckProgram and the hooks", a.slurmSync)
	add("prolog", "Fail unless the node is fit for a job; for Prolog", func(ctx context.Context, node slurm.Node, _ string) error {
		patience, cancel := context.WithTimeout(ctx, node.PrologWait)
		defer cancel()
		s, err := a.await(ctx, patience, func(s status.Status) bool {
			return s.Verdict.Usable() || (s.Verdict == status.Unhealthy && s.Recovery.State != status.Recovering)
		})
		if err != nil || s.Verdict.Usable() {
			return err
		}
		return node.Refuse(ctx, s)
	})
	add("permit", "Agree to a repair if the node is drained and idle; for [recovery] permit", func(ctx context.Context, node slurm.Node, _ string) error {
		return node.Permit(ctx, os.Getenv("FABRICWARDEN_DRY_RUN") != "")
	})
	add("release", "Clear the node and return it to service, once a person has dealt with it", func(ctx context.Context, node slurm.Node, _ string) error {
		reply, err := a.call(ctx, control.Request{Command: control.Clear}, nil)
		if err != nil {
			return err
		} else if !reply.Status.Verdict.Usable() {
			return errors.New("the node stays out of service; it is " + reply.Status.Headline())
		}
		return node.Sync(ctx, reply.Status, 0)
	})
	return cmd
}

func (a *app) slurmSync(ctx context.Context, node slurm.Node, runtimeDir string) error {
	s, err := a.latest(ctx)
	if err != nil {
		return err
	}
	if err = node.Sync(ctx, s, blindFor(s, runtimeDir)); err != nil {
		node.Say(err.Error())
	}
	if errors.Is(err, slurm.ErrTooMany) {
		return nil
	}
	return err
}

// blindFor keeps its own note of when the node was first found unknown, since the agent may be what is missing.
func blindFor(s status.Status, runtimeDir string) time.Duration {
	const note = "slurm-blind-since"
	if s.Verdict != status.Unknown || s.Paused {
		_ = os.Remove(filepath.Join(runtimeDir, note))
		return 0
	}
	now := clock.System{}.Now()
	since, noted := gpu.Load[check.Uptime](gpu.Dir(runtimeDir), note)
	if !noted {
		_ = os.MkdirAll(runtimeDir, 0o755)
		_ = gpu.Save(gpu.Dir(runtimeDir), note, now)
		return 0
	}
	if len(s.Checks) == 0 {
		return now.Sub(since)
	}
	// It may have seen again between two health checks.
	var longest time.Duration
	for _, c := range s.Checks {
		longest = max(longest, s.Observed.Sub(c.LastSuccess))
	}
	return min(longest, now.Sub(since))
}
