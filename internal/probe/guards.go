package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

const lockPoll = 50 * time.Millisecond

// daemons hold every GPU open and run nothing on one, wherever they are started from.
var daemons = []string{fm.Daemon, "nvidia-persistenced", "nvidia-imex", "nv-hostengine"}

// choose reads the GPUs afresh, and returns those to probe.
func (p Probe) choose(ctx context.Context) ([]board.GPU, board.Hardware, error) {
	reading, hardware, err := p.Eye.ReadNow(ctx, p.Known, 0)
	if err != nil {
		return nil, hardware, err
	}
	gpus := board.Where(reading.Usable, func(g board.GPU) bool { return !g.MIG })
	for _, wanted := range p.GPUs {
		if !slices.ContainsFunc(gpus, named(wanted)) {
			return nil, hardware, fmt.Errorf("there is no GPU %q to probe, only %s", wanted, board.Names(gpus))
		}
	}
	gpus = board.Where(gpus, func(g board.GPU) bool {
		return len(p.GPUs) == 0 || slices.ContainsFunc(p.GPUs, func(wanted string) bool { return named(wanted)(g) })
	})
	if len(gpus) == 0 {
		return nil, hardware, errors.New("no GPU can be probed: each is lost, ignored or in MIG mode")
	}
	return gpus, hardware, nil
}

// named takes 3, gpu3, a UUID or a PCI address.
func named(wanted string) func(board.GPU) bool {
	wanted = strings.ToLower(strings.TrimSpace(wanted))
	return func(g board.GPU) bool {
		return g.Name == check.Entity(wanted) || g.Name == check.Entity("gpu"+wanted) || g.Address == wanted || strings.EqualFold(g.UUID, wanted)
	}
}

// lock waits for a reader, which is brief, and for nothing else.
func (p Probe) lock(ctx context.Context) (*gpu.Lock, error) {
	for {
		lock, err := p.dir().Lock(gpu.ForProbe, p.StepTimeout)
		if !errors.Is(err, gpu.ErrBusy) {
			return lock, err
		}
		if err := gpu.Obstacle(p.Eye.Node.GPUs, p.Eye.Clock); err != nil {
			return nil, err
		}
		if !clock.Sleep(ctx, p.Eye.Clock, lockPoll) {
			return nil, context.Cause(ctx)
		}
	}
}

func (p Probe) refuseBusy(gpus []board.GPU, hardware board.Hardware) error {
	holders, err := p.Eye.Procs.Holders()
	if err != nil {
		return fmt.Errorf("cannot tell whether the GPUs are in use: %w", err)
	}
	for _, h := range holders {
		if slices.ContainsFunc(gpus, func(g board.GPU) bool { return g.HeldBy(h) }) && !p.harmless(h) {
			return errors.New(p.Eye.Node.GPUs.Latest().InUse(h, hardware.Inventory()))
		}
	}
	return nil
}

func (p Probe) harmless(h proc.Holder) bool {
	return slices.ContainsFunc(daemons, h.Named) || slices.Contains(p.Monitors, h.Unit)
}
