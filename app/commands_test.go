package app_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fabricwarden/fabricwarden/app/internal/cli"
)

func TestMain(m *testing.M) {
	// os.Exit would wait a second for the race detector, in every command and plugin.
	testscript.Main(m, map[string]func(){"fabricwarden": func() { syscall.Exit(cli.Main()) }})
}

func buildExample(t *testing.T, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), name)
	build := exec.Command("go", "build", "-o", program, ".")
	build.Dir = "../examples/" + name
	if said, err := build.CombinedOutput(); err != nil || os.Chmod(program, 0o755) != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	return program
}

// TestCommands runs the real binary, with real plugins, as an operator would.
func TestCommands(t *testing.T) {
	ibport, edac := buildExample(t, "ibport"), buildExample(t, "edac")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLE", ibport)
			env.Setenv("EDAC", edac)
			env.Setenv("TMPDIR", os.TempDir()) // the script's own TMPDIR makes a socket's path too long
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// expand FILE replaces the variables in it.
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o644))
			},
			// exits CODE ARGS... runs fabricwarden, and expects that exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("fabricwarden", args[1:]...)
				if (err == nil) != (args[0] == "0") || (err != nil && err.Error() != "exit status "+args[0]) {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
