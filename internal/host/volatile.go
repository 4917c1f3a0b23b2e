package host

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// volatile says why what a folder holds may be gone after a reboot, or returns "".
func volatile(dir string) (string, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	var system unix.Statfs_t
	var file unix.Stat_t
	if err := cmp.Or(unix.Statfs(resolved, &system), unix.Stat(resolved, &file)); err != nil {
		return "", fmt.Errorf("cannot tell what %s is stored on: %w", dir, err)
	}
	device, _ := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(file.Dev), unix.Minor(file.Dev)))
	switch name := filepath.Base(device); {
	case system.Type == unix.TMPFS_MAGIC, system.Type == unix.RAMFS_MAGIC,
		strings.HasPrefix(name, "zram"), strings.HasPrefix(name, "ram"):
		return "it is in memory", nil
	case system.Type == unix.OVERLAYFS_SUPER_MAGIC:
		return "it is on an overlay, as on a node that boots from an image", nil
	case strings.HasPrefix(resolved+"/", "/tmp/"):
		return "/tmp is emptied at boot", nil
	}
	return "", nil
}
