// Package clock tells the time since boot.
package clock

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabricwarden/fabricwarden/check"
)

// Clock is the time of one node.
type Clock interface {
	Now() check.Uptime
	Wall() time.Time
	After(d time.Duration) <-chan time.Time
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, c Clock, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-c.After(d):
		return true
	}
}

// System is the machine's own clock.
type System struct{}

// Now reads CLOCK_BOOTTIME.
func (System) Now() check.Uptime { return read(unix.CLOCK_BOOTTIME) }

// Wall is time.Now.
func (System) Wall() time.Time { return time.Now() }

// After is time.After.
func (System) After(d time.Duration) <-chan time.Time { return time.After(d) }

// FromMonotonic converts a timestamp of systemd or the kernel, which leaves out time spent suspended.
// Zero stays zero, since it means "never".
func FromMonotonic(micros uint64) check.Uptime {
	if micros == 0 || micros > 1<<53 {
		return 0
	}
	// Rounded so that the same timestamp always gives the same moment.
	suspended := read(unix.CLOCK_BOOTTIME).Sub(read(unix.CLOCK_MONOTONIC)).Round(time.Second)
	return check.Uptime(time.Duration(micros)*time.Microsecond + suspended)
}

func read(id int32) check.Uptime {
	var ts unix.Timespec
	_ = unix.ClockGettime(id, &ts) // fails only for a clock that Linux does not have
	return check.Uptime(ts.Nano())
}
