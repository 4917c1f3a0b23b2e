//go:build e2e

// Package e2e runs the built package on a real systemd, in QEMU, with stand-ins for NVIDIA's parts.
package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestBench only reports. No figure can fail it.
func TestBench(t *testing.T) {
	g := boot(t)
	program := filepath.Join(g.dir, "bench")
	must(t, exec.Command("go", "build", "-tags", "e2e", "-o", program, "./bench"))
	built, err := os.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer built.Close()
	run := g.ssh(t.Context(), "cat >/root/bench && chmod +x /root/bench && "+
		"BASH_ENV=/usr/local/lib/e2e/lib.sh bash -c 'fresh_board; start_agent' && /root/bench "+os.Getenv("FABRICWARDEN_BENCH"))
	run.Stdin, run.Stdout, run.Stderr = built, t.Output(), t.Output()
	if err := run.Run(); err != nil {
		t.Fatal(err)
	}
}

func TestGuest(t *testing.T) {
	cases, _ := filepath.Glob("cases/*.sh")
	g := boot(t)
	for _, name := range cases {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".sh"), func(t *testing.T) { g.run(t, name) })
	}
}
