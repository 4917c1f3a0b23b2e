package supervisor

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// ThirdParty prepares a run of argv, unless someone other than root, or whoever runs the agent, could
// change the program or a folder above it. It runs the file that it checked, whatever a link says later.
func ThirdParty(argv []string) (*exec.Cmd, error) {
	program, err := filepath.EvalSymlinks(argv[0])
	if err != nil {
		return nil, err
	}
	for _, name := range []string{program, filepath.Dir(argv[0])} {
		for ; name != "/"; name = filepath.Dir(name) {
			if err := trusted(name); err != nil {
				return nil, err
			}
		}
	}
	if _, err := exec.LookPath(program); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, argv[1:]...)
	cmd.Env = command.Environment()
	return cmd, nil
}

func trusted(name string) error {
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
