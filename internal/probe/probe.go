// Package probe proves the paths between GPUs with real, verified bytes, and records what it finds for the
// transport plugin. It makes CUDA contexts, so it runs only when asked, and only on GPUs that nothing uses.
package probe

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

// The sizes of a copy. A GPU has one buffer in each of at most two workers.
const (
	MinSize     = 1 << 10
	DefaultSize = 64 << 20
	MaxSize     = 128 << 20
)

// GPU is a GPU under the name that the agent gives it.
type GPU struct {
	gpu.GPU
	Name check.Entity
}

// Board is what a probe needs to know of the node.
type Board struct {
	// GPUs are those in service that could be read. Devices also has the others.
	GPUs    []GPU
	Devices []check.Device
	// Library is the NVML of a driver that runs in a container, beside which its CUDA lies. It is empty otherwise.
	Library string
	// Switched says that the board has NVSwitches, and Unread names the GPUs in service that could not be read.
	Switched bool
	Unread   []check.Entity
}

// Probe is one run.
type Probe struct {
	Node host.Node
	// Dir holds the GPU lock and the record.
	Dir gpu.Dir
	// Read reads the GPUs afresh.
	Read func(context.Context) (Board, error)
	// Monitors are the units that may hold a GPU without using it.
	Monitors []string

	Policy      chain.Policy
	Preferred   chain.Transport
	StepTimeout time.Duration
	// NVMLTimeout is how long the reader may take to list processes.
	NVMLTimeout time.Duration
	Size        int
	// GPUs, if not empty, are the only ones to use. Forced, if set, is the only transport.
	GPUs   []string
	Forced chain.Transport
	// Progress is called with each result, and may be nil.
	Progress func(done, total int, c Copy)

	// through, if set, is the address of the GPU that every route must have at one end.
	through string
}

// Copy is the result for one direction of one pair.
type Copy struct {
	From check.Entity `json:"from"`
	To   check.Entity `json:"to"`
	chain.Result
}

// Run returns an error only if nothing could be copied. Of those, only an error of CUDA's is recorded.
func (p Probe) Run(ctx context.Context) ([]Copy, error) {
	gpus, board, err := p.choose(ctx)
	if err != nil {
		return nil, err
	}
	lock, err := p.lockIdle(ctx, gpus, board)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	record, _ := gpu.Load[chain.Record](p.Dir, chain.RecordFile)
	return p.run(ctx, lock, gpus, board, record)
}

// lockIdle takes the GPU lock, unless the GPUs are in use.
func (p Probe) lockIdle(ctx context.Context, gpus []GPU, board Board) (*gpu.Lock, error) {
	lock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.refuseBusy(ctx, lock, gpus, board); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// run copies, and saves the record with the results added.
func (p Probe) run(ctx context.Context, lock *gpu.Lock, gpus []GPU, board Board, record chain.Record) ([]Copy, error) {
	w := &workers{lock: lock, library: "libcuda.so.1", size: p.Size, timeout: p.StepTimeout}
	if nvml := board.Library; nvml != "" {
		w.library = path.Join(path.Dir(nvml), w.library)
	}
	for _, g := range gpus {
		w.uuids = append(w.uuids, g.UUID)
	}
	defer w.stop()

	var copies []Copy
	err := w.ensure(ctx, primary)
	if err == nil {
		record.Failure, copies = "", p.copyAll(ctx, w, gpus, &record)
	} else {
		record.Failure = err.Error()
	}
	if noLibrary(err) || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	record.At = p.Node.Clock.Now()
	return copies, errors.Join(err, gpu.Save(p.Dir, chain.RecordFile, record))
}

func noLibrary(err error) bool {
	failure, ok := errors.AsType[*cuda.Failure](err)
	return ok && failure.NoLibrary
}

// routes lists both directions of each pair, or a GPU with itself if it is alone.
func (p Probe) routes(gpus []GPU) [][2]GPU {
	if len(gpus) == 1 {
		return [][2]GPU{{gpus[0], gpus[0]}}
	}
	var all [][2]GPU
	for i, a := range gpus {
		for _, b := range gpus[i+1:] {
			if p.through == "" || a.Address == p.through || b.Address == p.through {
				all = append(all, [2]GPU{a, b}, [2]GPU{b, a})
			}
		}
	}
	return all
}

func (p Probe) copyAll(ctx context.Context, w *workers, gpus []GPU, record *chain.Record) []Copy {
	runner := chain.Runner{Policy: p.Policy, Now: p.Node.Clock.Now, Sleep: time.Sleep}
	var copies []Copy
	all, dead := p.routes(gpus), deadGPUs{}
	for _, pair := range all {
		from, to := pair[0], pair[1]
		route, natural := record.Route(from.Address, to.Address), p.chainFor(from, to)
		transports := natural
		if p.Forced != "" && from.Address != to.Address {
			// An operator who names a transport wants it tried, open breaker or not.
			transports = []chain.Transport{p.Forced}
			route.Breakers[p.Forced] = halfOpen(route.Breakers[p.Forced])
		}
		hung := false
		result, skipped := dead.skip(from.Name, to.Name)
		if !skipped {
			result = runner.Run(transports, route.Breakers, func(t chain.Transport) (float64, error) {
				gbps, err := w.transfer(ctx, t, from.Address, to.Address)
				hung = errors.Is(err, chain.ErrHung)
				return gbps, err
			})
		}
		dead.note(from.Name, to.Name, hung, result)
		// A forced transport says nothing about the others, so it is recorded only if it corrupts or is the best.
		if p.Forced == "" || result.Corrupt || result.Transport == natural[0] {
			route.Result, route.At = result, p.Node.Clock.Now()
		}
		copies = append(copies, Copy{from.Name, to.Name, result})
		if ctx.Err() != nil {
			break
		} else if p.Progress != nil {
			p.Progress(len(copies), len(all), copies[len(copies)-1])
		}
	}
	return copies
}

func halfOpen(b chain.Breaker) chain.Breaker {
	b.OpenUntil = min(b.OpenUntil, 1)
	return b
}

// chainFor starts no higher than the board can go, so that a fallback always means a fault.
func (p Probe) chainFor(from, to GPU) []chain.Transport {
	if from.Address == to.Address || from.Peers[to.Address] == gpu.Host {
		return chain.From(chain.HostStaged)
	}
	return chain.From(p.Preferred)
}

// deadGPUs keeps one GPU that hangs from costing a deadline for every transport of every pair.
type deadGPUs map[check.Entity]*history

type history struct {
	worked   bool
	hungWith []check.Entity
}

func (d deadGPUs) note(a, b check.Entity, hung bool, result chain.Result) {
	for gpu, peer := range map[check.Entity]check.Entity{a: b, b: a} {
		v := cmp.Or(d[gpu], &history{})
		d[gpu] = v
		v.worked = v.worked || !result.Failed()
		if hung && !slices.Contains(v.hungWith, peer) {
			v.hungWith = append(v.hungWith, peer)
		}
	}
}

func (d deadGPUs) skip(pair ...check.Entity) (chain.Result, bool) {
	const enough = 2
	for _, gpu := range pair {
		if v := d[gpu]; v != nil && !v.worked && len(v.hungWith) >= enough {
			return chain.Result{Errors: []string{"not tried: every copy with " + string(gpu) + " has hung"}}, true
		}
	}
	return chain.Result{}, false
}

// Clear resets the breakers and success rates. With results, it also forgets what probes have found.
func Clear(dir gpu.Dir, results bool) error {
	record, exists := gpu.Load[chain.Record](dir, chain.RecordFile)
	if !exists {
		return nil
	}
	for i := range record.Routes {
		record.Routes[i].Breakers = nil
	}
	if results {
		record = chain.Record{}
	}
	return gpu.Save(dir, chain.RecordFile, record)
}
