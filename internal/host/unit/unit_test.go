package unit

import (
	"bytes"
	"slices"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/journal"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

func TestPhase(t *testing.T) {
	for _, c := range []struct {
		state State
		want  Phase
	}{
		{State{Active: "reloading"}, Running},
		{State{Active: Failed, Result: "signal"}, Crashed},
		{State{Active: Failed, Result: "timeout", Started: 5, Up: 3}, Crashed},
		{State{Active: Failed, Result: "timeout", Started: 5, Up: 6}, Stopped},
		{State{Active: Failed, Result: "exit-code", Started: 5, Up: 6, Exited: 7, Down: 8}, Crashed},
		{State{Active: Failed, Result: "exit-code", Started: 5, Up: 6, Down: 7, Exited: 8}, Stopped},
		{State{Active: Failed, Result: "watchdog", Started: 5, Up: 6, Down: 7, Exited: 8}, Crashed},
		{State{Active: Failed, Result: "exit-code", Up: 2, Down: 3, Started: 5, Exited: 8}, Crashed},
		{State{Active: Deactivating, Result: "signal"}, Crashed},
		{State{Active: Deactivating, Result: "signal", AutoRestart: true}, Restarting},
		{State{Active: Deactivating, Result: "timeout", JobQueued: true}, Stopped},
		{State{Active: Failed, Sub: "failed-before-auto-restart"}, Restarting},
		{State{Active: Activating, Sub: "auto-restart"}, Restarting},
		{State{Active: Inactive, FileState: "enabled", JobQueued: true}, Starting},
		{State{Active: Inactive, FileState: "enabled"}, NeverStarted},
		{State{Active: Inactive, FileState: "enabled", Started: 1}, Stopped},
		{State{Active: Inactive, FileState: "disabled"}, Stopped},
	} {
		if got := c.state.Phase(); got != c.want {
			t.Errorf("%+v: got %d, want %d", c.state, got, c.want)
		}
	}
}

const journalOutput = `{"__MONOTONIC_TIMESTAMP":"5","MESSAGE":"plain"}
{"__MONOTONIC_TIMESTAMP":"6","MESSAGE":[104,105,27,255]}
{"__MONOTONIC_TIMESTAMP":"7","MESSAGE":null}
{"__MONOTONIC_TIMESTAMP":"8","MESS`

// parseJournal returns the entries that come before any damage in the output.
func parseJournal(out []byte) []Entry {
	var entries []Entry
	_ = journal.Decode(bytes.NewReader(out), entriesTo(func(entry Entry) { entries = append(entries, entry) }))
	return entries
}

func TestJournalMessagesOfEveryShape(t *testing.T) {
	var got []string
	for _, entry := range parseJournal([]byte(journalOutput)) {
		got = append(got, entry.Text)
	}
	if !slices.Equal(got, []string{"plain", "hi??", ""}) {
		t.Errorf("%q", got)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(journalOutput))
	f.Fuzz(func(t *testing.T, out []byte) {
		for _, entry := range parseJournal(out) {
			if entry.Text != text.Line(entry.Text) || entry.At < 0 {
				t.Errorf("%+v", entry)
			}
		}
	})
}
