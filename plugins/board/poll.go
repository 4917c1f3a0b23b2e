package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// Poll reads the sources for one report, and waits only briefly for each. It notes each that gave no answer, so
// that the report's gaps follow from what was read.
type Poll struct {
	Hardware Hardware

	env  *Env
	req  check.Request
	gaps []check.Gap
	// found is what reading the sources has itself shown.
	found []check.Observation
	// unread are the GPUs that NVML could not read.
	unread []check.Entity
	asOf   check.Uptime
}

// Begin starts a poll.
func (e *Env) Begin(req check.Request) (*Poll, error) {
	hardware, err := e.Hardware(req)
	return &Poll{Hardware: hardware, env: e, req: req}, err
}

// Finish completes a report with the gaps, and the age of the oldest fact.
func (p *Poll) Finish(report check.Report) check.Report {
	report.Gaps, report.AsOf = append(report.Gaps, p.gaps...), p.asOf
	report.Observations = append(report.Observations, p.found...)
	if len(p.unread) > 0 {
		reason := "NVML cannot read " + text.Join(p.unread)
		report.Gaps = append(report.Gaps, check.Gap{Source: source.NVML, Entities: p.unread, Reason: reason})
	}
	return report
}

// Note records the outcome of reading a source, and reports whether it gave an answer.
func (p *Poll) Note(from check.Source, err error) bool {
	if err != nil {
		waiting := errors.Is(err, follow.ErrPending)
		p.gaps = append(p.gaps, check.Gap{Source: from, Reason: err.Error(), Waiting: waiting})
	}
	return err == nil
}

func (p *Poll) readAt(at check.Uptime) {
	if at > 0 {
		p.asOf = min(cmp.Or(p.asOf, at), at)
	}
}

// GPUs is Env.Read. A GPU that cannot be read leaves a gap for that GPU alone.
func (p *Poll) GPUs() Reading {
	r := p.env.Read(p.req, p.Hardware)
	p.readAt(r.AsOf())
	if !r.Complete() {
		p.gaps = append(p.gaps, check.Gap{Source: source.NVML, Reason: r.Problem(), Waiting: r.Waiting})
		return r
	}
	p.unread = r.Unread
	return r
}

// Except leaves out the GPUs on which a part of the read failed, and notes a gap for each.
func (p *Poll) Except(gpus []GPU, what string, failure func(GPU) gpu.Return) []GPU {
	failed := func(g GPU) bool { return failure(g) != gpu.OK }
	for _, g := range Where(gpus, failed) {
		p.gaps = append(p.gaps, check.Gap{
			Source: source.NVML, Entities: []check.Entity{g.Name},
			Reason: fmt.Sprintf("NVML cannot read %s of %s: %s", what, g.Name, failure(g)),
		})
	}
	return slices.DeleteFunc(slices.Clone(gpus), failed)
}

// Answered removes a GPU from the NVML gap. A check calls it when it reports that GPU's read error as a finding.
func (p *Poll) Answered(gpu check.Entity) {
	p.unread = slices.DeleteFunc(slices.Clone(p.unread), func(unread check.Entity) bool { return unread == gpu })
}

// Unit is a service, as one poll sees it.
type Unit struct {
	unit.State
	// ReadAt is when systemd was asked.
	ReadAt check.Uptime
	// shuttingDown is set only for a unit that is not running.
	shuttingDown bool
}

// Unit returns false if systemd has not answered.
func (p *Poll) Unit(ctx context.Context, name string) (Unit, bool) {
	u, err := p.env.readUnit(ctx, p.req, name)
	if err == nil {
		p.readAt(u.ReadAt)
	}
	return u, p.Note(source.Systemd, err)
}

// ShuttingDown reports whether the unit is down because the node is on its way down, which is no fault.
func (p *Poll) ShuttingDown(u Unit) bool {
	if u.shuttingDown {
		p.gaps = append(p.gaps, check.Gap{Source: source.Systemd, Reason: "the node is shutting down", Waiting: true})
	}
	return u.shuttingDown
}

// readUnit returns the last known state along with an error.
func (e *Env) readUnit(ctx context.Context, req check.Request, name string) (Unit, error) {
	reads := e.shared.unit(name)
	signals := reads.signals.Load()
	want := e.want(req, "systemd", fmt.Sprint(signals))
	result := reads.Get(ctx, want, func(ctx context.Context) (u Unit, err error) {
		u.State, err = e.Units.Get(ctx, name)
		if err == nil && u.Phase() != unit.Running {
			u.shuttingDown, err = e.Units.ShuttingDown(ctx)
		}
		return u, err
	})
	if result.Err != nil && !errors.Is(result.Err, follow.ErrPending) {
		reads.retryAtSignal(e, signals)
	}
	result.Value.ReadAt = result.At
	return result.Value, result.Err
}

// Slow is a source of one check's own that can block, such as a file or a program.
type Slow[T any] struct {
	Source check.Source
	// What names it in an error.
	What  string
	reads follow.Async[T]
}

// Get is Read for a check that reports the gap itself. It takes a result that is up to maxAge older than the poll asks.
func (s *Slow[T]) Get(
	ctx context.Context, p *Poll, maxAge time.Duration, read func(context.Context) (T, error),
) follow.Result[T] {
	want := p.env.want(p.req, s.What, "")
	want.NotBefore = want.NotBefore.Add(-maxAge)
	return s.reads.Get(ctx, want, read)
}

// Read runs read once a poll, and again whenever version changes. Without an answer it returns the last one.
// Pending says that a newer answer is on its way.
func (s *Slow[T]) Read(
	ctx context.Context, p *Poll, version string, read func(context.Context) (T, error),
) (value T, pending bool, err error) {
	result := s.reads.Get(ctx, p.env.want(p.req, s.What, version), read)
	if p.Note(s.Source, result.Err) {
		p.readAt(result.At)
	}
	return result.Value, result.Superseded || errors.Is(result.Err, follow.ErrPending), result.Err
}
