package cli

import (
	"runtime"
	"runtime/debug"
	"time"
)

// gcPercent trades a little CPU for a smaller heap.
const gcPercent = 50

// startUpEnds is when a process has usually loaded its settings and made its first polls.
const startUpEnds = 20 * time.Second

// tuneRuntime fits the runtime to a process that mostly sleeps, on a machine with hundreds of cores.
func tuneRuntime() {
	runtime.GOMAXPROCS(1)
	runtime.MemProfileRate = 0
	debug.SetGCPercent(gcPercent)
	time.AfterFunc(startUpEnds, func() {
		debug.FreeOSMemory()
		unmapStartUp()
	})
}
