// Package rdma watches the InfiniBand and RoCE ports that have been seen active or are declared. It reads only sysfs.
package rdma

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/rise"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// Name is that of the check and its table.
const Name = "rdma"

// Plugin is the check.
type Plugin struct {
	env      *board.Env
	settings settings
	readers  readers

	histories     map[portID]*history
	downs, errors rise.Events
	// polled says that every adapter has been read once. A port that appears after that is being brought up.
	polled bool
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{
		env: env, settings: board.Decode[settings](env.Checks[Name]),
		readers:   readers{env, map[infiniband.Adapter]*board.Slow[adapter]{}, map[portID]*board.Slow[counts]{}},
		histories: map[portID]*history{}, downs: rise.Events{}, errors: rise.Events{},
	}
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes when an adapter has answered.
func (p *Plugin) Watch(ctx context.Context, wake func()) { p.env.Watch(ctx, wake) }

// round is the work of one poll.
type round struct {
	*Plugin
	poll   *board.Poll
	now    check.Uptime
	report check.Report
	active int
}

// Observe implements check.Check.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil {
		return check.Report{}, err
	}
	known := board.Decode[learned](req.Learned)
	if len(req.Learned) == 0 {
		known = board.Decode[learned](req.Memory)
	}
	adapters, err := p.readers.readAdapters(ctx, poll, p.settings, known.Ports)
	if err != nil {
		return check.Report{}, err
	}
	ignored := known.ignored(p.settings)
	known.learn(adapters, p.settings)
	expected := known.Ports

	r := round{Plugin: p, poll: poll, now: req.Now, report: check.Report{Unwatched: ignored}}
	for _, port := range expected {
		if a, present := findAdapter(port, expected, adapters); present {
			r.judge(ctx, port, a)
		} else {
			r.judgeAbsent(port, adapters)
		}
	}
	r.awaitAdapters(adapters)
	known.Peermem = r.judgePeermem(known.Peermem)
	found := slices.Concat(r.report.Observations, p.errors.Recent(req.Now), p.downs.Recent(req.Now))
	r.report.Observations = found[:min(len(found), check.MaxObservations)]
	r.report.NotApplicable = len(expected) == 0 && !known.Peermem && !p.settings.Peermem
	r.report.Summary = fmt.Sprintf("%d of %s active", r.active, text.Count(len(expected), "port"))
	if len(expected) == 0 {
		r.report.Summary = "no port is declared, or has been active"
	}
	if !r.report.NotApplicable {
		r.report.Learned, r.report.Memory = board.Encode(known), board.Encode(known.onlyDeclared())
		r.report.Metrics = metrics(len(expected), r.active)
	}
	return poll.Finish(r.report), nil
}

func metrics(expected, active int) []check.Metric {
	return []check.Metric{
		{Name: "rdma_ports_expected", Help: "RDMA ports that were active or are declared.", Value: float64(expected)},
		{Name: "rdma_ports_active", Help: "Expected RDMA ports that are active.", Value: float64(active)},
	}
}

func (r *round) gap(from check.Source, entity check.Entity, err error) {
	r.report.Gaps = append(r.report.Gaps, check.Gap{
		Source: from, Entities: []check.Entity{entity}, Reason: err.Error(), Waiting: errors.Is(err, follow.ErrPending),
	})
}

func (r *round) see(observations ...check.Observation) {
	r.report.Observations = append(r.report.Observations, observations...)
}

func (r *round) judge(ctx context.Context, p expectedPort, a adapter) {
	port, exists := a.port(p.Number)
	switch {
	case a.unread != nil:
		r.gap(source.RDMAPorts, p.entity(), a.unread)
		return
	case !exists:
		r.see(p.asDeclared(whenAbsent(p)))
		return
	case port.State == "":
		r.gap(source.RDMAPorts, p.entity(), errors.New("the state of "+string(p.entity())+" cannot be read"))
		return
	case port.Active():
		r.active++
		r.see(whenSlower(p, port)...)
	default:
		r.see(p.asDeclared(whenDown(p, port)))
	}
	r.judgeCounters(ctx, p.portID, a, port)
}

func (r *round) judgeCounters(ctx context.Context, id portID, a adapter, port infiniband.Port) {
	h := r.history(id)
	h.noteState(port.Active(), r.now, r.env.Stuck, r.env.BootGrace)
	if h.downSince > 0 && r.now.Sub(h.downSince) >= r.env.Stuck {
		return
	}
	now, at, err := r.readers.readCounters(ctx, r.poll, a.Adapter, id)
	if err != nil {
		r.gap(source.RDMACounters, id.entity(), err)
	} else if at > h.lastAt {
		downs, errs := h.add(id, port, now, at)
		if downs != nil {
			r.downs.Put(id.entity(), r.now, downs...)
		}
		if errs != nil {
			r.errors.Put(id.entity(), r.now, errs...)
		}
	}
}

func (r *round) history(id portID) *history {
	if r.histories[id] == nil {
		var cameUp check.Uptime
		if r.polled {
			cameUp = r.now
		}
		r.histories[id] = &history{countFrom: cameUp.Add(r.env.BootGrace)}
	}
	return r.histories[id]
}

func (r *round) judgeAbsent(p expectedPort, present []adapter) {
	if why := whyMissing(r.env.Files, p, present); why != "" {
		o := p.asDeclared(whenMissing(p, why))
		r.report.Observations = addMissing(r.report.Observations, o)
	}
	// Another adapter may have its name by now.
	if !slices.ContainsFunc(present, func(a adapter) bool { return a.Name == p.Adapter }) {
		delete(r.histories, p.portID)
	}
}

// awaitAdapters waits for the adapters that may yet show an active port.
func (r *round) awaitAdapters(adapters []adapter) {
	waiting := false
	for _, a := range adapters {
		if errors.Is(a.unread, follow.ErrPending) {
			waiting = true
			r.gap(source.RDMAPorts, check.Entity(a.Name), a.unread)
		}
	}
	r.polled = r.polled || !waiting
}

// judgePeermem returns whether the module has ever been seen.
func (r *round) judgePeermem(seenBefore bool) bool {
	if infiniband.PeermemLoaded(r.env.Files) {
		return true
	}
	// It cannot be loaded without the driver.
	if (seenBefore || r.settings.Peermem) && r.poll.Hardware.Driver.Loaded {
		why := "it was loaded on this node before"
		if r.settings.Peermem {
			why = "[checks.rdma] has peermem = true"
		}
		r.see(check.Observation{
			Code: peermemMissing.Code, Message: "nvidia_peermem is not loaded", Evidence: []string{why},
		})
	}
	return seenBefore
}
