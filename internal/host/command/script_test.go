package command_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

func script(t *testing.T, content string, mode os.FileMode) string {
	t.Helper()
	dir := t.TempDir()
	name := filepath.Join(dir, "script")
	if os.Chmod(dir, 0o755) != nil || os.WriteFile(name, []byte(content), 0o600) != nil || os.Chmod(name, mode) != nil {
		t.Fatal("cannot write", name)
	}
	return name
}

func TestAScriptsArgumentsAndOutput(t *testing.T) {
	name := script(t, "#!/bin/sh\necho \"$1\"; head -c 5000000 /dev/zero; echo why >&2; exit 2\n", 0o755)
	exit, err := command.RunScript(t.Context(), []string{name, "$(id); *"}, time.Minute)
	if err != nil || exit.Code != 2 || !strings.HasPrefix(exit.Stdout, "$(id); *\n") || exit.Stderr != "why\n" {
		t.Errorf("got %d, %.20q, %q, %v", exit.Code, exit.Stdout, exit.Stderr, err)
	}
	if len(exit.Stdout) != command.MaxScriptOutput {
		t.Errorf("%d bytes were kept", len(exit.Stdout))
	}
}

func TestALinkKeepsItsName(t *testing.T) {
	link := filepath.Join(filepath.Dir(script(t, "", 0o755)), "check_ftp")
	if err := os.Symlink("/bin/sh", link); err != nil {
		t.Fatal(err)
	}
	exit, err := command.RunScript(t.Context(), []string{link, "-c", "echo $0"}, time.Minute)
	if exit.Stdout != link+"\n" {
		t.Errorf("it was called %q: %v", exit.Stdout, err)
	}
}

func TestWhyAScriptGivesNoAnswer(t *testing.T) {
	for want, argv := range map[string][]string{
		"Windows line endings":     {script(t, "#!/bin/sh\r\nexit 0\r\n", 0o755)},
		"byte order mark":          {script(t, "\ufeff#!/bin/sh\nexit 0\n", 0o755)},
		"such as #!/bin/sh":        {script(t, "exit 0\n", 0o755)},
		"missing: #!/bin/nowhere":  {script(t, "#!/bin/nowhere\n", 0o755)},
		"chmod +x":                 {script(t, "#!/bin/sh\n", 0o644)},
		"chmod go-w":               {script(t, "#!/bin/sh\n", 0o757)},
		"users other than root":    {"/bin/sh", "-e", script(t, "exit 0\n", 0o646)},
		"can be written by":        {"/usr/bin/env", "LANG=C", "sh", script(t, "exit 0\n", 0o646)},
		"no such file":             {"/nowhere/script"},
		"exit code: signal: segme": {script(t, "#!/bin/sh\nulimit -c 0; kill -SEGV $$\n", 0o755)},
	} {
		_, err := command.RunScript(t.Context(), argv, time.Minute)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// childEnds waits for the process whose pid a script wrote. If that was spared, the test times out.
func childEnds(t *testing.T, script string) {
	t.Helper()
	written, _ := os.ReadFile(script + ".pid")
	child, err := strconv.Atoi(strings.TrimSpace(string(written)))
	if err != nil {
		t.Fatal(err)
	}
	if !(proc.System{}).AwaitExit(t.Context(), child) {
		if _, alive := (proc.System{}).Get(child); alive {
			t.Error("the script's child is alive")
		}
	}
}

const startsAChild = "#!/bin/sh\ntrap '' TERM\nsleep 3600 &\necho $! >\"$0.pid\"\n"

func TestATimeoutEndsTheWholeGroup(t *testing.T) {
	name := script(t, startsAChild+"wait\n", 0o755)
	exit, err := command.RunScript(t.Context(), []string{name}, 3*time.Second)
	if err == nil || err.Error() != "it did not finish within 3s" || exit.Lingers == nil {
		t.Fatalf("got %+v, %v", exit, err)
	}
	childEnds(t, name)
}

func TestAChildThatIsLeftBehindEndsWithTheScript(t *testing.T) {
	name := script(t, startsAChild+"echo CRITICAL; exit 2\n", 0o755)
	exit, err := command.RunScript(t.Context(), []string{name}, time.Hour)
	if err != nil || exit.Code != 2 || exit.Stdout != "CRITICAL\n" {
		t.Fatalf("got %+v, %v", exit, err)
	}
	childEnds(t, name)
}
