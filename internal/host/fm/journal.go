package fm

import (
	"context"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// followAgain is how long the polls alone read the journal after journalctl has ended.
const followAgain = time.Minute

// identifiers are the names under which Fabric Manager and its start script write to the journal.
var identifiers = []string{Daemon, "nvidia-fabricmanager", startScript}

func (l *Log) readJournal(ctx context.Context) error {
	if l.source.Unit == "" {
		return nil
	}
	query := unit.Query{Unit: l.source.Unit, Identifiers: identifiers, After: l.journalCursor}
	return l.journal(ctx, query, func(entry unit.Entry) {
		l.journalCursor = entry.Cursor
		for _, kind := range l.kinds(entry.Text, entry.Error) {
			l.note(Message{kind, entry.At, entry.Text})
		}
	})
}

// WatchJournal calls changed when the journal of a unit has news for Read, until ctx ends. Read does not depend on it.
func (l *Log) WatchJournal(ctx context.Context, name string, changed func()) {
	var last Message
	each := func(entry unit.Entry) {
		for _, kind := range l.kinds(entry.Text, entry.Error) {
			// Each line that a rule matches may be the one that completes its count.
			if l.rules != nil || (kind != "" && kind != last.Kind) || entry.At.Sub(last.At) >= errorPause {
				last = Message{Kind: kind, At: entry.At}
				changed()
			}
		}
	}
	for {
		_ = l.journal(ctx, unit.Query{Unit: name, Identifiers: identifiers, Follow: true}, each) // Read reports errors
		if !clock.Sleep(ctx, l.clock, followAgain) {
			return
		}
	}
}
