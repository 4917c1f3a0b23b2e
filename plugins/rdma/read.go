package rdma

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// countersMaxAge spares the firmware a read at each of the polls that follow a fault elsewhere.
const countersMaxAge = 10 * time.Second

// readers holds a reader for each adapter and for each port's counters, so that a slow one holds up no other.
type readers struct {
	env      *board.Env
	adapters map[infiniband.Adapter]*board.Slow[adapter]
	counters map[portID]*board.Slow[counts]
}

// readAdapters returns every adapter. It reads the ports of those that can matter.
func (r readers) readAdapters(
	ctx context.Context, poll *board.Poll, s settings, known []expectedPort,
) ([]adapter, error) {
	listed, err := infiniband.List(r.env.Files)
	maps.DeleteFunc(r.adapters, func(a infiniband.Adapter, _ *board.Slow[adapter]) bool {
		return !slices.Contains(listed, a)
	})
	var adapters []adapter
	var managers []infiniband.Adapter
	for _, a := range listed {
		read := adapter{Adapter: a, leftOut: true}
		isIt := func(p expectedPort) bool { return p.Address != "" && p.Address == a.Address }
		matters := !a.Virtual || s.declaresAnyOf(a.Name) || slices.ContainsFunc(known, isIt)
		if matters && !s.ignores(portID{Adapter: a.Name}) {
			read = r.readAdapter(ctx, poll, a)
			if read.leftOut && !a.Virtual {
				managers = append(managers, a)
			}
		}
		adapters = append(adapters, read)
	}
	// Only some functions of the card that manages the switches say so.
	for i, a := range adapters {
		adapters[i].leftOut = a.leftOut || a.OnCardOf(managers)
	}
	return adapters, err
}

func (r readers) readAdapter(ctx context.Context, poll *board.Poll, a infiniband.Adapter) adapter {
	if r.adapters[a] == nil {
		r.adapters[a] = &board.Slow[adapter]{What: a.Name}
	}
	result := r.adapters[a].Get(ctx, poll, 0, func(context.Context) (adapter, error) {
		return adapter{
			Adapter: a, driver: platform.BoundTo(r.env.Files, a.Address),
			leftOut: a.Virtual || r.env.ManagesSwitches(a), ports: a.Ports(r.env.Files),
		}, nil
	})
	if result.Err != nil {
		return adapter{Adapter: a, leftOut: result.Value.leftOut, unread: result.Err}
	}
	return result.Value
}

// readCounters returns a zero time while they are on their way. The check is woken when they come.
func (r readers) readCounters(
	ctx context.Context, poll *board.Poll, a infiniband.Adapter, id portID,
) (counts, check.Uptime, error) {
	if r.counters[id] == nil {
		r.counters[id] = &board.Slow[counts]{What: "the counters of " + string(id.entity())}
	}
	result := r.counters[id].Get(ctx, poll, countersMaxAge, func(context.Context) (counts, error) {
		return a.Counters(r.env.Files, id.Number, wantedCounters), nil
	})
	if errors.Is(result.Err, follow.ErrPending) {
		return nil, 0, nil
	}
	return result.Value, result.At, result.Err
}
