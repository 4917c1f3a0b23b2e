package fm

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fabricwarden/fabricwarden/check"
)

const (
	// maxLine is how much of a line is matched.
	maxLine = 4096
	// markLength is how many bytes before a cursor tell one file from another.
	markLength = 256
)

// Cursor is a place in a file. Mark is a checksum of the bytes before it, which exposes both a rotation
// and a truncation after which the file has grown again.
type Cursor struct {
	Offset int64  `json:"offset"`
	Mark   uint32 `json:"mark"`
}

// fileID stays the same when a file is renamed or deleted.
type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return fileID{stat.Dev, stat.Ino}
	}
	return fileID{}
}

type readableFile interface {
	fs.File
	io.ReaderAt
}

// logFile is an open log, and how far it has been read.
type logFile struct {
	readableFile
	id     fileID
	cursor Cursor
	// since is a moment before which nothing after the cursor was written. If it is zero, lines may be of any age.
	since check.Uptime
	// stamp is the last timestamp before the cursor. A line that has none continues the one before.
	stamp string
}

// openLog takes what is not a regular file for absent: opening a pipe could block.
func openLog(files fs.FS, name string) (*logFile, error) {
	info, err := fs.Stat(files, relative(name))
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	opened, err := files.Open(relative(name))
	if err != nil {
		return nil, err
	}
	file, ok := opened.(readableFile)
	if info, err = opened.Stat(); err != nil || !ok {
		return nil, errors.Join(errors.ErrUnsupported, err, opened.Close())
	}
	return &logFile{readableFile: file, id: idOf(info)}, nil
}

// Tail returns at most the last limit bytes of a log, and nothing of one that is not a regular file.
func Tail(files fs.FS, name string, limit int64) ([]byte, error) {
	if info, err := fs.Stat(files, relative(name)); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	file, err := openLog(files, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.tail(limit)
}

func (f *logFile) tail(limit int64) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-limit), limit))
}

func (f *logFile) deleted() bool {
	info, err := f.Stat()
	if err != nil {
		return true
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return !ok || stat.Nlink == 0
}

func (f *logFile) cursorAt(offset int64) Cursor {
	before := make([]byte, min(offset, markLength))
	n, _ := f.ReadAt(before, offset-int64(len(before)))
	return Cursor{offset, crc32.ChecksumIEEE(before[:n])}
}

func (f *logFile) has(c Cursor) bool { return c.Offset > 0 && f.cursorAt(c.Offset) == c }

// scan passes on whole lines up to size, and leaves a partial last one for the next read. If ctx ends first, the
// next read goes on from there.
func (f *logFile) scan(ctx context.Context, size int64, each func(line string)) error {
	offset := f.pastHole(f.cursor.Offset)
	if offset >= size {
		return nil
	}
	defer func() { f.cursor = f.cursorAt(offset) }()
	const buffer = 64 << 10
	lines := bufio.NewReaderSize(io.NewSectionReader(f, offset, size-offset), buffer)
	for ctx.Err() == nil {
		line, length, err := readLine(lines)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		offset += length
		each(line)
	}
	return context.Cause(ctx)
}

// pastHole skips what the file system knows to be NULs. A writer that keeps its offset leaves a hole as long as
// the old log after logrotate's copytruncate.
func (f *logFile) pastHole(offset int64) int64 {
	if seeker, ok := f.readableFile.(io.Seeker); ok && offset == 0 {
		if data, err := seeker.Seek(0, unix.SEEK_DATA); err == nil {
			return data
		}
	}
	return offset
}

// readLine returns the start of the next line, and its whole length. A line starts anew after a NUL.
func readLine(lines *bufio.Reader) (line string, length int64, err error) {
	for {
		piece, err := lines.ReadSlice('\n')
		length += int64(len(piece))
		if bytes.IndexByte(piece, 0) >= 0 {
			line = ""
			piece = piece[bytes.LastIndexByte(piece, 0)+1:]
		}
		line += string(piece[:min(len(piece), maxLine-len(line))])
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, length, err
		}
	}
}
