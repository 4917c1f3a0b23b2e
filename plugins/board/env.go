package board

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/xid"
)

// Need says who runs Fabric Manager.
type Need string

// The values of [platform] fabric_manager.
const (
	Auto     Need = "auto"
	Required Need = "required"
	External Need = "external"
	None     Need = "none"
)

// Settings are the parts of the configuration that built-in plugins need. A count of zero is learned.
type Settings struct {
	FabricManager                   Need
	GPUs, NVSwitches, NVLinksPerGPU int
	IgnoreGPUs                      []string
	NVMLTimeout                     time.Duration
	FabricUnit                      string
	ServiceUnits                    []string
	RuntimeDir                      string
	// Monitors are the units that hold GPUs without running jobs.
	Monitors []string
	Xids     xid.Overrides
	// LossReporter is the check that reports KERNEL_LOG_LOST, if the built-in driver check does not run.
	LossReporter string
	// Checks holds the settings that each check declares for itself, by its name.
	Checks map[string]json.RawMessage
	// BootGrace and Stuck are for a check that must tell a lasting state from a passing one itself.
	BootGrace, Stuck time.Duration
	Site             site.Checks
}

// Shared is what the checks of one process read together: one GPU snapshot, PCI scan, kernel log and state of
// each unit.
type Shared struct {
	node      host.Node
	settings  Settings
	gpus      *shared.View
	kernel    *kmsg.Log
	bus       busScan
	lastEvent lastEvent
	// lookingUp is set while the process of an Xid is being looked up.
	lookingUp atomic.Bool

	mu    sync.Mutex
	units map[string]*unitReads
	// managers holds, for each adapter whose VPD has been read, whether it manages the switches.
	managers map[infiniband.Adapter]bool
}

// unitReads counts a unit's signals, each of which calls for a new read.
type unitReads struct {
	follow.Async[Unit]
	signals atomic.Uint64

	mu sync.Mutex
	// failed are the checks whose latest read failed. Not every check that reads a unit watches it.
	failed map[*Env]bool
}

// signal calls for a new read, and wakes the checks that are without an answer.
func (u *unitReads) signal() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.signals.Add(1)
	for e := range u.failed {
		e.Wake()
	}
	u.failed = nil
}

// retryAtSignal wakes e at the first signal after the given count.
func (u *unitReads) retryAtSignal(e *Env, signals uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.signals.Load() != signals {
		e.Wake()
		return
	}
	if u.failed == nil {
		u.failed = map[*Env]bool{}
	}
	u.failed[e] = true
}

// NewShared makes a Shared. It reads nothing until a check asks.
func NewShared(node host.Node, settings Settings) *Shared {
	s := &Shared{
		node: node, settings: settings, units: map[string]*unitReads{}, managers: map[infiniband.Adapter]bool{},
		kernel: kmsg.NewLog(node.KernelLog(), node.KernelJournal, node.KernelCheckpoint, node.Clock),
	}
	s.gpus = shared.NewView(node.GPUs, node.Clock, s.planRead)
	s.lastEvent.note(node.Clock.Now())
	s.kernel.Xids, s.kernel.DescribeJob = settings.Xids, s.describeJob
	s.kernel.DriverVersion = func() string { return platform.ReadDriver(node.Files).Version }
	s.bus.bridges = platform.Bridges{}
	s.kernel.Rules = settings.Site.Matcher(site.Kernel)
	return s
}

func (s *Shared) unit(name string) *unitReads {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.units[name] == nil {
		s.units[name] = &unitReads{}
	}
	return s.units[name]
}

// Env is one check's access to the node.
type Env struct {
	host.Node
	Settings

	shared  *Shared
	woken   chan struct{}
	holders follow.Async[[]holder]
	// readsGPUs is set once the present poll has asked for the GPU snapshot.
	readsGPUs bool
	// doubtsSince holds when each doubt of the latest report was first reported.
	doubtsSince map[doubt]check.Uptime
}

// NewEnv makes the Env of one check. Its Watch must run for GPUs to be read.
func (s *Shared) NewEnv() *Env {
	return &Env{Node: s.node, Settings: s.settings, shared: s, woken: make(chan struct{}, 1)}
}

// NewEnv makes an Env that shares nothing.
func NewEnv(node host.Node, settings Settings) *Env { return NewShared(node, settings).NewEnv() }

// Wake asks for a poll, and never blocks.
func (e *Env) Wake() {
	select {
	case e.woken <- struct{}{}:
	default:
	}
}

// Watch fetches GPU snapshots, and calls wake when a read finishes that an earlier poll did not wait for.
func (e *Env) Watch(ctx context.Context, wake func()) {
	follow.All(func() { e.shared.gpus.Watch(ctx) }, func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-e.woken:
				wake()
			}
		}
	})
}

// UnitsChanged has the next poll read the units again, and asks for that poll.
func (e *Env) UnitsChanged(names ...string) {
	for _, name := range names {
		e.shared.unit(name).signal()
	}
	e.NoteEvent(e.Clock.Now())
	e.Wake()
}

func (e *Env) want(req check.Request, what, version string) follow.Want {
	return follow.Want{What: what, Clock: e.Clock, Waker: e, NotBefore: req.NotBefore, Version: version}
}
