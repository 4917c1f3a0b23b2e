package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
)

// Permit agrees to a repair, and takes one of the cluster's places for it. A question that names no strategy is
// taken for the gravest.
func (n Node) Permit(ctx context.Context, q strategy.Question) error {
	return n.withLock(ctx, func() error { return n.permit(ctx, q) })
}

// idleEnough does not make a broken GPU wait for the jobs on the others. The agent sees to it that none is on that one.
func (n Node) idleEnough(ctx context.Context, q strategy.Question) error {
	if q.Strategy == check.GPUReset && q.Severity == check.Fatal {
		return nil
	}
	jobs, err := n.jobs(ctx)
	if err == nil && jobs != "" {
		err = fmt.Errorf("%s still has job %s", n.NodeName, jobs)
	}
	return err
}

func (n Node) permit(ctx context.Context, q strategy.Question) error {
	c, err := n.cluster(ctx)
	if err != nil {
		return err
	}
	// An operator who asks for a repair has drained the node themselves, and their reason stays as it is.
	if q.Manual && !c.self.drainedByUs() && strings.HasPrefix(c.self.state, "drain") {
		return n.idleEnough(ctx, q)
	}
	if !c.self.drainedByUs() {
		return fmt.Errorf("%s is not drained by fabricwarden; it is %s", n.NodeName, c.self)
	}
	if err := n.idleEnough(ctx, q); err != nil {
		return err
	}
	full := fmt.Errorf("%w are being repaired (the limit is %d)", ErrTooMany, n.MaxRepairs)
	others := func(e entry) bool { return e.claims() && e.name != n.NodeName }
	if c.count(others) >= n.MaxRepairs {
		return full
	} else if q.DryRun {
		return nil
	}
	before := c.self.reason
	if err := n.update(ctx, "State=DRAIN", "Reason="+claimReason); err != nil {
		return err
	}
	// Nodes ask together, so the count is only true once our own claim is in it.
	c, err = n.cluster(ctx)
	if err == nil && c.self.claims() && c.count(others) < n.MaxRepairs {
		return nil
	}
	if err == nil && !c.self.claims() {
		return fmt.Errorf("%s is no longer drained by fabricwarden", n.NodeName)
	}
	if before == claimReason {
		before = reason("waiting for a repair")
	}
	return errors.Join(cmp.Or(err, full), n.update(ctx, "State=DRAIN", "Reason="+before))
}
