package shared

import (
	"context"
	"errors"
	"fmt"

	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

// Obstacle returns why a command cannot use the driver now. A reader within its deadline does not count.
func Obstacle(access Access, c clock.Clock) error {
	if h, reserved := access.Reserved(); reserved {
		return fmt.Errorf("the GPUs are locked for %s", h)
	}
	switch user, busy := access.User(); {
	case busy && c.Now() >= user.Deadline:
		return fmt.Errorf("%s is stuck in the driver", user)
	case busy && user.Purpose != ForRead:
		return fmt.Errorf("the GPUs are locked by %s", user)
	}
	return nil
}

// Fetch waits for a snapshot that describes the GPUs. It gives up on a reader that passes its deadline.
func Fetch(ctx context.Context, access Access, c clock.Clock, planner Planner, r Read) (Snapshot, error) {
	for {
		if s := access.Latest(); s.freshFor(r) && s.Problem() == "" {
			return s, nil
		} else if s.freshFor(r) {
			return s, errors.New(s.Problem())
		}
		if err := Obstacle(access, c); err != nil {
			return Snapshot{}, err
		}
		plan, err := planner(r)
		if err != nil {
			return Snapshot{}, err
		}
		done := make(chan error, 1)
		go func() { done <- access.Refresh(ctx, plan) }()
		select {
		case <-c.After(plan.Timeout + firstPoll):
		case err := <-done:
			if err != nil && (!errors.Is(err, ErrBusy) || !clock.Sleep(ctx, c, firstPoll)) {
				return Snapshot{}, err
			}
		}
	}
}
