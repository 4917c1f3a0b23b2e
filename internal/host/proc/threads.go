package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Threads is what keeps the threads of a process from running.
type Threads struct {
	Sleepers []Sleeper
	// Killed says that it was sent SIGKILL, and has not been able to end.
	Killed bool
}

// Sleeper is a thread in uninterruptible sleep. Two reads of it are equal only if it has not woken in between.
type Sleeper struct {
	ID, Switches string
	// InDriver says that its kernel stack has one of NVIDIA's modules.
	InDriver bool
}

// Threads reads each thread's status. It does not use procfs, which leaves out the state and the pending signals.
func (System) Threads(pid int) Threads {
	var threads Threads
	dirs, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, dir := range dirs {
		content, _ := os.ReadFile(dir + "/status")
		status := map[string]string{}
		for line := range strings.Lines(string(content)) {
			name, value, _ := strings.Cut(line, ":")
			status[name] = strings.TrimSpace(value)
		}
		pending, _ := strconv.ParseUint(status["ShdPnd"], 16, 64)
		threads.Killed = threads.Killed || pending&(1<<(syscall.SIGKILL-1)) != 0
		if strings.HasPrefix(status["State"], "D") {
			stack, _ := os.ReadFile(dir + "/stack")
			threads.Sleepers = append(threads.Sleepers, Sleeper{
				filepath.Base(dir), status["voluntary_ctxt_switches"], strings.Contains(string(stack), "[nvidia"),
			})
		}
	}
	return threads
}
