package unit

import (
	"context"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/journal"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	journalTimeout = 5 * time.Second
	syncTimeout    = 2 * time.Second
	journalLines   = "200"
	// streamTimeout ends a stream whose context has no deadline.
	streamTimeout = 24 * time.Hour
)

// Entry is one line of the journal.
type Entry struct {
	At   check.Uptime
	Text string
	// Error says that it was logged with the priority of an error, or a graver one.
	Error  bool
	Cursor string
}

// Journal returns the latest lines of this boot from a unit, oldest first, along with root's lines under
// the identifiers: journald cannot tell the unit of a process that has already exited.
type Journal func(ctx context.Context, name string, identifiers ...string) ([]Entry, error)

// ReadJournal is the Journal of the machine. It runs journalctl only when asked, which costs no memory in between.
func ReadJournal(ctx context.Context, name string, identifiers ...string) ([]Entry, error) {
	// A unit's last lines can still be on their way when systemd reports its end. Only root may wait for them.
	_, _ = command.Run(ctx, command.Command{Argv: []string{"journalctl", "--sync"}, Timeout: syncTimeout})
	args := append([]string{"--lines=" + journalLines}, Query{Unit: name, Identifiers: identifiers}.matches()...)
	var entries []Entry
	err := journal.Read(ctx, args, journalTimeout, entriesTo(func(entry Entry) { entries = append(entries, entry) }))
	return entries, err
}

// Query selects the same lines as a Journal does.
type Query struct {
	Unit        string
	Identifiers []string
	// After is the Cursor of the last entry that is not wanted. If it is empty, all of this boot are.
	After string
	// Follow waits for new entries, and passes on only those.
	Follow bool
}

// matches are on _SYSTEMD_UNIT and _UID, which only journald can set.
func (q Query) matches() []string {
	matches := []string{"_SYSTEMD_UNIT=" + q.Unit}
	for _, identifier := range q.Identifiers {
		matches = append(matches, "+", "_UID=0", "SYSLOG_IDENTIFIER="+identifier)
	}
	return matches
}

// JournalStream passes on the entries of a query, oldest first, however many there are.
type JournalStream func(ctx context.Context, q Query, each func(Entry)) error

// StreamJournal is the JournalStream of the machine.
func StreamJournal(ctx context.Context, q Query, each func(Entry)) error {
	var flags []string
	switch {
	case q.Follow:
		flags = []string{"--follow", "--lines=0"}
	case q.After != "":
		// --after-cursor would skip a wanted entry once the cursor's own has been vacuumed.
		flags = []string{"--cursor=" + q.After}
	}
	return journal.Read(ctx, append(flags, q.matches()...), streamTimeout, entriesTo(func(entry Entry) {
		readBefore := q.After != "" && entry.Cursor == q.After
		if !readBefore {
			each(entry)
		}
	}))
}

// The syslog facilities auth and authpriv, and the priorities from emerg to err.
var (
	authFacilities  = []journal.Text{"4", "10"}
	errorPriorities = []journal.Text{"0", "1", "2", "3"}
)

// entriesTo turns records into entries, and leaves out what su and its like log. Those programs run as root, under a
// name and with words that a user chose.
func entriesTo(each func(Entry)) func(journal.Record) bool {
	return func(record journal.Record) bool {
		if slices.Contains(authFacilities, record.Facility) {
			return true
		}
		each(Entry{
			At:     clock.FromMonotonic(record.Logged),
			Text:   text.Line(string(record.Message)),
			Error:  slices.Contains(errorPriorities, record.Priority),
			Cursor: record.Cursor,
		})
		return true
	}
}
