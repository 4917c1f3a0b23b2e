package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const lockPoll = 50 * time.Millisecond

var errNoGPU = errors.New("no GPU can be probed: each is lost, ignored or in MIG mode")

// choose reads the GPUs afresh, and returns those to probe.
func (p Probe) choose(ctx context.Context) ([]GPU, Board, error) {
	board, err := p.Read(ctx)
	if err != nil {
		return nil, board, err
	}
	gpus := slices.DeleteFunc(slices.Clone(board.GPUs), func(g GPU) bool { return g.MIG })
	for _, wanted := range p.GPUs {
		if !slices.ContainsFunc(gpus, named(wanted)) {
			return nil, board, fmt.Errorf("there is no GPU %q to probe, only %s", wanted, names(gpus))
		}
	}
	gpus = slices.DeleteFunc(gpus, func(g GPU) bool {
		return len(p.GPUs) > 0 && !slices.ContainsFunc(p.GPUs, func(wanted string) bool { return named(wanted)(g) })
	})
	if len(gpus) == 0 {
		return nil, board, errNoGPU
	}
	return gpus, board, nil
}

func names(gpus []GPU) string {
	var all []check.Entity
	for _, g := range gpus {
		all = append(all, g.Name)
	}
	return text.Join(all)
}

func named(wanted string) func(GPU) bool {
	return func(g GPU) bool { return check.Device{Entity: g.Name, Address: g.Address, UUID: g.UUID}.Named(wanted) }
}

// lock waits for a reader, which is brief, and for nothing else.
func (p Probe) lock(ctx context.Context) (*shared.Lock, error) {
	for {
		lock, err := p.Dir.Lock(shared.ForProbe, p.StepTimeout)
		if !errors.Is(err, shared.ErrBusy) {
			return lock, err
		}
		if err := shared.Obstacle(p.Node.GPUs, p.Node.Clock); err != nil {
			return nil, err
		}
		if !clock.Sleep(ctx, p.Node.Clock, lockPoll) {
			return nil, context.Cause(ctx)
		}
	}
}
