package proc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// The parent of a vfork sleeps uninterruptibly until its child ends, which this one does when its input does.
const sleeper = `#include <unistd.h>
int main(void) {
	char c;
	if (vfork() == 0) _exit(write(1, "!", 1) < 0 || read(0, &c, 1) < 0);
}`

func TestAThreadInUninterruptibleSleepIsFound(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sleeper")
	build := exec.Command("gcc", "-o", program, "-x", "c", "-")
	build.Stdin = strings.NewReader(sleeper)
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	cmd := exec.Command(program)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = output.Read(make([]byte, 1))
	threads := func() proc.Threads { return proc.System{}.Threads(cmd.Process.Pid) }
	// The child may run before its parent has gone to sleep.
	var first proc.Threads
	for range 10_000 {
		if first = threads(); first.Sleepers != nil && slices.Equal(first.Sleepers, threads().Sleepers) {
			break
		}
		runtime.Gosched()
	}
	if len(first.Sleepers) != 1 || first.Sleepers[0].InDriver || first.Sleepers[0].Switches == "" || first.Killed {
		t.Errorf("got %+v, want one sleeper outside the driver", first)
	}
	_ = input.Close()
	_ = cmd.Wait()
	if gone := threads(); gone.Sleepers != nil || (proc.System{}).Threads(os.Getpid()).Killed {
		t.Errorf("got %+v for a process that has ended", gone)
	}
}
