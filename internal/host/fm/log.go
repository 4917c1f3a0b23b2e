package fm

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// errorPause is the least time between two polls for errors that no pattern knows. Each such poll saves the state.
const errorPause = 5 * time.Second

// ruleBacklog keeps a new rule from being tried on a gigabyte of old lines.
const ruleBacklog = 1 << 20

// Source says where Fabric Manager logs.
type Source struct {
	File string
	// Unit is set if its journal is read too.
	Unit string
	// PID and Started are those of its process, or zero.
	PID     int
	Started check.Uptime
}

// Reading is the log as of one read.
type Reading struct {
	Digest
	// Unreported are the errors that came after the digest which the read was given.
	Unreported []Error
	// Moved is a path to the file that Fabric Manager writes to, if that no longer has the log's name.
	Moved string
}

// Log follows what Fabric Manager logs, in its file and in the journal.
type Log struct {
	files   fs.FS
	journal unit.JournalStream
	clock   clock.Clock
	// rules, if set, choose the lines that matter instead.
	rules site.Matcher

	mu      sync.Mutex
	resumed bool
	source  Source
	digest  Digest
	errors  unreported
	// placed is the digest's count of lines when its cursors were set.
	placed int
	// lastRead is when the last complete read began, and zero before the first of this boot.
	lastRead, lastNews check.Uptime
	journalCursor      string

	// open are the files that are read, oldest first. Named has the log's name, and held is Fabric Manager's heldAs.
	open        []*logFile
	named, held *logFile
	heldAs      string
	// resumeFrom are the saved cursors, and resumeSince is when they were there.
	resumeFrom  []Cursor
	resumeSince check.Uptime

	// ahead is a Stale line that is dated in the future, and follows the last Configured line.
	ahead         Message
	sawConfigured bool
}

// NewLog makes a Log that reads nothing until it is asked to.
func NewLog(files fs.FS, journal unit.JournalStream, c clock.Clock) *Log {
	return &Log{files: files, journal: journal, clock: c}
}

// NewRuleLog makes a Log that notes the lines which a site's rules match, and no others. Each has its RuleKind.
// With no cursor to resume from, it starts at most ruleBacklog before the end of the file.
func NewRuleLog(files fs.FS, journal unit.JournalStream, c clock.Clock, rules site.Matcher) *Log {
	return &Log{files: files, journal: journal, clock: c, rules: rules, errors: unreported{apart: true}}
}

// kinds says what a line is noted as, and is nil for one that does not matter. An error that no pattern knows has the
// empty kind.
func (l *Log) kinds(line string, isError bool) []Kind {
	if l.rules != nil {
		var kinds []Kind
		for _, name := range l.rules([]byte(strings.TrimSpace(line))) {
			kinds = append(kinds, RuleKind(name))
		}
		return kinds
	}
	if kind, known := Classify(line); known || isError || levelOf(line) == failing {
		return []Kind{kind}
	}
	return nil
}

// Read catches up with the log. The first call resumes from saved. It skips no backlog: if ctx ends first it
// returns an error, and the next call goes on from there.
func (l *Log) Read(ctx context.Context, source Source, saved Digest) (Reading, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.resumed {
		l.resume(source, saved)
	} else if source.File != l.source.File {
		l.closeAll()
		l.lastRead = 0
	}
	l.source = source
	if len(l.open) == 0 {
		l.adoptRotated()
	}
	l.adoptHeld()
	if err := l.readFiles(ctx); err != nil {
		return Reading{}, fmt.Errorf("cannot read Fabric Manager's log: %w", err)
	}
	l.adoptHeld()
	l.closeFormer()
	if err := l.readJournal(ctx); err != nil {
		return Reading{}, fmt.Errorf("cannot read the journal of %s: %w", source.Unit, err)
	}
	l.placeCursors()
	reading := Reading{Digest: l.digest, Unreported: l.errors.hand(saved.Noted, l.digest.Noted)}
	if l.held != l.named {
		reading.Moved = l.heldAs
	}
	return reading, nil
}

func (l *Log) resume(source Source, saved Digest) {
	l.resumed = true
	l.digest = saved
	l.placed = saved.Noted
	l.journalCursor = saved.Journal
	l.resumeFrom = append(slices.Clone(saved.Former), saved.Cursor)
	l.resumeSince = saved.knownUntil()
	if cmp.Or(saved.File, source.File) == source.File {
		l.lastRead = l.resumeSince
	}
}

// Poll catches up with the files, and reports whether there is news for Read.
func (l *Log) Poll(ctx context.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.digest
	named := l.named
	if l.lastRead == 0 || l.readFiles(ctx) != nil {
		return false
	}
	meaningful := named != l.named || !maps.Equal(before.Latest, l.digest.Latest) ||
		(l.rules != nil && before.Noted != l.digest.Noted)
	if !meaningful && (before.Noted == l.digest.Noted || l.clock.Now().Sub(l.lastNews) < errorPause) {
		return false
	}
	l.lastNews = l.clock.Now()
	return true
}

// Close closes the files. A later Read resumes from the digest that it is given.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeAll()
	l.resumed = false
	l.lastRead = 0
	l.errors = unreported{apart: l.errors.apart}
}

func (l *Log) closeAll() {
	l.close(func(*logFile) bool { return true })
	l.named = nil
	l.held = nil
}

func (l *Log) readFiles(ctx context.Context) error {
	began := l.clock.Now()
	if err := l.adoptNamed(); err != nil {
		return err
	}
	for _, file := range l.open {
		if file.cursor.Offset > 0 && !file.has(file.cursor) {
			l.readCopy(ctx, file)
			file.cursor = Cursor{}
		}
		if err := l.readFile(ctx, file); err != nil {
			return err
		}
	}
	// A process that has run for a while wrote the last Configured line, and so whatever follows it.
	if l.ahead.Kind != "" && l.source.PID != 0 && began.Sub(l.source.Started) > clockSlack {
		l.note(l.ahead)
	}
	l.lastRead = began
	l.ahead = Message{}
	return nil
}

func (l *Log) readFile(ctx context.Context, file *logFile) error {
	began := l.clock.Now()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if file.since == 0 && file.cursor.Offset == 0 {
		file.skipEarlierBoots(info.Size(), l.clock)
		if l.rules != nil {
			file.cursor = file.cursorAt(max(file.cursor.Offset, info.Size()-ruleBacklog))
		}
	}
	if err := file.scan(ctx, info.Size(), func(line string) { l.take(file, line) }); err != nil {
		return err
	}
	file.since = began
	return nil
}

// take notes a line of a file, if it matters and is from this boot.
func (l *Log) take(file *logFile, line string) {
	file.stamp = cmp.Or(stampOf(line), file.stamp)
	for _, kind := range l.kinds(line, false) {
		l.takeAs(kind, file, line)
	}
}

func (l *Log) takeAs(kind Kind, file *logFile, line string) {
	at, ahead := file.date(l.clock)
	if kind == Configured {
		l.sawConfigured = true
		l.ahead = Message{}
	}
	switch {
	case ahead && kind == Stale && l.sawConfigured:
		l.ahead = Message{kind, at, text.Line(line)}
	case !ahead && at > 0:
		l.note(Message{kind, at, text.Line(line)})
	}
}

func (l *Log) note(m Message) {
	l.digest.note(m)
	if m.Kind != Configured {
		l.errors.add(m, l.digest.Noted)
	}
}

// placeCursors moves the digest's cursors only along with its lines, so that routine lines change nothing.
func (l *Log) placeCursors() {
	d := &l.digest
	if l.placed == d.Noted && d.File == l.source.File {
		return
	}
	l.placed = d.Noted
	d.File = l.source.File
	d.Cursor = Cursor{}
	d.Former = nil
	d.Journal = l.journalCursor
	d.ReadAt = l.lastRead
	for _, file := range l.open {
		if file == l.named {
			d.Cursor = file.cursor
		} else {
			d.Former = append(d.Former, file.cursor)
		}
	}
}

// ReadEnd returns the digest of the last lines of a log, for a caller that does not follow it.
func ReadEnd(ctx context.Context, files fs.FS, c clock.Clock, name string) Digest {
	const enough = 64 << 10
	file, err := openLog(files, name)
	if err != nil {
		return Digest{}
	}
	defer file.Close()
	l := NewLog(files, nil, c)
	if info, err := file.Stat(); err == nil {
		file.cursor.Offset = max(0, info.Size()-enough)
		_ = l.readFile(ctx, file) // the check that follows the log reports the error
	}
	return l.digest
}
