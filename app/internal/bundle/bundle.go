// Package bundle packs what a vendor asks for into one tarball, without calling the driver.
// It holds no environment, no argument of any command, and no setting of a third-party plugin.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	kernelLines = 2000
	logTail     = 512 << 10
	askTimeout  = 10 * time.Second
	// keptEvidence is how many bundles of each kind are kept in the state folder.
	keptEvidence = 5
	// NameFormat is the time in a bundle's name.
	NameFormat = "20060102T150405Z"
)

// Contents is what goes into a bundle.
type Contents struct {
	Node    host.Node
	Config  *config.Config
	Status  status.Status
	History []status.Transition
	Events  []status.Logged
	Version string
}

// Create writes a new file that only its owner can read. A part that cannot be had is replaced by the reason.
func Create(ctx context.Context, name string, c Contents) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(write(ctx, file, c), file.Close()); err != nil {
		_ = os.Remove(name)
	}
	return err
}

// SaveEvidence keeps a bundle from before a reset or a reboot in the state folder.
func SaveEvidence(ctx context.Context, c Contents) error {
	_, err := keep(ctx, "before-reset-", c)
	return err
}

// SaveForTicket keeps a bundle that no later reset removes, and returns its path.
func SaveForTicket(ctx context.Context, c Contents) (string, error) {
	return keep(ctx, "handed-over-", c)
}

// keep removes the oldest bundle of that kind.
func keep(ctx context.Context, prefix string, c Contents) (string, error) {
	dir := filepath.Join(c.Config.StateDir, "evidence")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	name := filepath.Join(dir, prefix+c.Node.Clock.Wall().UTC().Format(NameFormat)+".tar.gz")
	old, _ := filepath.Glob(filepath.Join(dir, prefix+"*.tar.gz"))
	for _, name := range old[:max(0, len(old)+1-keptEvidence)] {
		_ = os.Remove(name)
	}
	return name, Create(ctx, name, c)
}

func write(ctx context.Context, out io.Writer, c Contents) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	zip := gzip.NewWriter(out)
	archive := tar.NewWriter(zip)
	var failed error
	add := func(name string) func([]byte, error) {
		return func(content []byte, err error) {
			if err != nil {
				content = fmt.Appendf(content, "(%v)\n", err)
			}
			header := &tar.Header{
				Name: "fabricwarden-report/" + name, Mode: 0o644,
				Size: int64(len(content)), ModTime: c.Node.Clock.Wall(),
			}
			failed = errors.Join(failed, archive.WriteHeader(header))
			_, err = archive.Write(content)
			failed = errors.Join(failed, err)
		}
	}
	add("status.json")(json.MarshalIndent(c.Status, "", "  "))
	add("history.json")(json.MarshalIndent(c.History, "", "  "))
	add("events.json")(json.MarshalIndent(c.Events, "", "  "))
	add("devices.json")(json.MarshalIndent(c.Status.Devices, "", "  "))
	add("nvml.json")(json.MarshalIndent(c.Node.GPUs.Latest(), "", "  "))
	add("settings.txt")(settings(c.Config), nil)
	add("versions.txt")(versions(c), nil)
	add("kernel.log")(kernelLog(c.Node))
	add("fabricmanager.log")(fabricLog(ctx, c))
	add("fabricmanager.journal")(journal(ctx, c))
	return errors.Join(failed, archive.Close(), zip.Close())
}

func settings(c *config.Config) []byte {
	var out []byte
	for _, s := range c.PublicSettings() {
		out = fmt.Appendf(out, "%s = %s\n", s.Key, s.Value)
	}
	return out
}

func versions(c Contents) []byte {
	kernel, _ := fs.ReadFile(c.Node.Files, "proc/sys/kernel/osrelease")
	driver := platform.ReadDriver(c.Node.Files)
	return fmt.Appendf(nil, "fabricwarden %s\nkernel %s\ndriver %s\nfabric manager %s\nplatform %s\n",
		c.Version, bytes.TrimSpace(kernel), driver.Version, c.Status.Node["fabric_manager"], c.Status.Node["platform"])
}

// kernelLog keeps only the driver's own records.
func kernelLog(node host.Node) ([]byte, error) {
	var lines []string
	keep := func(record []byte) {
		_, message, _ := bytes.Cut(record, []byte(";"))
		if bytes.HasPrefix(message, []byte("NVRM")) || bytes.HasPrefix(message, []byte("nvidia")) {
			line, _, _ := bytes.Cut(record, []byte("\n"))
			lines = append(lines[max(0, len(lines)+1-kernelLines):], text.Line(string(line))+"\n")
		}
	}
	// The largest ring holds fewer records than this, and a storm must not keep the bundle from ending.
	const maxBatches = 2_000_000 / kmsg.Batch
	var err error
	ring := node.KernelLog()
	for batches, more := 0, true; more && batches < maxBatches; batches++ {
		more, err = ring.Drain(keep, func() {})
	}
	return []byte(strings.Join(lines, "")), err
}

func fabricLog(ctx context.Context, c Contents) ([]byte, error) {
	state, _ := c.Node.Units.Get(ctx, c.Config.FabricUnit)
	settings, err := fm.ReadConfig(c.Node.Files, fm.Launch{
		Unit: state, PID: state.MainPID, InContainer: platform.ReadDriver(c.Node.Files).InContainer,
	})
	if err != nil {
		return nil, err
	}
	return fm.Tail(c.Node.Files, settings.LogFile, logTail)
}

func journal(ctx context.Context, c Contents) ([]byte, error) {
	entries, err := c.Node.Journal(ctx, c.Config.FabricUnit, fm.Daemon)
	var out []byte
	for _, e := range entries {
		out = fmt.Appendf(out, "[%12.6f] %s\n", time.Duration(e.At).Seconds(), e.Text)
	}
	return out, err
}
