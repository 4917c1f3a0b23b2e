package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartUp lets go of the program's pages, most of which only its start has touched. What is needed again
// comes back from the page cache, and the kernel reclaims the rest sooner than if it were mapped.
func unmapStartUp() {
	smaps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	var readOnlyFile bool
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && !strings.Contains(fields[1], "w") && fields[4] != "0"
		case fields[0] == "Anonymous:" && fields[1] == "0" && readOnlyFile: // the loader has changed nothing in it
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
