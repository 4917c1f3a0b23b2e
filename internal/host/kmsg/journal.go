package kmsg

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/journal"
)

const (
	journalTimeout = 30 * time.Second
	// missedID is the MESSAGE_ID with which journald says that it missed kernel messages itself.
	missedID = "e9bf28e6e834481bb6f48f548ad13606"
)

// Entry is a record of the kernel log as the journal has it.
type Entry struct {
	// Stamp is the record's own timestamp, in microseconds.
	Stamp uint64
	Line  string
	// Overrun marks an entry that is not a record, but journald's notice that it missed some before Stamp.
	Overrun bool
}

// Journal passes on the kernel's entries of this boot, newest first, until each returns false.
type Journal func(ctx context.Context, each func(Entry) bool) error

// ReadJournal is the Journal of the machine. Both matches are on fields that only journald can set.
func ReadJournal(ctx context.Context, each func(Entry) bool) error {
	args := []string{"--reverse", "_TRANSPORT=kernel", "+", "_TRANSPORT=driver", "MESSAGE_ID=" + missedID}
	return journal.Read(ctx, args, journalTimeout, func(r journal.Record) bool { return each(entryOf(r)) })
}

// entryOf leaves the line empty for a record that is not trusted, whose stamp still counts.
func entryOf(r journal.Record) Entry {
	if r.MessageID == missedID {
		return Entry{Stamp: r.Logged, Overrun: true}
	}
	// A record without a facility has the kernel's, which is 0.
	facility, err := strconv.ParseUint(cmp.Or(string(r.Facility), "0"), 10, 64)
	if err != nil || !trusted(facility) {
		return Entry{Stamp: r.KernelStamp}
	}
	if r.Identifier == "" || r.Identifier == "kernel" {
		return Entry{Stamp: r.KernelStamp, Line: string(r.Message)}
	}
	// journald has taken "NVRM:" for the name of a program.
	return Entry{Stamp: r.KernelStamp, Line: string(r.Identifier + ": " + r.Message)}
}
