// Package textfile writes the metrics for node_exporter's textfile collector.
package textfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
)

// Output writes the file that the configuration names.
func Output(version string) report.Output {
	var current string
	return report.Output{Name: "the textfile", Send: func(_ context.Context, u report.Update) error {
		path := u.Config.Textfile
		if path != current {
			// node_exporter would serve the old file for ever.
			_ = os.Remove(current)
			removeStrays(path)
			current = path
		}
		if path == "" {
			return nil
		}
		err := Write(path, u.Status, version)
		if err != nil {
			// A missing file is better than a stale one.
			_ = os.Remove(path)
			return &fs.PathError{Op: "write", Path: path, Err: cause(err)}
		}
		return nil
	}}
}

// Write replaces the file.
func Write(path string, s status.Status, version string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	var content bytes.Buffer
	if err := gather(s, version).write(&content); err != nil {
		return err
	}
	// node_exporter reads only the names that end in .prom.
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if err != nil {
		return err
	}
	_, err = content.WriteTo(temp)
	if err = cmp.Or(err, temp.Chmod(0o644), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// cause leaves out the name of the temporary file, which would make each failure look like a new one.
func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// removeStrays removes the temporary files that a killed agent left.
func removeStrays(path string) {
	if path == "" {
		return
	}
	strays, _ := filepath.Glob(path + "[0-9]*")
	for _, stray := range strays {
		if strings.Trim(strings.TrimPrefix(stray, path), "0123456789") == "" {
			_ = os.Remove(stray)
		}
	}
}
