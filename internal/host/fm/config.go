package fm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

const (
	defaultConfig  = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
	defaultLog     = "/var/log/fabricmanager.log"
	defaultBinary  = "/usr/bin/" + Daemon
	containerRoot  = "/run/nvidia/driver"
	maxConfig      = 1 << 20
	versionTimeout = 3 * time.Second
)

// Config is what matters here of fabricmanager.cfg.
type Config struct {
	// File is where it was read from. Doubt, if set, is why that may not be what Fabric Manager reads.
	File, Doubt string
	LogFile     string
	// Journal says that it logs to syslog or to its own output, either of which ends in the journal.
	Journal bool
	// Mode is FABRIC_MODE. In any mode but "0" a hypervisor decides when GPUs join the fabric.
	Mode string
}

// Shared reports whether a hypervisor runs the fabric.
// It is false for the zero Config.
func (c Config) Shared() bool { return c.Mode != "0" && c.Mode != "" }

// ReadConfig finds the file and reads it. If it is the default one and is absent, the defaults apply.
func ReadConfig(files fs.FS, l Launch) (Config, error) {
	root := "/"
	if l.InContainer {
		root = containerRoot
	}
	name, doubt := l.locate(files)
	content, err := readLimited(files, path.Join(root, name))
	config := parseConfig(content)
	config.File = name
	config.Doubt = doubt
	config.LogFile = path.Join(root, config.LogFile)
	if info, err := fs.Stat(files, relative(config.LogFile)); err == nil && !info.Mode().IsRegular() {
		config.Journal = true
	}
	if err != nil && (name != defaultConfig || !errors.Is(err, fs.ErrNotExist)) {
		config.Doubt = name + " cannot be read"
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config, fmt.Errorf("cannot read Fabric Manager's configuration: %w", err)
	}
	return config, nil
}

func readLimited(files fs.FS, name string) (string, error) {
	file, err := files.Open(relative(name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxConfig))
	return string(content), err
}

func parseConfig(content string) Config {
	config := Config{LogFile: defaultLog, Mode: "0"}
	var syslog, noFile bool
	for line := range strings.Lines(strings.TrimPrefix(content, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		key, value, assigned := strings.Cut(line, "=")
		key = strings.ToUpper(strings.TrimSpace(key))
		value = strings.Trim(value, " \t\r\n\"")
		switch {
		case key == "LOG_FILE_NAME" && assigned:
			noFile = value == "" || isStream(value)
			config.LogFile = defaultLog
			if !noFile {
				config.LogFile = value
			}
		case value == "":
		case key == "LOG_USE_SYSLOG":
			syslog = value != "0"
		case key == "FABRIC_MODE":
			config.Mode = value
		}
	}
	config.Journal = syslog || noFile
	return config
}

// isStream reports whether a name means another file to each process, so that we would open our own.
func isStream(name string) bool {
	name = path.Clean(name)
	return name == "/dev/stdout" || name == "/dev/stderr" || strings.HasPrefix(name, "/dev/fd/") ||
		strings.HasPrefix(name, "/proc/")
}

func relative(name string) string { return strings.TrimPrefix(path.Clean(name), "/") }

// Binary tells the version of the Fabric Manager on disk, and asks again only when the file changes.
type Binary struct{ stamp, version string }

// Version is empty if it cannot be told.
func (b *Binary) Version(ctx context.Context, files fs.FS, run command.Runner, argv []string) string {
	name := defaultBinary
	if len(argv) > 0 && path.IsAbs(argv[0]) && path.Base(argv[0]) == Daemon {
		name = argv[0]
	}
	info, err := fs.Stat(files, relative(name))
	if err != nil {
		return ""
	}
	if stamp := fmt.Sprint(name, info.Size(), info.ModTime()); stamp != b.stamp {
		out, _ := run(ctx, command.Command{Argv: []string{name, "--version"}, Timeout: versionTimeout})
		b.version = platform.Version.FindString(string(out))
		if len(out) > 0 {
			b.stamp = stamp
		}
	}
	return b.version
}
