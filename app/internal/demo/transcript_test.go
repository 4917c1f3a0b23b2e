package demo_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
)

var transcripts = flag.String("transcripts", "",
	"write all that happens in each scenario and history into `FOLDER`, to compare two commits with diff -r")

// transcribed returns a stage that writes to the test's transcript, or to otherwise if none was asked for.
func transcribed(t *testing.T, otherwise io.Writer) demo.Stage {
	t.Helper()
	if *transcripts == "" {
		return demo.Stage{Screen: render.On(otherwise), Settle: demo.SettleInBubble}
	}
	file, err := os.Create(filepath.Join(*transcripts, filepath.Base(t.Name())+".txt"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	var shown string
	atRest := func(s status.Status) {
		if now := describe(s); now != shown {
			shown = now
			_, _ = io.WriteString(file, now)
		}
	}
	return demo.Stage{Screen: render.On(file), Settle: demo.SettleInBubble, AtRest: atRest}
}

// describe has the parts of a status that no transition shows.
func describe(s status.Status) string {
	var b strings.Builder
	fmt.Fprintf(&b, "    status %s, paused %v, grace %v, recovery %+v\n", s.Verdict, s.Paused, s.InGrace, s.Recovery)
	for _, c := range s.Checks {
		if c.Verdict != status.Healthy && c.Verdict != status.NotApplicable {
			fmt.Fprintf(&b, "    check %s %s: %s\n", c.Name, c.Verdict, c.Reason)
		}
	}
	for _, f := range s.Findings {
		fmt.Fprintf(&b, "    finding %s %s since %s, remedy %s, jobs %v, evidence %q: %s\n",
			f.Code, f.Entity, f.Since.Format(time.TimeOnly), f.Remedy, f.Jobs, f.Evidence, f.NextStep)
	}
	for _, f := range s.Pending {
		fmt.Fprintf(&b, "    pending %s %s\n", f.Code, f.Entity)
	}
	return b.String()
}
