// Package textfile writes the metrics for node_exporter's textfile collector.
package textfile

import (
	"context"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/atomicfile"
)

// Output writes the file that the configuration names.
func Output(version string) report.Output {
	var current string
	return report.Output{Name: "the textfile", Send: func(_ context.Context, u report.Update) error {
		path := u.Config.Textfile
		changed := path != current
		if changed {
			// node_exporter would serve the old file for ever.
			_ = os.Remove(current)
			current = path
		}
		if path == "" {
			return nil
		}
		if changed {
			// An agent that was killed may have left a temporary file.
			atomicfile.RemoveStrays(filepath.Dir(path), filepath.Base(path))
		}
		if err := Write(path, u.Status, version); err != nil {
			// A missing file is better than a stale one.
			_ = os.Remove(path)
			return atomicfile.WriteError(path, err)
		}
		return nil
	}}
}

// Write replaces the file atomically. It does not sync the file, since the next poll writes it again.
func Write(path string, s status.Status, version string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(gather(s, version)); err != nil {
		return err
	}
	return prometheus.WriteToTextfile(path, registry)
}
