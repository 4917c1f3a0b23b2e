package supervisor

import (
	"os/exec"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// ThirdParty prepares a run of argv, unless someone other than root, or whoever runs the agent, could
// change the program or a folder above it. It runs the file that it checked, whatever a link says later.
func ThirdParty(argv []string) (*exec.Cmd, error) {
	program, err := command.Trusted(argv[0])
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(program); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, argv[1:]...)
	cmd.Env = command.Environment()
	return cmd, nil
}
