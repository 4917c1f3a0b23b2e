// Package fabricmanager watches NVIDIA's Fabric Manager: its unit, its process and its log.
package fabricmanager

import (
	"cmp"
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
	"github.com/fabricwarden/fabricwarden/plugins/service"
)

// Name is the name of the check and of its table in the configuration.
const Name = "fabricmanager"

const defaultUnit = "nvidia-fabricmanager.service"

type settings struct{ Unit string }

// Settings returns the defaults of [checks.fabricmanager]. Every check finds the unit in board.Settings.
func Settings() setting.Table { return &settings{Unit: defaultUnit} }

func (s *settings) Keys() []setting.Key {
	return []setting.Key{setting.Bind("unit", &s.Unit, setting.Service).Described("Fabric Manager's systemd unit.")}
}

// Plugin gathers the facts; evaluate.go draws the conclusions.
type Plugin struct {
	env  *board.Env
	runs service.Runs

	log    *board.FMLog
	resets resets

	failures  fm.Failures
	failure   board.Slow[fm.Failure]
	binary    fm.Binary
	installed board.Slow[string]

	process proc.Process
	pid     follow.Target[int]
	// last are the facts of the latest poll in which systemd answered.
	last *facts
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{
		env: env, log: env.FollowFM(fm.NewLog(env.Files, env.JournalStream, env.Clock)),
		failure:   board.Slow[fm.Failure]{Source: source.FMJournal, What: "the journal"},
		installed: board.Slow[string]{Source: source.FMProgram, What: fm.Daemon + " --version"},
	}
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes on the unit's signals, the end of the process, and relevant log lines.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	unitChanged := func() { p.env.UnitsChanged(p.env.FabricUnit) }
	follow.All(
		func() { p.env.Watch(ctx, wake) },
		func() { p.runs.Watch(ctx, p.env.Node, []string{p.env.FabricUnit}, unitChanged) },
		func() {
			p.pid.Follow(ctx, func(ctx context.Context, pid int) {
				if p.env.Procs.AwaitExit(ctx, pid) {
					unitChanged()
				}
			})
		},
		func() { p.log.Watch(ctx, wake) },
	)
}

// learned is what outlasts a boot.
type learned struct {
	// InContainer keeps a restart of the GPU operator's container, which takes its files away, from
	// reading as a missing package.
	InContainer bool `json:"in_container,omitempty"`
	// ConfigFile is the one that it last ran with, which a site's own start script would otherwise hide.
	ConfigFile string `json:"config_file,omitempty"`
}

// Observe implements check.Check.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil {
		return check.Report{}, err
	}
	idle := check.Report{Memory: req.Memory, Learned: req.Learned}
	if p.env.FabricManager == board.None || (p.env.FabricManager == board.Auto && !poll.Hardware.HasGPUs()) {
		return notApplicable(idle), nil
	}
	u, answered := poll.Unit(ctx, p.env.FabricUnit)
	switchless := p.env.FabricManager == board.Auto && !poll.Hardware.HasSwitches()
	switch {
	case switchless && !poll.Note(source.Sysfs, poll.Hardware.SwitchesUnknown()):
		return poll.Finish(idle), nil
	case !answered && switchless && p.last == nil:
		return poll.Finish(notApplicable(idle)), nil
	case !answered:
		return poll.Finish(p.withoutSystemd(ctx, poll, req)), nil
	case switchless:
		if needed, reading := p.gpusAwaitFabric(req, poll.Hardware, u.State); !needed {
			p.last = nil
			idle.Gaps, idle.AsOf = reading.Gaps(Conditions...), reading.Started
			return notApplicable(idle), nil
		}
	}
	if poll.ShuttingDown(u) {
		return poll.Finish(idle), nil
	}
	report, err := p.withSystemd(ctx, poll, req, u)
	return poll.Finish(report), err
}

func notApplicable(r check.Report) check.Report {
	r.NotApplicable = true
	r.Vetoes = []check.Veto{{Remedy: check.FabricReset, Reason: "this node runs no Fabric Manager", Unsupported: true}}
	return r
}

// gpusAwaitFabric reports whether a node that shows no switch needs Fabric Manager all the same. A B200 board hides
// its switches when mlx5_ib is not loaded, and its GPUs then wait for a fabric. The GPUs of a tray or a guest may
// wait too, but their Fabric Manager runs elsewhere.
func (p *Plugin) gpusAwaitFabric(req check.Request, h board.Hardware, state unit.State) (bool, board.Reading) {
	if state.Load == unit.NotFound || len(h.Inventory()) < board.FullBoard {
		return false, board.Reading{}
	}
	reading := p.env.Read(req, h)
	return slices.ContainsFunc(reading.Usable, func(g board.GPU) bool {
		return g.Fabric.Waiting() && g.Fabric.Cluster == ""
	}), reading
}

func (p *Plugin) withSystemd(
	ctx context.Context, poll *board.Poll, req check.Request, u board.Unit,
) (check.Report, error) {
	state := u.State
	process, err := p.findProcess(state)
	if err != nil {
		return check.Report{}, err
	}
	known, m := board.Decode[learned](req.Learned), board.Decode[memory](req.Memory)
	hostRunsIt := state.Load == unit.Loaded && (state.FileState != "disabled" || !state.IsDown())
	known.InContainer = !hostRunsIt && (poll.Hardware.Driver.InContainer || known.InContainer)
	unmanaged := state.Load != unit.Loaded && process.PID != 0
	f := facts{
		hardware: poll.Hardware, unit: state, process: process, now: req.Now, lastReset: req.LastReset,
		external: p.env.FabricManager == board.External || known.InContainer || unmanaged,
		// Reading the snapshot is left until it matters, to keep the poll after a kill short.
		snapshot: p.env.Node.GPUs.Latest,
	}
	poll.Note(source.FMLog, p.readConfig(&f, &m, &known))
	p.readLog(ctx, poll, &f, &m, u.ReadAt)
	if !f.external {
		p.readCauses(ctx, poll, &f, m.Log)
	}
	p.last = &f

	report := evaluate(f, &m)
	m.Reset = max(m.Reset, p.resets.since(f, &m))
	report.GPUsReset, report.Events = m.Reset, m.events(f)
	var restarts []check.Observation
	restarts, m.LastRun = p.runs.Restarts(flapping.Code, state, m.LastRun, req.Now)
	report.Observations = append(report.Observations, restarts...)
	nameLocalThings(report.Observations, f)
	report.Memory, report.Learned = board.Encode(m), board.Encode(known)
	return report, nil
}

// withoutSystemd reports what the log says, which must not wait for a bus that is hung or away.
func (p *Plugin) withoutSystemd(ctx context.Context, poll *board.Poll, req check.Request) check.Report {
	known, m := board.Decode[learned](req.Learned), board.Decode[memory](req.Memory)
	f := facts{
		hardware: poll.Hardware, unit: unit.State{Name: p.env.FabricUnit, Load: unit.Loaded},
		external: p.env.FabricManager == board.External || known.InContainer,
	}
	if p.last != nil {
		f = *p.last
	}
	poll.Note(source.FMLog, p.readConfig(&f, &m, &known))
	p.readLog(ctx, poll, &f, &m, 0)
	report := reportOn(f, staleFabric(&m))
	report.Events = m.events(f)
	report.Memory, report.Learned = board.Encode(m), req.Learned
	return report
}

// readConfig remembers what a running Fabric Manager was started with. The GPUs stay in that mode when it dies,
// and when the file is edited under it.
func (p *Plugin) readConfig(f *facts, m *memory, known *learned) (err error) {
	f.config, err = fm.ReadConfig(p.env.Files, fm.Launch{
		Unit: f.unit, PID: f.process.PID, Remembered: known.ConfigFile, InContainer: known.InContainer,
	})
	if f.running() && f.config.Doubt == "" && m.ModeOf != f.process.PID {
		m.Mode, m.ModeOf, known.ConfigFile = f.config.Mode, f.process.PID, f.config.File
	}
	if !f.config.Shared() {
		f.config.Mode = cmp.Or(m.Mode, f.config.Mode)
	}
	return err
}

// readLog reads the log again after each read of the unit, so that the log is never older than the unit's state.
func (p *Plugin) readLog(ctx context.Context, poll *board.Poll, f *facts, m *memory, unitReadAt check.Uptime) {
	reading, pending, err := p.log.Read(ctx, poll, f.config, f.process, m.Log, unitReadAt)
	m.Log, f.errors = reading.Digest, reading.Unreported
	f.logUnread, f.causePending = f.config.Doubt != "" || err != nil || pending, pending
}

// readCauses asks what could keep Fabric Manager from starting: its version, and its messages in the journal.
func (p *Plugin) readCauses(ctx context.Context, poll *board.Poll, f *facts, logged fm.Digest) {
	state := f.unit
	var versionPending, failurePending bool
	f.installed, versionPending, _ = p.installed.Read(ctx, poll, fm.Stamp(state, fm.Digest{}),
		func(ctx context.Context) (string, error) {
			return p.binary.Version(ctx, p.env.Files, p.env.Run, state.Argv), nil
		})
	f.failure, failurePending, _ = p.failure.Read(ctx, poll, fm.Stamp(state, logged),
		func(ctx context.Context) (fm.Failure, error) {
			return p.failures.Last(ctx, p.env.Journal, state, logged)
		})
	f.causePending = f.causePending || versionPending || failurePending
	failed := f.failure.Run != "" || state.Phase() == unit.Crashed
	if f.hardware.Bridged && failed && !state.Killed() {
		f.lacking = fm.Lacking(p.env.Files)
	}
}

// findProcess searches all processes only if neither systemd nor the last poll knows its pid.
func (p *Plugin) findProcess(state unit.State) (found proc.Process, err error) {
	main, mainAlive := p.env.Procs.Get(state.MainPID)
	again, stillAlive := p.env.Procs.Get(p.process.PID)
	daemon := fm.Process(state.Name)
	isDaemon := func(process proc.Process) bool {
		id := p.env.Procs.Identify(process.PID)
		if process.PID == state.MainPID {
			id.Unit = state.Name
		}
		return daemon.Is(id)
	}
	switch {
	case mainAlive && isDaemon(main):
		found = main
	case stillAlive && again.Started == p.process.Started && isDaemon(again):
		found = again
	case p.process.PID != 0 && state.Load == unit.Loaded && state.Phase() == unit.Crashed:
		// It has just died, so skip the search. The next poll, which comes before any repair, does search.
	default:
		found, _, err = p.env.Procs.Find(daemon)
	}
	p.process = found
	if found.PID == state.MainPID {
		p.pid.Set(0) // systemd signals its exit, and an earlier poll would still read the unit as active
	} else {
		p.pid.Set(found.PID)
	}
	return found, err
}
