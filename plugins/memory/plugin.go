// Package memory watches the GPUs' memory: errors that were not corrected, and the spare rows that replace bad ones.
package memory

import (
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// Name is that of the check and its table.
const Name = "memory"

// hasRun is all that the check learns. See board.Poll.Kernel.
var hasRun = []byte("{}")

// Plugin is the check.
type Plugin struct {
	env    *board.Env
	kernel *board.KernelReader
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{env: env, kernel: env.KernelReader(Name, Conditions, xid.Contained)}
}

// Conditions implements check.Check.
func (p *Plugin) Conditions() []check.Condition { return p.kernel.Conditions }

// Watch wakes on the Xids that concern memory.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	follow.All(func() { p.env.Watch(ctx, wake) }, func() { p.kernel.Watch(ctx, wake) })
}

// saved is the check's Memory.
type saved struct {
	Cursor kmsg.Cursor `json:"cursor,omitzero"`
	// GPUs is keyed by address, and lacks those that have had no trouble.
	GPUs map[string]history `json:"gpus,omitempty"`
}

// Observe implements check.Check.
func (p *Plugin) Observe(_ context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil || !poll.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true}, err
	}
	s := board.Decode[saved](req.Memory)
	// The log comes second, so that it has the line of any error that NVML has counted.
	reading := poll.GPUs()
	kernel := poll.Kernel(p.kernel, s.Cursor)
	s.Cursor = kernel.Cursor

	poll.Except(reading.Usable, "the memory errors", func(g board.GPU) gpu.Return { return g.Memory.Err })
	var found []check.Observation
	for _, g := range gpusOf(poll.Hardware, reading, kernel.Events) {
		f := facts{GPU: g, reading: reading, now: req.Now, lastReset: req.LastResetOf(g.Name), logged: p.logged(g)}
		h := s.GPUs[g.Address]
		h.noteLines(f.logged, f.lastReset)
		found = slices.Concat(found, evaluateKernel(f, &h, kernel.Events, p.env.Xids), evaluate(f, &h))
		s.remember(g.Address, h)
	}
	place := p.env.Place(poll.Hardware, reading)
	for i := range found {
		if found[i].Code == memoryError.Code {
			place.ResetAlone(&found[i], check.CureGPUReset)
		}
	}
	supported := func(g board.GPU) bool { return g.Memory.Supported }
	return poll.Finish(check.Report{
		NotApplicable: reading.Complete() && !slices.ContainsFunc(reading.Usable, supported),
		Observations:  found, Memory: board.Encode(s), Learned: hasRun,
		Summary: "the error counts of " + text.Count(len(board.Where(reading.Usable, supported)), "GPU"),
	}), nil
}

func (s *saved) remember(address string, h history) {
	switch {
	case h == history{}:
		delete(s.GPUs, address)
	case s.GPUs == nil:
		s.GPUs = map[string]history{address: h}
	default:
		s.GPUs[address] = h
	}
}

// gpusOf lists the GPUs in service, read or not. One that only the log knows of stands for the node.
func gpusOf(h board.Hardware, reading board.Reading, events []kmsg.Event) []board.GPU {
	gpus := slices.Clone(reading.Usable)
	add := func(address string, name check.Entity) {
		if !h.Ignored(address) && !slices.ContainsFunc(gpus, func(g board.GPU) bool { return g.Address == address }) {
			gpus = append(gpus, board.GPU{GPU: gpu.GPU{Address: address}, Name: name})
		}
	}
	for _, d := range h.Inventory() {
		add(d.Address, d.Entity)
	}
	for _, e := range events {
		add(e.Address, check.Node)
	}
	return gpus
}

func (p *Plugin) logged(g board.GPU) map[check.Code]kmsg.Event {
	logged := map[check.Code]kmsg.Event{}
	for _, code := range append(board.Codes(Conditions...), xid.Contained) {
		if e, found := p.env.Kernel().Latest(code, g.Address); found {
			logged[code] = e
		}
	}
	return logged
}
