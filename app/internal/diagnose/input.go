package diagnose

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/bundle"
)

const (
	// MaxLine is the length past which a line is skipped.
	MaxLine = 64 << 10
	// maxLayers is how deep archives may lie within each other.
	maxLayers = 4
	// maxStatus bounds the status in one of our own reports.
	maxStatus  = 8 << 20
	tarMagicAt = 257
)

// otherPackings are named, since they would otherwise be taken for logs with no known line.
var otherPackings = map[string]string{
	"\xfd7zXZ": "xz", "\x28\xb5\x2f\xfd": "zstd", "BZh9": "bzip2", "PK\x03\x04": "zip", "LPKSHHRH": "journald",
}

// unpack reads plain text, gzip and tar, by their first bytes.
func (l *Logs) unpack(r io.Reader, layer int) error {
	in := bufio.NewReader(r)
	head, _ := in.Peek(tarMagicAt + len("ustar")) // a read meets the error again
	switch {
	case layer > maxLayers:
		return fmt.Errorf("it is packed more than %d times over", maxLayers)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return err
		}
		return l.unpack(unzipped, layer+1)
	case len(head) > tarMagicAt && string(head[tarMagicAt:]) == "ustar":
		return l.readArchive(tar.NewReader(in), layer+1)
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		_, _ = in.Discard(2)
		return l.readText(withoutNULs{in})
	}
	for magic, name := range otherPackings {
		if bytes.HasPrefix(head, []byte(magic)) {
			return fmt.Errorf("it is in the format of %s; pipe it as text to `fabricwarden diagnose -`", name)
		}
	}
	return l.readText(in)
}

func (l *Logs) readArchive(archive *tar.Reader, layer int) error {
	var firstErr error
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return firstErr
		} else if err != nil {
			return err
		}
		name, ours := strings.CutPrefix(header.Name, bundle.Folder)
		switch {
		case ours && name == "status.json":
			err = l.readStatus(archive)
		case ours && (path.Ext(name) == ".json" || path.Ext(name) == ".txt"): // these only quote the logs
		case header.Typeflag == tar.TypeReg:
			err = l.unpack(archive, layer)
		}
		if err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", header.Name, err)
		}
	}
}

func (l *Logs) readStatus(r io.Reader) error {
	var s status.Status
	if err := json.NewDecoder(io.LimitReader(r, maxStatus)).Decode(&s); err != nil {
		return err
	}
	if len(s.Checks) > 0 {
		l.file.Known++
	}
	if !s.Observed.Before(l.reported.Observed) {
		l.reported = s
	}
	return nil
}

// withoutNULs turns UTF-16, as PowerShell saves it, into the ASCII that it holds.
type withoutNULs struct{ io.Reader }

func (r withoutNULs) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	return copy(p, bytes.ReplaceAll(p[:n], []byte{0}, nil)), err
}

// lineBreaks makes a line break of CR, and of the NULs that a crash leaves in a log.
type lineBreaks struct{ io.Reader }

func (r lineBreaks) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for _, other := range []byte{'\r', 0} {
		for rest := p[:n]; ; {
			i := bytes.IndexByte(rest, other)
			if i < 0 {
				break
			}
			rest[i], rest = '\n', rest[i+1:]
		}
	}
	return n, err
}

func (l *Logs) readText(r io.Reader) error {
	l.beginSection()
	l.lines.Reset(lineBreaks{r})
	for {
		line, err := l.lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			l.file.Skipped++
			for line = nil; errors.Is(err, bufio.ErrBufferFull); {
				_, err = l.lines.ReadSlice('\n')
			}
		}
		if len(line) > 1 {
			l.file.Lines++
			l.take(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
