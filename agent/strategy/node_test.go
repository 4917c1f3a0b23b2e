package strategy_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

const (
	fm, persistenced, dcgm = "fm.service", "persistenced.service", "dcgm.service"
	resetTakes             = 40 * time.Second
)

var errBroke = errors.New("it broke")

// node is a host with two GPUs, on which Fabric Manager and two clients run and every guard passes.
// One goroutine uses it, in a synctest bubble.
type node struct {
	booted time.Time
	config config.Recovery
	// candidate is the repair under test, and saveErr the result of saving its intent.
	candidate recovery.Candidate
	saveErr   error

	units                map[string]*unit.State
	stopping, installing bool
	holders              []proc.Holder
	snapshot             shared.Snapshot
	lastGood             []gpu.GPU
	ignored              []string
	// leaveAt is when every holder ends by itself, or zero.
	leaveAt check.Uptime
	// launched is the latest transient unit, and afterLaunch changes the node once that runs.
	launched    unit.Transient
	afterLaunch func()
	// user is in the driver until userLeaves.
	user       shared.Holder
	userLeaves check.Uptime
	reserved   map[shared.Purpose]shared.Holder
	files      fstest.MapFS
	journal    []unit.Entry
	// The reset's unit ends in resetResult at resetEnds, which is resetTakes after its launch.
	resetTakes  time.Duration
	resetEnds   check.Uptime
	resetResult unit.ActiveState
	// volatile is why the state would not outlast a reboot, and threads what holds up each process.
	volatile string
	threads  func(pid int) proc.Threads
	// busBack is when systemd can be asked again.
	busBack check.Uptime

	// fails and hangs say how a call goes, by its name: "stop fm.service", "holders".
	fails map[string]error
	hangs string
	// calls lists each call that changes the node.
	calls    []string
	commands []command.Command
}

// onNode runs a subtest on a new node.
func onNode(t *testing.T, name string, test func(*testing.T, *node)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newNode()) })
	})
}

func newNode() *node {
	n := &node{
		booted: time.Now().Add(-time.Hour), units: map[string]*unit.State{},
		reserved:    map[shared.Purpose]shared.Holder{},
		afterLaunch: func() {}, threads: func(int) proc.Threads { return proc.Threads{} },
		files: fstest.MapFS{}, fails: map[string]error{}, resetTakes: resetTakes, resetResult: unit.Active,
		config: config.Recovery{Clients: []string{dcgm}, ResetTimeout: 5 * time.Minute, CommandTimeout: time.Minute},
	}
	for _, name := range []string{fm, persistenced, dcgm} {
		n.run(name)
	}
	n.snapshot = shared.Snapshot{Started: n.now(), GPUs: []gpu.GPU{
		{Address: "a", Minor: 0, Persistent: new(true), Fabric: gpu.Fabric{State: gpu.Completed}},
		{Address: "b", Minor: 1, Persistent: new(true), Fabric: gpu.Fabric{State: gpu.Completed}},
	}}
	n.candidate = recovery.Candidate{
		Strategy: check.FabricReset, Target: check.Node, Severity: check.Fatal, LookedAt: n.now(),
		Units:   []check.ResetUnit{{Name: fm, Role: check.RoleFabric}, {Name: persistenced, Role: check.RoleClient}},
		Devices: []check.Device{{Entity: "gpu0", Address: "a"}, {Entity: "gpu1", Address: "b"}},
	}
	return n
}

func (n *node) env() strategy.Env {
	return strategy.Env{
		Node: host.Node{
			Clock: bubbleClock{n: n}, Files: n.files, Units: units{n: n}, Procs: procs{n: n}, GPUs: gpus{n: n},
			Journal:      func(context.Context, string, ...string) ([]unit.Entry, error) { return n.journal, nil },
			LookPath:     func(program string) (string, error) { return program, n.fails["look for "+program] },
			Confidential: func() bool { return false },
			Volatile:     func(string) (string, error) { return n.volatile, n.fails["volatile"] },
			Run: func(ctx context.Context, c command.Command) ([]byte, error) {
				n.commands = append(n.commands, c)
				return nil, n.call(ctx, strings.Join(c.Argv, " "))
			},
		},
		Config:       n.config,
		Ignored:      n.ignored,
		Recheck:      func(ctx context.Context) error { return n.result(ctx, "recheck") },
		SaveEvidence: func(ctx context.Context) { _ = n.call(ctx, "evidence") },
		Prove:        func(ctx context.Context) error { return n.call(ctx, "prove") },
	}
}

func (n *node) now() check.Uptime { return check.Uptime(time.Since(n.booted)) }

func (n *node) call(ctx context.Context, name string) error {
	n.calls = append(n.calls, name)
	return n.result(ctx, name)
}

func (n *node) result(ctx context.Context, name string) error {
	if name == n.hangs {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return n.fails[name]
}

// run starts a unit, whose process holds a GPU.
func (n *node) run(name string) {
	n.units[name] = &unit.State{
		Name: name, Load: unit.Loaded, Active: unit.Active, FileState: "enabled", Result: "success", Started: 1,
	}
	n.hold(100+len(n.holders), name)
}

// end ends a unit: as inactive for a stop, or as failed for a crash.
func (n *node) end(name string, as unit.ActiveState) {
	n.units[name].Active = as
	n.holders = slices.DeleteFunc(n.holders, func(h proc.Holder) bool { return h.Unit == name })
}

func (n *node) hold(pid int, unitName string) {
	n.holders = append(n.holders, proc.Holder{
		Process: proc.Process{PID: pid, Name: "python"}, Unit: unitName, Devices: []string{"/dev/nvidia1"},
	})
}

// holdAs is hold for a process with that name.
func (n *node) holdAs(name, unitName string) {
	n.hold(7, unitName)
	n.holders[len(n.holders)-1].Name = name
}

// use puts a process of ours in the driver for d. Its deadline is in a minute.
func (n *node) use(purpose shared.Purpose, d time.Duration) {
	n.user = shared.Holder{Purpose: purpose, PID: 77, Started: n.now(), Deadline: n.now().Add(time.Minute)}
	n.userLeaves = n.now().Add(d)
}

func (n *node) launchReset() {
	n.units[strategy.ResetUnit] = &unit.State{
		Name: strategy.ResetUnit, Active: unit.Activating, JobQueued: true, Started: n.now(),
	}
	n.resetEnds = n.now().Add(n.resetTakes)
}

type bubbleClock struct {
	clock.System
	n *node
}

func (c bubbleClock) Now() check.Uptime { return c.n.now() }

type units struct {
	unit.Manager
	n *node
}

func (u units) Get(ctx context.Context, name string) (unit.State, error) {
	if u.n.now() < u.n.busBack {
		return unit.State{}, errors.New("the bus is away")
	}
	if err := u.n.result(ctx, "get "+name); err != nil {
		return unit.State{}, err
	}
	s := u.n.units[name]
	if s == nil {
		return unit.State{Name: name, Load: unit.NotFound, Active: unit.Inactive}, nil
	}
	if name == strategy.ResetUnit && s.JobQueued && u.n.now() >= u.n.resetEnds {
		s.Active, s.JobQueued, s.ExitStatus = u.n.resetResult, false, 255
		s.Up = u.n.resetEnds
	}
	return *s, nil
}

func (u units) ShuttingDown(ctx context.Context) (bool, error) {
	return u.n.stopping, u.n.result(ctx, "shutting down")
}

func (u units) Start(ctx context.Context, name string) error {
	err := u.n.call(ctx, "start "+name)
	if err == nil {
		u.n.run(name)
	}
	return err
}

func (u units) QueueStart(ctx context.Context, name string) error {
	return u.n.call(ctx, "queue "+name)
}

func (u units) Stop(ctx context.Context, names ...string) error {
	err := u.n.call(ctx, "stop "+strings.Join(names, " "))
	if err == nil {
		for _, name := range names {
			u.n.end(name, unit.Inactive)
		}
	}
	return err
}

func (u units) ResetFailed(ctx context.Context, name string) error {
	if u.n.units[name].Active != unit.Failed {
		return nil
	}
	u.n.units[name].Active = unit.Inactive
	return u.n.call(ctx, "reset-failed "+name)
}

func (u units) Launch(ctx context.Context, job unit.Transient) error {
	if s := u.n.units[job.Name]; s != nil && s.Active != unit.Inactive {
		return errors.New("the unit exists")
	}
	err := u.n.call(ctx, strings.Join(job.Argv, " "))
	if err == nil {
		u.n.launched = job
		u.n.launchReset()
		u.n.afterLaunch()
	}
	return err
}

type procs struct {
	proc.Table
	n *node
}

func (p procs) Holders() ([]proc.Holder, error) {
	if p.n.leaveAt > 0 && p.n.now() >= p.n.leaveAt {
		p.n.holders = nil
	}
	return slices.Clone(p.n.holders), p.n.fails["holders"]
}

func (p procs) Find(d proc.Daemon) (proc.Process, bool, error) {
	name := d.Program
	return proc.Process{}, slices.ContainsFunc(p.n.holders, func(h proc.Holder) bool { return h.Named(name) }), nil
}

func (p procs) Get(pid int) (proc.Process, bool) { return proc.Process{PID: pid, State: "S"}, true }

func (p procs) Identify(pid int) proc.Identity {
	i := slices.IndexFunc(p.n.holders, func(h proc.Holder) bool { return h.PID == pid })
	return proc.Identity{Program: p.n.holders[i].Name}
}

func (p procs) Threads(pid int) proc.Threads { return p.n.threads(pid) }

func (p procs) Installing() (bool, error) { return p.n.installing, p.n.fails["installing"] }

type gpus struct {
	shared.Access
	n *node
}

func (g gpus) Latest() shared.Snapshot { return g.n.snapshot }

func (g gpus) LastGood() []gpu.GPU { return g.n.lastGood }

func (gpus) Expire() error { return nil }

func (gpus) Expired() check.Uptime { return 0 }

func (g gpus) User() (shared.Holder, bool) {
	if g.n.now() < g.n.userLeaves {
		return g.n.user, true
	}
	return shared.Holder{}, false
}

func (g gpus) Reserve(h shared.Holder) error {
	g.n.reserved[h.Purpose] = h
	return g.n.call(context.Background(), "reserve")
}

func (g gpus) Release(p shared.Purpose) error {
	delete(g.n.reserved, p)
	return g.n.call(context.Background(), "release")
}

func (g gpus) Reserved() (shared.Holder, bool) {
	for _, h := range g.n.reserved {
		return h, true
	}
	return shared.Holder{}, false
}
