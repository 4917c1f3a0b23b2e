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
	// claimExpiry is how long others count a claim. It outlasts a slow reboot, and not a node that has died.
	claimExpiry = time.Hour
	// A node whose drain took the cluster past its limit resumes, and tries again within raceSpread.
	raceTries, raceSpread = 3, 2 * time.Second
)

// ErrTooMany says that the cluster's limit is reached.
var ErrTooMany = errors.New("too many nodes")

// Node is this node's place in the cluster.
type Node struct {
	config.Slurm
	// ScaleLimit says that the site has not set MaxDrains, which then grows with the cluster.
	ScaleLimit bool
	// Boot is the id of this boot. RebootsBySlurm says that the agent's reboot_command is scontrol.
	Boot           string
	RebootsBySlurm bool
	Store          Store
	// Status asks the agent.
	Status func(context.Context) (status.Status, error)
	Run    command.Runner
	Clock  clock.Clock
	// Say records what was done.
	Say func(string)
	// Note puts a line in the agent's status, and may be nil.
	Note func(context.Context, status.Scheduler)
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

func (n Node) sync(ctx context.Context, s status.Status) (err error) {
	n.forgetCalledOff(s)
	unknownFor := n.unknownFor(s)
	restarted := slices.IndexFunc(s.Findings, ready.DrainsThoughAWarning)
	switch {
	case s.Verdict == status.Unhealthy, s.Verdict == status.Unknown && unknownFor >= n.BlindAfter:
		err = n.drain(ctx, s, reasonFor(s))
	case restarted >= 0:
		err = n.drain(ctx, s, describe(s.Findings[restarted]))
	case ready.ForJobs(s) && s.Recovery.State != status.Recovering:
		err = n.resume(ctx, s)
	}
	n.note(ctx, s, err)
	return err
}

// note tells the agent when the limit begins to bite, and when it ends.
func (n Node) note(ctx context.Context, s status.Status, err error) {
	note := status.Scheduler{Name: "slurm", LimitReached: errors.Is(err, ErrTooMany)}
	if note.LimitReached {
		note.Note = err.Error() + "; drain it by hand, or raise [slurm] max_drains"
	}
	noted := slices.ContainsFunc(s.Schedulers, func(other status.Scheduler) bool { return other.Name == note.Name })
	if n.Note != nil && (note.LimitReached || (noted && err == nil)) {
		n.Note(ctx, note)
	}
}

func describe(f status.Finding) string { return fmt.Sprintf("%s %s", f.Code, f.Message) }

func reasonFor(s status.Status) string {
	if s.Verdict == status.Unhealthy && len(s.Findings) > 0 {
		return describe(s.Findings[0])
	}
	s.Schedulers = nil // what the limit did until now is no reason
	return s.Headline()
}

// drain drains the node unless that would take the cluster past its limit.
func (n Node) drain(ctx context.Context, s status.Status, why string) error {
	for try := 1; ; try++ {
		switch self, err := n.self(ctx); {
		case err != nil:
			return err
		case n.claimStands(self, s):
			return nil
		case self.drainedByUs() && self.reason != reason(why):
			return n.drainFor(ctx, reason(why))
		case self.outOfService():
			return nil // by our drain or an administrator's
		default:
			done, err := n.tryToDrain(ctx, self, why)
			if done || try == raceTries {
				return err
			}
		}
		clock.Sleep(ctx, n.Clock, rand.N(raceSpread))
	}
}

// tryToDrain is not done if other nodes took the last places meanwhile, and it has stepped back.
func (n Node) tryToDrain(ctx context.Context, self entry, why string) (done bool, _ error) {
	if _, err := n.roomToDrain(ctx, why); err != nil {
		return true, err
	}
	n.Say("Draining " + n.NodeName + ": " + why)
	if err := n.drainFor(ctx, reason(why)); err != nil {
		return true, err
	}
	// A false alarm comes to all nodes at once, and each has counted before any has drained.
	drained, err := n.roomToDrain(ctx, why)
	if !errors.Is(err, ErrTooMany) {
		return true, err
	}
	if !drained.drainedByUs() || drained.has("down") || drained.rebootPending() || self.rebootPending() {
		return true, nil // a resume would undo someone else's work
	}
	if err := n.update(ctx, "State=RESUME"); err != nil {
		return true, err
	}
	return false, err
}

// roomToDrain counts the drains of other nodes, and returns this one's entry too.
func (n Node) roomToDrain(ctx context.Context, why string) (entry, error) {
	c, err := n.drained(ctx)
	if err != nil {
		return entry{}, err
	}
	drains := 1 + c.count(func(e entry) bool { return e.drainedByUs() && e.name != n.NodeName })
	limit, err := n.maxDrains(ctx, drains)
	if err == nil && drains > limit {
		err = fmt.Errorf("%w are drained by fabricwarden (the limit is %d), so %s is not, despite %s",
			ErrTooMany, limit, n.NodeName, why)
	}
	return c[n.NodeName], err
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
	unproved := slices.ContainsFunc(s.Findings, func(f status.Finding) bool {
		return f.Code == recovery.RepairUnproved.Code
	})
	if s.Paused || s.Recovery.State == status.Recovering || unproved {
		// The limit is for false alarms, and work on the GPUs is none until it is proved.
		n.MaxDrains = math.MaxInt
		n.ScaleLimit = false
	}
	err := n.drain(ctx, s, reasonFor(s))
	n.note(ctx, s, err)
	if errors.Is(err, ErrTooMany) {
		n.Say(err.Error())
		return nil
	}
	return errors.Join(errors.New(s.Headline()), err)
}

func (n Node) age(e entry) time.Duration { return n.Clock.Wall().Sub(e.since) }
