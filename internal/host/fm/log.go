package fm

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	// MaxBacklog is the most that one read takes in. Of a longer stretch only the end is read.
	MaxBacklog = 8 << 20
	// maxLine is how much of a line is matched.
	maxLine = 4096
	// markLength is how many bytes before a cursor tell one file from another.
	markLength = 256
	// clockSlack is how far in the future a line may be before it is taken for one from another time zone.
	clockSlack = time.Minute
)

// Cursor is a place in a file. Mark is a checksum of the bytes before it, which exposes both a rotation
// and a truncation after which the file has grown again.
type Cursor struct {
	Offset int64  `json:"offset"`
	Mark   uint32 `json:"mark"`
}

// Digest is what is worth saving of the log. It changes only when a line means something.
type Digest struct {
	Cursor Cursor `json:"cursor"`
	// Latest holds the last message of each kind in this boot.
	Latest map[Kind]Message `json:"latest,omitempty"`
	// Skipped says that part of this boot's log was never read.
	Skipped bool `json:"skipped,omitempty"`
}

// Log follows Fabric Manager's log file.
type Log struct {
	files fs.FS
	clock clock.Clock

	mu      sync.Mutex
	resumed bool
	digest  Digest
	cursor  Cursor
	// lastRead is zero until the first read, before which lines may be of any age.
	lastRead check.Uptime
	stamp    check.Uptime
}

// NewLog makes a Log that reads nothing until it is asked to.
func NewLog(files fs.FS, c clock.Clock) *Log { return &Log{files: files, clock: c} }

// Read catches up with the file and returns the digest. The first call resumes from saved.
func (l *Log) Read(name string, saved Digest) (Digest, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.resumed {
		l.resumed, l.digest, l.cursor = true, saved, saved.Cursor
	}
	err := l.catchUp(name)
	return l.digest, err
}

// Poll catches up and reports whether there is news for Read.
func (l *Log) Poll(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.digest.Latest
	return l.resumed && l.catchUp(name) == nil && !maps.Equal(before, l.digest.Latest)
}

func (l *Log) catchUp(name string) error {
	began, before := l.clock.Now(), l.digest.Latest
	err := l.read(name)
	if errors.Is(err, errMoved) || errors.Is(err, fs.ErrNotExist) {
		if l.cursor.Offset > 0 {
			_ = l.read(name + ".1") // whatever was written just before a rotation
		}
		l.cursor = Cursor{}
		err = l.read(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read Fabric Manager's log: %w", err)
	}
	l.lastRead = began
	if !maps.Equal(before, l.digest.Latest) {
		l.digest.Cursor = l.cursor
	}
	return nil
}

var errMoved = errors.New("the cursor is not in this file")

// withFile leaves alone what is not a regular file: some sites log to /dev/stdout.
func withFile(files fs.FS, name string, use func(file io.ReaderAt, size int64) error) error {
	info, err := fs.Stat(files, relative(name))
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	opened, err := files.Open(relative(name))
	if err != nil {
		return err
	}
	defer opened.Close()
	file, ok := opened.(io.ReaderAt)
	if !ok {
		return errors.ErrUnsupported
	}
	return use(file, info.Size())
}

// Tail returns at most the last limit bytes of a log.
func Tail(files fs.FS, name string, limit int64) (tail []byte, err error) {
	err = withFile(files, name, func(file io.ReaderAt, size int64) error {
		tail, err = io.ReadAll(io.NewSectionReader(file, max(0, size-limit), limit))
		return err
	})
	return tail, err
}

func (l *Log) read(name string) error {
	return withFile(l.files, name, func(file io.ReaderAt, size int64) error {
		if size < l.cursor.Offset || mark(file, l.cursor.Offset) != l.cursor.Mark {
			return errMoved
		}
		from := max(l.cursor.Offset, size-MaxBacklog)
		if from == size {
			return nil
		}
		skipped := from > l.cursor.Offset
		consumed, sawEarlierBoot, err := l.scan(io.NewSectionReader(file, from, size-from))
		l.digest.Skipped = l.digest.Skipped || (skipped && !sawEarlierBoot)
		l.cursor = Cursor{from + consumed, mark(file, from+consumed)}
		return err
	})
}

func mark(file io.ReaderAt, offset int64) uint32 {
	before := make([]byte, min(offset, markLength))
	n, _ := file.ReadAt(before, offset-int64(len(before)))
	return crc32.ChecksumIEEE(before[:n])
}

// scan takes in whole lines, and leaves a partial last one for the next read.
func (l *Log) scan(r io.Reader) (consumed int64, sawEarlierBoot bool, err error) {
	lines := bufio.NewReaderSize(r, maxLine)
	for {
		head, err := lines.ReadSlice('\n')
		line, length := string(head), int64(len(head))
		for errors.Is(err, bufio.ErrBufferFull) {
			head, err = lines.ReadSlice('\n')
			length += int64(len(head))
		}
		if errors.Is(err, io.EOF) {
			return consumed, sawEarlierBoot, nil
		} else if err != nil {
			return consumed, sawEarlierBoot, err
		}
		consumed += length
		sawEarlierBoot = !l.take(line) || sawEarlierBoot
	}
}

var timestamp = regexp.MustCompile(`^\[(\w{3} +\d{1,2} \d{4} \d\d:\d\d:\d\d)`)

// take notes what a line means, and returns false if it is from an earlier boot. A line with no timestamp
// continues the one before.
func (l *Log) take(line string) bool {
	kind, matters := Classify(line)
	if !matters && l.lastRead > 0 {
		return true
	}
	now := l.clock.Now()
	if parts := timestamp.FindStringSubmatch(line); parts != nil {
		if wall, err := time.ParseInLocation("Jan _2 2006 15:04:05", parts[1], l.clock.Wall().Location()); err == nil {
			l.stamp = now.Add(wall.Sub(l.clock.Wall()))
		}
	}
	at := l.stamp
	switch {
	case l.lastRead > 0:
		// A new line was written since the last read, whatever the wall clock has done.
		at = min(max(at, l.lastRead), now)
	case at <= 0 || at > now.Add(clockSlack):
		return at > 0 || l.stamp == 0
	}
	if matters {
		latest := map[Kind]Message{}
		maps.Copy(latest, l.digest.Latest)
		latest[kind] = Message{kind, min(at, now), text.Line(line)}
		l.digest.Latest = latest
	}
	return true
}
