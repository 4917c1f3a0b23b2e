package demo

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabricwarden/fabricwarden/app/internal/render"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// startDate is fixed, so that two plays of a scenario print the same times.
var startDate = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC)

// Show plays a scenario in a synctest bubble, which knows when every goroutine is at rest. So the result does not
// depend on the machine's load, and simulated time costs no real time unless the play is paced for a person.
func Show(s Scenario, screen render.Screen, paced bool) (err error) {
	if s.Title != "" {
		screen.Line(screen.Paint(render.Bold, text.Line(s.Title)))
	}
	stage := Stage{Screen: screen, Settle: SettleInBubble}
	if paced {
		stage.Settle = func(passed time.Duration) {
			if passed > 0 {
				pace(passed)
			}
			SettleInBubble(passed)
		}
	}
	defer func() {
		// synctest panics if the bubble deadlocks.
		if stuck := recover(); stuck != nil && err == nil {
			err = fmt.Errorf("%s: the simulation is stuck: %v", s.Name, stuck)
		}
	}()
	// A bubble can only be had through a T. Nothing reports to this one.
	synctest.Test(&testing.T{}, func(t *testing.T) {
		time.Sleep(time.Until(startDate))
		err = Play(t.Context(), s, stage)
	})
	return err
}

// SettleInBubble is Stage.Settle inside a synctest bubble. The sleep keeps contexts and timers of package time in
// step with the node's clock.
func SettleInBubble(passed time.Duration) {
	time.Sleep(passed)
	synctest.Wait()
}

// pace sleeps in the kernel, because time.Sleep takes no real time in a bubble.
func pace(passed time.Duration) {
	const speed, shortest, longest = 100, 4 * time.Millisecond, 100 * time.Millisecond
	d := unix.NsecToTimespec(int64(shortest + min(passed/speed, longest)))
	_ = unix.Nanosleep(&d, nil) // a signal only cuts the pause short
}
