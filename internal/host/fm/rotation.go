package fm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"
)

// recentRotation is how long after its last line a rotated log is still worth a first read.
const recentRotation = time.Hour

func (l *Log) find(id fileID) *logFile {
	if i := slices.IndexFunc(l.open, func(f *logFile) bool { return f.id == id }); i >= 0 {
		return l.open[i]
	}
	return nil
}

// adopt returns the file of that name, and opens it if it is not yet open. A saved cursor that fits it is resumed.
func (l *Log) adopt(name string) (*logFile, error) {
	if info, err := fs.Stat(l.files, relative(name)); err == nil && l.find(idOf(info)) != nil {
		return l.find(idOf(info)), nil
	}
	file, err := openLog(l.files, name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(l.resumeFrom, file.has); i >= 0 {
		file.cursor = l.resumeFrom[i]
		file.since = l.resumeSince
	}
	l.open = append(l.open, file)
	return file, nil
}

// adoptNamed opens the file that has the log's name now. One that has newly taken the name has only new lines.
func (l *Log) adoptNamed() error {
	file, err := l.adopt(l.source.File)
	if err == nil && file != l.named && file.since == 0 {
		file.since = l.lastRead
	}
	l.named = file
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// adoptRotated opens the log that was rotated before the first read, if it may have lines that still count.
func (l *Log) adoptRotated() {
	name := l.source.File + ".1"
	info, err := fs.Stat(l.files, relative(name))
	if err != nil {
		return
	}
	file, err := l.adopt(name)
	recent := l.lastRead == 0 && l.clock.Wall().Sub(info.ModTime()) < recentRotation
	if err == nil && file.cursor.Offset == 0 && !recent {
		l.close(func(f *logFile) bool { return f == file })
	}
}

// readCopy reads what was written between the cursor and a copytruncate.
func (l *Log) readCopy(ctx context.Context, truncated *logFile) {
	file, err := openLog(l.files, l.source.File+".1")
	if err != nil {
		return
	}
	defer file.Close()
	if file.has(truncated.cursor) && l.find(file.id) == nil {
		file.cursor = truncated.cursor
		file.since = truncated.since
		_ = l.readFile(ctx, file) // the log itself must be read whatever becomes of its copy
	}
}

// adoptHeld finds the log among Fabric Manager's open files. It goes on writing there after a rename or a deletion.
func (l *Log) adoptHeld() {
	dir := fmt.Sprintf("/proc/%d/fd", l.source.PID)
	if l.held != nil && l.held == l.named && path.Dir(l.heldAs) == dir {
		return
	}
	l.held = nil
	l.heldAs = ""
	entries, _ := fs.ReadDir(l.files, relative(dir)) // only root may, and only while it runs
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := fs.Stat(l.files, relative(name))
		if err != nil || !info.Mode().IsRegular() || (l.find(idOf(info)) == nil && !l.looksLikeLog(name, info)) {
			continue
		}
		if file, err := l.adopt(name); err == nil {
			l.held = file
			l.heldAs = name
			return
		}
	}
}

func (l *Log) looksLikeLog(name string, info fs.FileInfo) bool {
	if info.Size() == 0 {
		return false // also the files of /proc, of which a read can block
	}
	end, _ := Tail(l.files, name, maxLine)
	_, stamped := firstStamp(end, l.clock)
	return stamped
}

// closeFormer closes the files that nothing writes to, so that a deleted log gives its space back. The one that was
// renamed last stays open, since Fabric Manager's files cannot always be listed.
func (l *Log) closeFormer() {
	var last *logFile
	for _, f := range l.open {
		if f != l.named && !f.deleted() {
			last = f
		}
	}
	l.close(func(f *logFile) bool { return f != l.named && f != l.held && f != last })
}

func (l *Log) close(which func(*logFile) bool) {
	l.open = slices.DeleteFunc(l.open, func(f *logFile) bool {
		if !which(f) {
			return false
		}
		_ = f.Close()
		return true
	})
}
