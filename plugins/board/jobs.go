package board

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// searchWait is how long anything waits for /proc. Past that a finding is raised without its jobs, and gets them when
// the search ends.
const searchWait = 250 * time.Millisecond

// holder is a job that has GPUs open.
type holder struct {
	proc.Holder
	job check.Job
}

// NameJobs adds to each observation the processes on its GPUs. A fatal condition that is on no GPU hits all of them.
func (e *Env) NameJobs(req check.Request, conditions []check.Condition, report check.Report) {
	var hits []*check.Observation
	var version strings.Builder
	for i := range report.Observations {
		o := &report.Observations[i]
		var declared check.Condition
		if i := slices.IndexFunc(conditions, func(c check.Condition) bool { return c.Code == o.Code }); i >= 0 {
			declared = conditions[i]
		}
		if gpusOf(*o) == nil && cmp.Or(o.Severity, declared.Severity) != check.Fatal {
			continue
		}
		// An event calls for one search, and a state for one at each poll.
		moment := req.NotBefore
		if cmp.Or(o.Rule, declared.Rule).Kind == check.KindLatch {
			moment = o.At
		}
		hits = append(hits, o)
		fmt.Fprintln(&version, o.Code, o.Entity, moment)
	}
	if hits == nil {
		return
	}
	want := follow.Want{What: "/proc", Clock: e.Clock, Waker: e, Version: version.String(), Wait: searchWait}
	found := e.holders.Get(context.Background(), want, e.findHolders)
	if found.Err != nil || len(found.Value) == 0 {
		return
	}
	named := e.namedGPUs(req)
	for _, o := range hits {
		for _, h := range found.Value {
			known := slices.ContainsFunc(o.Jobs, func(j check.Job) bool { return j.PID == h.PID })
			if !known && len(o.Jobs) < check.MaxJobs && h.holdsAny(gpusOf(*o), named) {
				o.Jobs = append(slices.Clip(o.Jobs), h.job)
			}
		}
	}
}

func gpusOf(o check.Observation) []check.Entity {
	if gpus := o.Entity.GPUs(); gpus != nil {
		return gpus
	}
	return o.Members
}

// holdsAny takes nil for all GPUs.
func (h holder) holdsAny(gpus []check.Entity, named map[check.Entity]gpu.GPU) bool {
	return gpus == nil || slices.ContainsFunc(gpus, func(name check.Entity) bool {
		g, known := named[name]
		return known && h.Holds(g.DeviceFile())
	})
}

// namedGPUs goes by the last good read of each GPU, since one that is lost no longer tells its device file.
func (e *Env) namedGPUs(req check.Request) map[check.Entity]gpu.GPU {
	h, _ := e.Hardware(req)
	devices, named := h.Inventory(), map[check.Entity]gpu.GPU{}
	for _, g := range e.Node.GPUs.Latest().Good(e.Node.GPUs.LastGood()) {
		if device, known := Find(devices, g.Address); known {
			named[device.Entity] = g
		}
	}
	return named
}

// findHolders leaves out the services that hold every GPU and are no jobs. It never fails: some jobs are better
// than none.
func (e *Env) findHolders(context.Context) ([]holder, error) {
	services := slices.Concat(e.ServiceUnits, e.Monitors, []string{e.FabricUnit, "fabricwarden.service"})
	all, _ := e.Procs.Holders()
	var holders []holder
	for _, h := range all {
		if slices.Contains(services, h.Unit) || len(shared.DeviceFiles(h)) == 0 {
			continue
		}
		// Under the GPU operator the daemons run in containers, and not in those units.
		if id := e.Procs.Identify(h.PID); !shared.IsDaemon(id) {
			holders = append(holders, holder{h, id.Job(h.Process)})
		}
	}
	return holders, nil
}

// describeJob completes the process that an Xid names. The kernel log waits meanwhile, so a lookup that is slow is
// abandoned, and no other begins until it has ended.
func (s *Shared) describeJob(job check.Job, loggedAt check.Uptime) check.Job {
	if !s.lookingUp.CompareAndSwap(false, true) {
		return job
	}
	described := make(chan check.Job, 1)
	go func() {
		found := job
		// A process that began after the line has only taken over the pid.
		if p, alive := s.node.Procs.Get(job.PID); alive && p.Started <= loggedAt {
			found = s.node.Procs.Owner(job.PID).Job(p)
		}
		s.lookingUp.Store(false)
		described <- found
	}()
	select {
	case found := <-described:
		return found
	case <-time.After(searchWait):
		return job
	}
}
