package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	// claimLife is how long a place for a repair is kept before the repair has begun.
	claimLife = 2 * time.Minute
	// renewAfter is the age at which a lease is renewed.
	renewAfter = 5 * time.Minute
	// conflictTries is how often a sync starts again because the node changed under it.
	conflictTries = 4
)

// Want is what the node's health calls for.
type Want struct {
	Condition Condition
	// Unfit is why the node should be cordoned, and Fit says that it may be uncordoned. There is a time in between.
	Unfit string
	Fit   bool
	// Fatal says that a fatal finding stands. Holders are the UIDs of the pods that it has hit.
	Fatal   bool
	Holders []string
	// Repairing says that a repair runs, and Repaired that one has ended since the last sync.
	Repairing, Repaired bool
	// Raised are the findings that may have no event yet.
	Raised []status.Finding
}

// Result is how the node stands after a sync.
type Result struct {
	Note         string
	LimitReached bool
	// Settled says that nothing waits, or has to be renewed.
	Settled bool
}

// round is one pass of a sync.
type round struct {
	*Client
	want   Want
	node   node
	leases leases
	// limited says that the credentials may take leases.
	limited bool
	notes   []string
	result  Result
}

// Sync brings the cluster to the wanted state, from whatever it is in.
func (c *Client) Sync(ctx context.Context, want Want) (Result, error) {
	for try := 1; ; try++ {
		r := round{Client: c, want: want, result: Result{Settled: want.Fit}}
		err := r.run(ctx)
		if !refused(err, http.StatusConflict) || try == conflictTries {
			r.result.Note = strings.Join(r.notes, "; ")
			return r.result, err
		}
	}
}

// run leaves the cordon as it is if the Leases cannot be read. It writes the condition and the events whatever
// else has failed.
func (r *round) run(ctx context.Context) (err error) {
	if r.node, err = get[node](ctx, r.Client, r.nodePath()); err != nil {
		return err
	}
	r.leases, err = r.Client.leases(ctx)
	r.limited = err == nil
	if r.limited || errors.Is(err, errNoLimit) {
		err = errors.Join(r.syncCordon(ctx), r.syncRepairLease(ctx))
	}
	if !r.limited && err == nil {
		r.note("there is no limit on cordons and repairs across the cluster, " +
			"and nothing is evicted, since " + errNoLimit.Error())
	}
	err = errors.Join(err, r.setCondition(ctx, r.node, r.want.Condition))
	for _, f := range r.want.Raised {
		err = errors.Join(err, r.writeEvent(ctx, r.node, f))
	}
	return err
}

func (r *round) note(s string) { r.notes = append(r.notes, s) }

func (r *round) syncCordon(ctx context.Context) error {
	switch n := r.node; {
	case n.cordonedByUs() && r.want.Fit:
		if err := r.mark(ctx, n, nil, new(false)); err != nil {
			return err
		}
	case n.cordonedByUs():
		return r.stayCordoned(ctx)
	case !n.cordoned() && r.want.Unfit != "" && r.Cordon:
		return r.cordon(ctx)
	case n.annotated():
		if err := r.mark(ctx, n, nil, nil); err != nil {
			return err
		}
	case n.cordoned() && r.want.Unfit != "":
		r.note("cordoned by someone else, so the agent evicts nothing and gets no permit")
	}
	if l, has := r.held(r.leases, cordons); has {
		return r.release(ctx, l)
	}
	return nil
}

func (r *round) cordon(ctx context.Context) error {
	if r.limited {
		err := r.acquire(ctx, r.leases, cordons)
		if errors.Is(err, ErrTooMany) {
			r.result.LimitReached = true
			r.note(err.Error() + ", so this one is not cordoned; cordon it by hand, or raise [kubernetes] max_cordons")
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := r.mark(ctx, r.node, &r.want.Unfit, new(true)); err != nil {
		return err
	}
	r.cordoned(ctx, true)
	return nil
}

// stayCordoned keeps the cordon even if its lease has expired and no place is free.
func (r *round) stayCordoned(ctx context.Context) (err error) {
	if l, has := r.held(r.leases, cordons); r.limited && (!has || r.age(l) >= renewAfter) {
		err = r.acquire(ctx, r.leases, cordons)
	}
	if err != nil && !errors.Is(err, ErrTooMany) {
		return err
	}
	r.cordoned(ctx, err == nil)
	return nil
}

// cordoned evicts only within the limit, so that a false alarm cannot end the jobs of a whole cluster.
func (r *round) cordoned(ctx context.Context, withinLimit bool) {
	r.note("cordoned by fabricwarden")
	if !r.Evict || !r.want.Fatal || !r.limited || !withinLimit {
		return
	}
	left, err := r.evict(ctx, r.want.Holders)
	if left != "" {
		r.note(left)
	}
	if err != nil { // the node is cordoned all the same, and the next sync tries again
		r.note("cannot evict: " + text.Line(err.Error()))
	}
}

func (r *round) syncRepairLease(ctx context.Context) error {
	l, has := r.held(r.leases, repairs)
	switch {
	case !has && r.want.Repairing && r.limited && r.node.cordonedByUs(): // it has expired in an outage
		if err := r.acquire(ctx, r.leases, repairs); !errors.Is(err, ErrTooMany) {
			return err
		}
		return nil
	case !has:
		return nil
	case r.want.Repairing && r.age(l) >= renewAfter:
		return r.renew(ctx, l)
	case r.want.Repairing:
		return nil
	case r.age(l) >= claimLife || (r.want.Repaired && r.want.Fit): // a younger one may be for the next attempt
		return r.release(ctx, l)
	}
	r.result.Settled = false
	return nil
}
