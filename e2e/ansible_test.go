//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const playbook = "../integrations/ansible/fabricwarden.yml"

// playAnsible runs the shipped playbook against the guest, from a start with no package.
func (g *guest) playAnsible(t *testing.T) {
	play := func(config, want string) {
		t.Helper()
		inventory := fmt.Sprintf(`gpu_nodes: {hosts: {guest: {
ansible_host: 127.0.0.1, ansible_port: %d, ansible_user: root, ansible_ssh_private_key_file: %q,
ansible_ssh_common_args: "-F none -o UserKnownHostsFile=/dev/null -o KexAlgorithms=curve25519-sha256",
ansible_python_interpreter: /usr/bin/python3, fabricwarden_package: %q, fabricwarden_config: %q}}}`,
			g.port, g.image+"/key", os.Getenv("FABRICWARDEN_DEB"), config)
		if err := os.WriteFile(g.dir+"/inventory.yml", []byte(inventory), 0o644); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("ansible-playbook", "-i", g.dir+"/inventory.yml", playbook)
		cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+g.dir, "ANSIBLE_TIMEOUT=60",
			"ANSIBLE_HOST_KEY_CHECKING=no", "ANSIBLE_PIPELINING=yes")
		said, err := cmd.CombinedOutput()
		if !strings.Contains(strings.Join(strings.Fields(string(said)), " "), want) {
			t.Fatalf("no %q: %v\n%s", want, err, said)
		}
	}
	must(t, g.ssh(t.Context(), "dpkg -P fabricwarden"))
	play(`interval = "7s"`, "changed=4 unreachable=0 failed=0")
	play(`interval = "7s"`, "changed=0 unreachable=0 failed=0")
	play(`intervall = "8s"`, "did you mean interval?")
	must(t, g.ssh(t.Context(), `fabricwarden config show | grep 'interval = "7s"' && fabricwarden config check`))
}
