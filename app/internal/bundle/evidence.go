package bundle

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/atomicfile"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

const (
	// keptEvidence is how many bundles of each kind are kept in the state folder.
	keptEvidence = 5
	// evidenceDelay lets the lines that follow a fault arrive, and keeps the work away from its first reports.
	evidenceDelay = time.Second
	// evidenceEvery keeps a finding that comes and goes from pushing out the evidence of others.
	evidenceEvery = time.Hour
)

// SaveEvidence keeps a bundle from before a reset or a reboot in the state folder.
func SaveEvidence(ctx context.Context, c Contents) error {
	_, err := keep(ctx, "before-reset-", c)
	return err
}

// SaveForTicket keeps a bundle that no later reset removes, and returns its path.
func SaveForTicket(ctx context.Context, c Contents) (string, error) {
	c.PreviousBoot = true
	return keep(ctx, "handed-over-", c)
}

// Output keeps a bundle when a fatal finding is confirmed.
func Output(latest func(context.Context) (Contents, error), log *slog.Logger) report.Output {
	saved := map[status.Key]time.Time{}
	send := func(ctx context.Context, u report.Update) error {
		maps.DeleteFunc(saved, func(_ status.Key, at time.Time) bool { return time.Since(at) >= evidenceEvery })
		t := u.Transition
		if t == nil || t.Event != status.FindingRaised || t.Finding.Severity != check.Fatal {
			return nil
		}
		if _, has := saved[t.Finding.Key]; has || !clock.Sleep(ctx, clock.System{}, evidenceDelay) {
			return nil
		}
		c, err := latest(ctx)
		if err == nil {
			_, err = keep(ctx, "finding-", c)
		}
		if err != nil {
			log.Warn("The evidence could not be saved.", "code", t.Finding.Code, "error", err)
			return nil // a second try would save another moment's
		}
		for _, f := range append([]status.Finding{*t.Finding}, c.Status.Findings...) {
			if f.Severity == check.Fatal {
				saved[f.Key] = time.Now()
			}
		}
		return nil
	}
	return report.Output{Name: "the evidence", Transitions: true, Send: send}
}

// Kept lists the bundles in a state folder.
func Kept(stateDir string) []string {
	names, _ := filepath.Glob(filepath.Join(stateDir, "evidence", "*.tar.gz"))
	return names
}

// keep removes the oldest bundle of that kind, once the new one is whole.
func keep(ctx context.Context, prefix string, c Contents) (string, error) {
	dir := filepath.Join(c.Config.StateDir, "evidence")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	name := filepath.Join(dir, prefix+c.Node.Clock.Wall().UTC().Format(NameFormat)+".tar.gz")
	// Each bundle has a name of its own, so no later write would remove the temporary file of a killed agent.
	strays, _ := filepath.Glob(filepath.Join(dir, "."+prefix+"*"))
	for _, stray := range strays {
		_ = os.Remove(stray)
	}
	var archive bytes.Buffer
	if err := write(ctx, &archive, c); err != nil {
		return "", err
	}
	if err := atomicfile.Write(name, archive.Bytes(), 0o600); err != nil {
		return "", err
	}
	// The new bundle is left out, because it sorts first if the clock has been set back.
	older, _ := filepath.Glob(filepath.Join(dir, prefix+"*.tar.gz"))
	older = slices.DeleteFunc(older, func(other string) bool { return other == name })
	excess := max(0, len(older)+1-keptEvidence)
	for _, oldest := range older[:excess] {
		_ = os.Remove(oldest)
	}
	return name, nil
}
