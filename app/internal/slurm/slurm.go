// Package slurm keeps a node's state in Slurm in step with its health. The only shared record is each node's
// drain reason, so it needs no service of its own, and leaves alone every drain whose reason is not ours.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/ready"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

const (
	// reasonPrefix marks the drains that are ours.
	reasonPrefix = "fabricwarden: "
	// claimReason marks a node that has claimed one of the cluster's max_repairs.
	claimReason = reasonPrefix + "repairing"
	// claimLife is how long a claim stands before its repair has begun.
	claimLife = 2 * time.Minute
	// A node whose drain took the cluster past its limit resumes, and tries again within raceSpread.
	raceTries, raceSpread = 3, 2 * time.Second
)

// ErrTooMany says that the cluster's limit is reached.
var ErrTooMany = errors.New("too many nodes")

// Node is this node's place in the cluster.
type Node struct {
	config.Slurm
	Store Store
	// Status asks the agent.
	Status func(context.Context) (status.Status, error)
	Run    command.Runner
	Clock  clock.Clock
	// Say records what was done.
	Say func(string)
}

// Sync drains or resumes.
func (n Node) Sync(ctx context.Context) error { return n.withStatus(ctx, n.sync) }

// HealthCheck is Sync for `slurm sync`. It logs what went wrong, since nobody reads what a health check prints,
// and reaching the cluster's limit is no error.
func (n Node) HealthCheck(ctx context.Context) error {
	err := n.Sync(ctx)
	if err != nil {
		n.Say(err.Error())
	}
	if errors.Is(err, ErrTooMany) {
		return nil
	}
	return err
}

func (n Node) sync(ctx context.Context, s status.Status) error {
	unknownFor := n.unknownFor(s)
	restarted := slices.IndexFunc(s.Findings, func(f status.Finding) bool {
		return f.Code == "FABRIC_MANAGER_RESTARTED"
	})
	switch {
	case s.Verdict == status.Unhealthy, s.Verdict == status.Unknown && unknownFor >= n.BlindAfter:
		return n.drain(ctx, s, reasonFor(s), n.MaxDrains)
	case restarted >= 0:
		return n.drain(ctx, s, describe(s.Findings[restarted]), n.MaxDrains)
	case !ready.ForJobs(s) || s.Recovery.State == status.Recovering:
		return nil
	}
	c, err := n.cluster(ctx)
	if err != nil || !c.self.drainedByUs() {
		return err
	}
	n.Say("Resuming " + n.NodeName + ": it is " + string(s.Verdict) + ".")
	return n.update(ctx, "State=RESUME")
}

func describe(f status.Finding) string { return fmt.Sprintf("%s %s", f.Code, f.Message) }

func reasonFor(s status.Status) string {
	if s.Verdict == status.Unhealthy && len(s.Findings) > 0 {
		return describe(s.Findings[0])
	}
	return s.Headline()
}

// drain drains the node unless that would make more than limit of ours.
func (n Node) drain(ctx context.Context, s status.Status, why string, limit int) error {
	for try := 1; ; try++ {
		c, err := n.cluster(ctx)
		switch self := c.self; {
		case err != nil:
			return err
		case n.claimStands(self, s):
			return nil
		case self.drainedByUs() && self.reason != reason(why):
			return n.update(ctx, "State=DRAIN", "Reason="+reason(why))
		case self.reason != "":
			return nil // it is out of service already, by our drain or an administrator's
		case c.count(entry.drainedByUs) >= limit || try > raceTries:
			return fmt.Errorf("%w are drained by fabricwarden (the limit is %d), so %s is not, despite %s",
				ErrTooMany, limit, n.NodeName, why)
		}
		n.Say("Draining " + n.NodeName + ": " + why)
		if err := n.update(ctx, "State=DRAIN", "Reason="+reason(why)); err != nil {
			return err
		}
		// A false alarm comes to all nodes at once, and each has counted before any has drained.
		c, err = n.cluster(ctx)
		if err != nil || c.count(entry.drainedByUs) <= limit || !c.self.drainedByUs() {
			return err
		}
		if err := n.update(ctx, "State=RESUME"); err != nil {
			return err
		}
		clock.Sleep(ctx, n.Clock, rand.N(raceSpread))
	}
}

// claimStands reports whether the node's claim is for a repair that runs or is about to.
func (n Node) claimStands(self entry, s status.Status) bool {
	aboutToBegin := s.Recovery.State == status.Degraded && n.age(self) < claimLife
	return self.claims() && (s.Recovery.State == status.Recovering || aboutToBegin)
}

// Prolog returns nil if a job may start. It waits up to PrologWait for a node that may be about to become fit.
func (n Node) Prolog(ctx context.Context) error {
	s, err := ready.Await(ctx, n.Clock, n.PrologWait, n.Status, func(s status.Status) bool {
		return ready.ForJobs(s) || (s.Verdict == status.Unhealthy && s.Recovery.State != status.Recovering)
	})
	if err != nil || ready.ForJobs(s) {
		return err
	}
	return n.Refuse(ctx)
}

// Refuse is for a prolog on a node that is not fit. It drains first, so that the reason is ours and not
// "Prolog error", and returns nil if the job is to run after all. That is so only past the cluster's limit:
// a requeued job would otherwise carry one false alarm from node to node until none was left.
func (n Node) Refuse(ctx context.Context) error { return n.withStatus(ctx, n.refuse) }

func (n Node) refuse(ctx context.Context, s status.Status) error {
	if ready.ForJobs(s) {
		return nil // it recovered while we waited for the lock
	}
	limit := n.MaxDrains
	unproved := slices.ContainsFunc(s.Findings, func(f status.Finding) bool {
		return f.Code == recovery.RepairUnproved.Code
	})
	if s.Paused || s.Recovery.State == status.Recovering || unproved {
		limit = math.MaxInt // the limit is for false alarms, and work on the GPUs is none until it is proved
	}
	err := n.drain(ctx, s, reasonFor(s), limit)
	if errors.Is(err, ErrTooMany) {
		n.Say(err.Error())
		return nil
	}
	return errors.Join(errors.New(s.Headline()), err)
}

func (n Node) age(e entry) time.Duration { return n.Clock.Wall().Sub(e.since) }
