package fm

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

const (
	startScript    = "nvidia-fabricmanager-start.sh"
	configVariable = "FM_CONFIG_FILE"
)

// Launch is what is known of how Fabric Manager is started.
type Launch struct {
	Unit unit.State
	// PID is its process, or zero. Remembered is the file that an earlier process was seen to use.
	PID         int
	Remembered  string
	InContainer bool
}

// locate finds the configuration file as Fabric Manager does. If it has to guess, doubt says why.
func (l Launch) locate(files fs.FS) (name, doubt string) {
	if argv := commandLine(files, l.PID); len(argv) > 0 && path.Base(argv[0]) == Daemon {
		name, _ = configFlag(argv)
		return absolute(cmp.Or(name, defaultConfig))
	}
	variables := environment(files, l.Unit)
	var argv []string
	for _, word := range l.Unit.Argv {
		argv = append(argv, strings.Fields(os.Expand(word, func(name string) string { return variables[name] }))...)
	}
	name, flagged := configFlag(argv)
	known := len(argv) == 0 || slices.Contains([]string{Daemon, startScript}, path.Base(argv[0]))
	switch {
	case flagged || variables[configVariable] != "":
		return absolute(cmp.Or(name, variables[configVariable]))
	case known:
		return defaultConfig, ""
	case l.Remembered != "":
		return l.Remembered, ""
	}
	return defaultConfig, "its unit runs " + argv[0] + ", and Fabric Manager has not been seen running"
}

func absolute(name string) (_, doubt string) {
	if !path.IsAbs(name) {
		return defaultConfig, fmt.Sprintf("it is named as %q, which is no absolute path", name)
	}
	return name, ""
}

func commandLine(files fs.FS, pid int) []string {
	content, _ := fs.ReadFile(files, fmt.Sprintf("proc/%d/cmdline", pid))
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == 0 })
}

func configFlag(argv []string) (name string, flagged bool) {
	for i, arg := range argv {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case flag != "-c" && flag != "--config" && flag != "--fm-config-file":
		case joined:
			name = value
			flagged = true
		case i+1 < len(argv):
			name = argv[i+1]
			flagged = true
		default:
			flagged = true
		}
	}
	return name, flagged
}

// environment is that of a unit. As in systemd, its files override its Environment= lines.
func environment(files fs.FS, u unit.State) map[string]string {
	lines := slices.Clone(u.Environment)
	for _, name := range u.EnvironmentFiles {
		content, _ := readLimited(files, name)
		lines = append(lines, strings.Split(content, "\n")...)
	}
	variables := map[string]string{}
	for _, line := range lines {
		if name, value, ok := strings.Cut(line, "="); ok {
			variables[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\"'")
		}
	}
	return variables
}
