package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/repair"
	"github.com/fabricwarden/fabricwarden/app/internal/ready"
	"github.com/fabricwarden/fabricwarden/check"
)

// Permit agrees to a repair, and takes one of the cluster's places for it.
func (c *Client) Permit(ctx context.Context, q repair.Question) error {
	n, err := get[node](ctx, c, c.nodePath())
	switch {
	case err != nil:
		return err
	case !n.cordonedByUs() && (!q.Manual || !n.cordoned()): // an operator who asks may have cordoned it themselves
		return fmt.Errorf("%s is not cordoned by fabricwarden", c.NodeName)
	}
	if err := c.idleEnough(ctx, q); err != nil || !n.cordonedByUs() {
		return err
	}
	all, err := c.leases(ctx)
	_, has := c.held(all, repairs)
	switch {
	case errors.Is(err, errNoLimit):
		return nil
	case err != nil, q.DryRun && has:
		return err
	case q.DryRun:
		_, err := c.free(ctx, all, repairs)
		return err
	}
	return c.acquire(ctx, all, repairs)
}

func (c *Client) idleEnough(ctx context.Context, q repair.Question) error {
	if !ready.WaitsForJobs(q) {
		return nil
	}
	pods, err := c.pods(ctx)
	pods = slices.DeleteFunc(pods, func(p pod) bool {
		if q.Strategy == check.Reboot {
			return p.staysOnNode()
		}
		return !p.mayUseGPU()
	})
	if err == nil && len(pods) > 0 {
		err = fmt.Errorf("%s still has pod %s", c.NodeName, names(pods))
	}
	return err
}
