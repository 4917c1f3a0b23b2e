//go:build e2e

// Package e2e runs the built package on a real systemd, in QEMU, with stand-ins for NVIDIA's parts.
package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestGuest(t *testing.T) {
	cases, _ := filepath.Glob("cases/*.sh")
	g := boot(t)
	for _, name := range cases {
		t.Run(strings.TrimSuffix(filepath.Base(name), ".sh"), func(t *testing.T) { g.run(t, name) })
	}
}
