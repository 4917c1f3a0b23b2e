package board

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// surveyEvery is how often everything is read, including the facts that do not change and the GPUs that must be
// booted for it.
const surveyEvery = 10 * time.Minute

// planRead decides how the GPUs can be read without harm.
//
// Starting NVML opens every GPU. One that is idle with persistence mode off is cold: the driver boots it for the read,
// and shuts it down afterwards. That takes seconds and holds locks that jobs on the other GPUs need, and NVML has no
// way to leave a GPU out. So while any GPU is cold, the latest snapshot is repeated for as long as the caller allows.
func (s *Shared) planRead(r shared.Read) (shared.Plan, error) {
	if !platform.ReadDriver(s.node.Files).Loaded {
		return shared.Plan{}, errors.New("the NVIDIA driver is not loaded") // starting NVML would load it
	}
	if s.node.Confidential() {
		if err := s.requirePersistenceDaemon(); err != nil {
			return shared.Plan{}, err
		}
	}
	latest := s.node.GPUs.Latest()
	usable := latest.Problem() == "" && len(latest.GPUs) > 0
	surveyDue := r.Survey || latest.Surveyed == 0 || s.node.Clock.Now().Sub(latest.Surveyed) >= surveyEvery
	order := gpu.Order{Known: latest.GPUs, Steady: usable && !surveyDue, Round: latest.Round + 1}
	plan := shared.Plan{Read: r, Order: order}
	if s.anyCold(latest) {
		plan.Repeat = usable && latest.Started >= max(r.RepeatFrom, s.node.GPUs.Expired())
		plan.Timeout += shared.SettleTime
		if !plan.Repeat && !s.lacksFabricManager() {
			plan.Order.Settle = shared.SettleTime
		}
	}
	return plan, nil
}

// lacksFabricManager reports whether the board's own switches have no Fabric Manager. No GPU can join the fabric then,
// and to wait for that would only delay the repair.
func (s *Shared) lacksFabricManager() bool {
	if !s.bus.hasSwitches() {
		return false
	}
	_, runs, err := s.node.Procs.Find(fm.Process(s.settings.FabricUnit))
	return err == nil && !runs
}

// anyCold reports whether a read may boot a GPU. It searches /proc only where persistence mode is off or not known.
func (s *Shared) anyCold(latest shared.Snapshot) bool {
	known := latest.Good(s.node.GPUs.LastGood())
	if len(known) > 0 && !slices.ContainsFunc(known, gpu.GPU.ShutsDownWhenIdle) {
		return false
	}
	held := s.filesHeldBy(func(proc.Holder) bool { return true })
	if len(known) == 0 {
		return len(held) < s.bus.gpuCount()
	}
	return slices.ContainsFunc(known, func(g gpu.GPU) bool { return g.ShutsDownWhenIdle() && !held[g.DeviceFile()] })
}

// requirePersistenceDaemon guards a confidential guest. When the last process closes a GPU there, the driver destroys
// its session keys, and the GPU is of no use until the machine is restarted.
func (s *Shared) requirePersistenceDaemon() error {
	held := s.filesHeldBy(func(h proc.Holder) bool { return s.node.Procs.Identify(h.PID).Runs("nvidia-persistenced") })
	if gpus := s.bus.gpuCount(s.settings.IgnoreGPUs...); len(held) < gpus {
		return fmt.Errorf("nvidia-persistenced holds %d of %d GPUs, and in a confidential guest a read could "+
			"disable the others; start it with --uvm-persistence-mode", len(held), gpus)
	}
	return nil
}

// filesHeldBy returns the GPUs' device files that some processes have open. A process that cannot be searched holds
// none, which errs towards leaving the GPUs alone.
func (s *Shared) filesHeldBy(counts func(proc.Holder) bool) map[string]bool {
	holders, _ := s.node.Procs.Holders()
	held := map[string]bool{}
	for _, h := range holders {
		if counts(h) {
			for _, file := range shared.DeviceFiles(h) {
				held[file] = true
			}
		}
	}
	return held
}

// lastEvent is the latest moment at which something happened that calls for a real read of cold GPUs.
type lastEvent struct {
	mu sync.Mutex
	at check.Uptime
}

func (l *lastEvent) note(at check.Uptime) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = max(l.at, at)
}

func (l *lastEvent) get() check.Uptime {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.at
}

// NoteEvent has the next poll read even cold GPUs, unless they have been read since the given moment.
func (e *Env) NoteEvent(at check.Uptime) { e.shared.lastEvent.note(at) }

// pollRead is the read that a poll wants: cold GPUs at the start, after an event or a reset, and every ten minutes.
func (e *Env) pollRead(req check.Request, d platform.Driver) shared.Read {
	from := max(req.NotBefore.Add(-surveyEvery), e.shared.lastEvent.get(), req.LastReset)
	for _, at := range req.GPUResets {
		from = max(from, at)
	}
	return shared.Read{
		NotBefore: req.NotBefore, RepeatFrom: min(from, req.NotBefore), Timeout: e.NVMLTimeout, Library: d.Library,
	}
}

// doubt is a warning or a gap that rests on NVML.
type doubt struct {
	code   check.Code
	entity check.Entity
}

// NoteTrouble has the next poll read even cold GPUs if a report shows trouble in what NVML said, so that no finding is
// confirmed by a snapshot that was only repeated. A fatal condition has them read for as long as it lasts. A warning
// or a gap may last for months beside jobs, so it has them read only until a grace and its hold are well over.
func (e *Env) NoteTrouble(req check.Request, conditions []check.Condition, report check.Report) {
	var doubts []doubt
	for _, gap := range report.Gaps {
		if gap.Source == source.NVML && gap.Waiting {
			return
		}
		if gap.Source == source.NVML {
			doubts = append(doubts, doubt{})
		}
	}
	for _, o := range report.Observations {
		i := slices.IndexFunc(conditions, func(c check.Condition) bool { return c.Code == o.Code })
		if i < 0 || !slices.Contains(conditions[i].Sources, source.NVML) || o.Rule.Kind == check.KindLatch {
			continue
		}
		if cmp.Or(o.Severity, conditions[i].Severity) == check.Fatal {
			e.NoteEvent(e.Clock.Now())
		}
		doubts = append(doubts, doubt{o.Code, o.Entity})
	}
	since := map[doubt]check.Uptime{}
	for _, d := range doubts {
		since[d] = cmp.Or(e.doubtsSince[d], req.Now)
		if req.Now.Sub(since[d]) <= e.BootGrace+2*e.Stuck {
			e.NoteEvent(e.Clock.Now())
		}
	}
	e.doubtsSince = since
}
