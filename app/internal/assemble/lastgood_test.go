package assemble_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
)

const good = "interval = '7s'\nrecovery.allow = ['fabric-reset']\n"

// brokenAfter returns a configuration file that was good, and now has a mistake.
func brokenAfter(t *testing.T, ran, keptCopy bool, mistake string) string {
	t.Helper()
	dir := t.TempDir()
	main := filepath.Join(dir, "config.toml")
	write := func(top string) error {
		return os.WriteFile(main, fmt.Appendf(nil, "%s\n[paths]\nstate = %q\n", top, dir), 0o644)
	}
	written := write(good)
	first, problem, err := assemble.LoadOrFallBack(main)
	if ran && err == nil {
		err = store.In(dir).Write(store.Fresh())
	}
	if keptCopy && err == nil {
		err = assemble.KeepLastGood(nil).Send(t.Context(), report.Update{Config: first})
	}
	if err = errors.Join(written, err, write(mistake)); err != nil || problem != "" {
		t.Fatal(problem, err)
	}
	return main
}

func TestAMistakeDoesNotEndTheWatching(t *testing.T) {
	for name, c := range map[string]struct {
		ranBefore, keptCopy bool
		mistake, want       string
		interval            time.Duration
	}{
		"a wrong key":           {true, true, "intervall = '9s'", "the last one that loaded", 7 * time.Second},
		"no TOML":               {true, true, "interval = 9s", "the last one that loaded", 7 * time.Second},
		"an upgrade":            {true, false, good + "setle = '9s'", "the part of it that can", 7 * time.Second},
		"an upgrade, no check":  {true, false, good + "checks.drivr.enabled = true", "the defaults", 30 * time.Second},
		"a node that never ran": {false, false, "intervall = '9s'", "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			main := brokenAfter(t, c.ranBefore, c.keptCopy, c.mistake)
			// The second start shows that a fallback is never kept as a good configuration.
			for range 2 {
				got, problem, err := assemble.LoadOrFallBack(main)
				if (err != nil) != (c.want == "") {
					t.Fatal("got", err)
				} else if err != nil {
					return
				}
				if !strings.Contains(problem, c.want) || got.Interval != c.interval || got.Recovery.Allow != nil {
					t.Errorf("got %s, %v, %s", got.Interval, got.Recovery.Allow, problem)
				}
				_ = assemble.KeepLastGood(got).Send(t.Context(), report.Update{Config: got})
			}
		})
	}
}
