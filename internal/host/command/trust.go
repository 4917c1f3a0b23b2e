package command

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Trusted returns the file that a name leads to, unless someone other than root, or whoever runs the agent, could
// change that file or a folder above it.
func Trusted(name string) (string, error) {
	file, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	for _, part := range []string{file, filepath.Dir(name)} {
		for ; part != "/"; part = filepath.Dir(part) {
			if err := rootAlone(part); err != nil {
				return "", err
			}
		}
	}
	return file, nil
}

func rootAlone(name string) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || (stat.Uid != 0 && int(stat.Uid) != os.Geteuid()) {
		return fmt.Errorf("%s belongs to a user other than root; run `chown root %[1]s`", name)
	}
	// In a sticky folder nobody can replace what is root's.
	sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
	if mode := info.Mode().Perm(); !sticky && (mode&0o002 != 0 || (mode&0o020 != 0 && stat.Gid != 0)) {
		return fmt.Errorf("%s can be written by users other than root; run `chmod go-w %[1]s`", name)
	}
	return nil
}
