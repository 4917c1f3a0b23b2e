package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
)

// Clock moves only in Advance, and by a nanosecond at each reading, so that no two readings are the same.
type Clock struct {
	mu     sync.Mutex
	up     check.Uptime
	booted time.Time
	timers []timer
}

// longestTimer keeps a duration from a scenario from overflowing the uptime.
const longestTimer = 100 * 365 * 24 * time.Hour

type timer struct {
	at   check.Uptime
	fire chan time.Time
}

// Now implements clock.Clock.
func (c *Clock) Now() check.Uptime {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.up++
	return c.up
}

// Wall implements clock.Clock.
func (c *Clock) Wall() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.booted.Add(time.Duration(c.up))
}

// After implements clock.Clock.
func (c *Clock) After(d time.Duration) <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := timer{c.up.Add(min(d, longestTimer)), make(chan time.Time, 1)}
	if d <= 0 {
		close(t.fire)
	} else {
		c.timers = append(c.timers, t)
	}
	return t.fire
}

// Advance moves on by d, one timer at a time. Settle must let every goroutine come to rest. It is called with the time
// that has passed before a timer fires, and with zero after, so that nothing is charged with time from before it began.
// Advance counts d down, because a reboot in settle sets the uptime back.
func (c *Clock) Advance(d time.Duration, settle func(time.Duration)) {
	settle(0)
	for d > 0 {
		passed := c.move(d)
		d -= passed
		settle(passed)
		c.fire()
		settle(0)
	}
}

// move goes to the next timer, but by no more than limit. Timers within a microsecond of it are then due too.
func (c *Clock) move(limit time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.up.Add(limit)
	for _, t := range c.timers {
		next = min(next, t.at.Add(time.Microsecond))
	}
	passed := max(0, next.Sub(c.up))
	c.up = c.up.Add(passed)
	return passed
}

func (c *Clock) fire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timers = slices.DeleteFunc(c.timers, func(t timer) bool {
		if t.at <= c.up {
			close(t.fire)
		}
		return t.at <= c.up
	})
}

// StepWall moves the wall clock alone, as NTP or a person can.
func (c *Clock) StepWall(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.booted = c.booted.Add(d)
}

func (c *Clock) reboot() {
	const downtime, kernelStart = 2 * time.Minute, 10 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	c.booted = c.booted.Add(time.Duration(c.up) + downtime)
	c.up = check.Uptime(kernelStart)
	c.timers = nil
}
