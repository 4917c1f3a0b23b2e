package slurm

import (
	"context"
	"errors"
	"fmt"

	"github.com/fabricwarden/fabricwarden/agent/repair"
	"github.com/fabricwarden/fabricwarden/app/internal/ready"
	"github.com/fabricwarden/fabricwarden/check"
)

// Permit agrees to a repair, and takes one of the cluster's places for it. A question that names no strategy is
// taken for the gravest.
func (n Node) Permit(ctx context.Context, q repair.Question) error {
	return n.withLock(ctx, func() error { return n.permit(ctx, q) })
}

func (n Node) idleEnough(ctx context.Context, q repair.Question) error {
	if !ready.WaitsForJobs(q) {
		return nil
	}
	jobs, err := n.jobs(ctx)
	if err == nil && jobs != "" {
		err = fmt.Errorf("%s still has job %s", n.NodeName, jobs)
	}
	return err
}

func (n Node) permit(ctx context.Context, q repair.Question) error {
	self, err := n.self(ctx)
	switch {
	case err != nil:
		return err
	case q.Manual && !self.drainedByUs() && self.outOfService():
		// An operator who asks for a repair has drained the node themselves, and their reason stays as it is.
		return n.idleEnough(ctx, q)
	case !self.drainedByUs():
		return fmt.Errorf("%s is not drained by fabricwarden; it is %s", n.NodeName, self)
	}
	if err := n.idleEnough(ctx, q); err != nil {
		return err
	}
	if _, err := n.roomToRepair(ctx); err != nil || q.DryRun {
		return err
	}
	if err := n.claim(ctx, self); err != nil || q.Strategy != check.Reboot {
		return err
	}
	// A node that was down already is not put there by our reboot.
	if self.has("down") {
		return nil
	}
	return n.Store.SetReboot(Reboot{From: n.Boot, At: n.Clock.Wall(), BySlurm: n.RebootsBySlurm})
}

// roomToRepair counts the claims of other nodes, and returns this one's entry too.
func (n Node) roomToRepair(ctx context.Context) (entry, error) {
	c, err := n.drained(ctx)
	others := func(e entry) bool { return e.claims() && e.name != n.NodeName && n.age(e) < claimExpiry }
	if err == nil && c.count(others) >= n.MaxRepairs {
		err = fmt.Errorf("%w are being repaired (the limit is %d)", ErrTooMany, n.MaxRepairs)
	}
	return c[n.NodeName], err
}

func (n Node) claim(ctx context.Context, self entry) error {
	before := self.reason
	if self.claims() {
		// Slurm dates a reason anew only when it changes.
		before = reason("waiting for a repair")
		if err := n.drainFor(ctx, before); err != nil {
			return err
		}
	}
	if err := n.drainFor(ctx, claimReason); err != nil {
		return err
	}
	// Nodes ask together, so the count is only true once our own claim is in it.
	switch self, err := n.roomToRepair(ctx); {
	case self.name != "" && !self.claims(), err == nil && self.name == "":
		return fmt.Errorf("%s is no longer drained by fabricwarden", n.NodeName)
	case err != nil:
		return errors.Join(err, n.drainFor(ctx, before))
	}
	return nil
}
