//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// TestPackage works on clones of the last commit, outside the checkout and with no guest.
func TestPackage(t *testing.T) {
	for _, name := range []string{"clone-and-install", "same-bytes", "licenses", "lintian", "arm64"} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("bash", "package.sh", name, t.TempDir(), os.Getenv("FABRICWARDEN_DEB"))
			must(t, cmd)
		})
	}
}
