//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/fabricwarden/fabricwarden/agent/control"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/standin"
)

// rig runs the packaged agent, plugins and reader outside the guest, where they are quick enough to be
// killed hundreds of times. It has eight stand-in GPUs and no systemd, so nothing tidies up after them.
type rig struct {
	*testing.T
	dir   string
	agent *exec.Cmd
	// library is the environment that makes the reader find its NVML.
	library []string
}

// newRig returns nil after it has run the test again in namespaces of its own, where /sys can be replaced
// and the only processes are the test's.
func newRig(t *testing.T, config string) *rig {
	t.Helper()
	if os.Getpid() != 1 {
		again := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc",
			os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.Stdout, again.Stderr = t.Output(), t.Output()
		again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := again.Run(); err != nil {
			t.Fatal(err)
		}
		return nil
	}
	r := &rig{T: t, dir: t.TempDir()}
	r.library = []string{"LD_LIBRARY_PATH=" + r.dir + "/lib"}
	must(t, exec.Command("dpkg-deb", "-x", os.Getenv("FABRICWARDEN_DEB"), r.dir))
	r.check(standin.Build(r.dir, standin.NVML))
	for _, bus := range strings.Fields("1b 3a 4c 61 91 ba cb db") {
		r.write("sys/bus/pci/devices/0000:"+bus+":00.0/vendor", "0x10de")
		r.write("sys/bus/pci/devices/0000:"+bus+":00.0/class", "0x030200")
	}
	r.write("sys/module/nvidia/version", "580.95.05")
	r.write("dev/kmsg", "")
	for _, name := range []string{"/sys", "/dev/kmsg"} {
		r.check(syscall.Mount(r.dir+name, name, "", syscall.MS_BIND, ""))
	}
	r.write("config.toml", fmt.Sprintf(`paths = {state = "%s/var/state", runtime = "%[1]s/var/run"}
textfile.path = "%[1]s/var/fabricwarden.prom"
platform.fabric_manager = "none"
checks.persistenced.units = []
%s`, r.dir, config))
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, content string) {
	r.Helper()
	name = filepath.Join(r.dir, name)
	r.check(errors.Join(
		os.MkdirAll(filepath.Dir(name), 0o755),
		os.WriteFile(name+".new", []byte(content), 0o644),
		os.Rename(name+".new", name),
	))
}

// set changes the stand-in board.
func (r *rig) set(name string, value int) { r.write("board/"+name, fmt.Sprint(value)) }

func (r *rig) environment() []string {
	return append([]string{
		"GOMAXPROCS=1",
		"GODEBUG=disablethp=1",
		"STANDIN_DIR=" + r.dir + "/board",
		"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + r.dir + "/none",
	}, r.library...)
}

// start runs the agent as its unit does, or through another program.
func (r *rig) start(through ...string) {
	r.Helper()
	log, err := os.OpenFile(r.dir+"/log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	r.check(err)
	defer log.Close()
	argv := append(through, r.dir+"/usr/bin/fabricwarden", "--config", r.dir+"/config.toml", "run")
	r.agent = exec.Command(argv[0], argv[1:]...)
	r.agent.Env = r.environment()
	r.agent.Stderr, r.agent.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	r.check(r.agent.Start())
}

// stop ends the agent as systemd would.
func (r *rig) stop() {
	r.Helper()
	r.check(syscall.Kill(r.processes("fabricwarden")[0].PID, syscall.SIGTERM))
	r.check(r.agent.Wait())
}

// log is what would have gone to the journal.
func (r *rig) log() string {
	content, _ := os.ReadFile(r.dir + "/log")
	return string(content)
}

func (r *rig) call(command control.Command) (status.Status, error) {
	reply, err := control.Call(r.Context(), r.dir+"/var/run", control.Request{Command: command}, nil)
	return reply.Status, err
}

// processes returns the live ones whose name begins so. All but the test itself are the product's.
func (r *rig) processes(prefix string) (found []proc.Process) {
	all, err := procfs.AllProcs()
	r.check(err)
	for _, listed := range all {
		if p, alive := (proc.System{}).Get(listed.PID); alive && p.PID != 1 && strings.HasPrefix(p.Name, prefix) {
			found = append(found, p)
		}
	}
	return found
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	deadline := time.After(2 * time.Minute)
	for tick := time.Tick(5 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-deadline:
			s, err := r.call(control.Status)
			log := bytes.Split([]byte(r.log()), []byte("\n"))
			tail := bytes.Join(log[max(0, len(log)-20):], []byte("\n"))
			r.Fatalf("never true: %s\n%+v %v\n%v\n%s", what, s, err, r.processes(""), tail)
		}
	}
}

// polledSince waits until every check has finished a whole poll after since, and returns the status.
func (r *rig) polledSince(since time.Time) (s status.Status) {
	r.Helper()
	r.eventually("every check completes a poll", func() bool {
		s, _ = r.call(control.Status)
		for _, c := range s.Checks {
			if c.Unavailable() || c.LastSuccess.Before(since) {
				return false
			}
		}
		return len(s.Checks) > 0
	})
	return s
}
