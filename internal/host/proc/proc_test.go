package proc_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// inNamespace reports whether this is the run of the test in a user and mount namespace. If not, it makes that run.
func inNamespace(t *testing.T) bool {
	t.Helper()
	if os.Args[0] == "in-namespace" {
		return true
	}
	again := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	again.Args[0] = "in-namespace"
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	again.Stdout = t.Output()
	if err := again.Start(); err != nil {
		t.Skip("SKIPPED: no user namespace can be made here:", err)
	}
	if err := again.Wait(); err != nil {
		t.Error(err)
	}
	return false
}

// create makes an empty file below a new folder.
func create(t *testing.T, name string) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	return name
}

// makeDevice makes a /dev/nvidia77, which takes a mount namespace.
func makeDevice(t *testing.T) string {
	t.Helper()
	device := create(t, "dev/nvidia77")
	if err := syscall.Mount(os.DevNull, device, "", syscall.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(device, syscall.MNT_DETACH) })
	return device
}

// hold keeps a file open until the test ends.
func hold(t *testing.T, name string) {
	t.Helper()
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
}

// The error is what stops a reset, and the holders are what the probe still goes by.
func TestAnUnreadableProcessIsAnErrorAndHidesNoOtherHolder(t *testing.T) {
	// From a user namespace, not even root may read the open files of the processes outside it.
	if !inNamespace(t) {
		return
	}
	hold(t, makeDevice(t))
	holders, err := proc.System{}.Holders()
	if !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v, want a permission error", err)
	}
	self := func(h proc.Holder) bool { return h.PID == os.Getpid() && slices.Contains(h.Devices, "/dev/nvidia77") }
	if !slices.ContainsFunc(holders, self) {
		t.Errorf("this process is not among %v", holders)
	}
}

func TestAFileThatIsNamedLikeADeviceHoldsNoGPU(t *testing.T) {
	hold(t, create(t, "dev/nvidia2-bench/train.log"))
	hold(t, create(t, "dev/nvidia2"))
	hold(t, filepath.Dir(create(t, "dev/nvidia3/train.log")))
	holders, _ := proc.System{}.Holders() // other users' processes may be unreadable
	if i := slices.IndexFunc(holders, func(h proc.Holder) bool { return h.PID == os.Getpid() }); i >= 0 {
		t.Errorf("this process holds %v", holders[i].Devices)
	}
}

// leaderExits says when its main thread has gone, and lives on until its input ends.
const leaderExits = `
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
static pthread_t leader;
static void *stay(void *c) { pthread_join(leader, 0); write(1, "", 1); read(0, &c, 1); return 0; }
int main(int argc, char **argv) {
	pthread_t other;
	leader = pthread_self();
	open(argv[1], O_RDONLY);
	pthread_create(&other, 0, stay, 0);
	pthread_exit(0);
}`

func TestAProcessWhoseMainThreadHasExitedStillHoldsItsGPU(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	program := filepath.Join(t.TempDir(), "job")
	build := exec.Command("cc", "-w", "-pthread", "-o", program, "-x", "c", "-")
	build.Stdin = strings.NewReader(leaderExits)
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	job := exec.CommandContext(t.Context(), program, makeDevice(t))
	_, inErr := job.StdinPipe()
	out, outErr := job.StdoutPipe()
	if err := errors.Join(inErr, outErr, job.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = job.Wait() })
	_, _ = out.Read(make([]byte, 1))
	holders, _ := proc.System{}.Holders()
	if !slices.ContainsFunc(holders, func(h proc.Holder) bool { return h.PID == job.Process.Pid }) {
		t.Errorf("the job is not among %v", holders)
	}
}
