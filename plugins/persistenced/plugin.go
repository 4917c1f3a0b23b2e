// Package persistenced watches the services that GPUs rely on, and persistence mode.
package persistenced

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/service"
)

// Name is the name of the check and of its table in the configuration.
const Name = "persistenced"

type settings struct {
	Units           []string
	PersistenceMode bool
}

// Settings returns the defaults of [checks.persistenced].
func Settings() setting.Table { return &settings{Units: []string{"nvidia-persistenced.service"}} }

func (s *settings) Keys() []setting.Key {
	return []setting.Key{
		setting.Bind("units", &s.Units, setting.ListOf(setting.Service)).
			Described("The services that should be running. Add nvidia-imex or nvidia-dcgm if the node needs them."),
		setting.Bind("persistence_mode", &s.PersistenceMode, setting.Bool).
			Described("Whether the site requires persistence mode. " +
				"If not, it is expected only where it has been seen on."),
	}
}

// Plugin is the check.
type Plugin struct {
	env      *board.Env
	settings *settings
	runs     service.Runs
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{env: env, settings: new(board.Decode[settings](env.Checks[Name]))}
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes on the units' signals.
func (p *Plugin) Watch(ctx context.Context, wake func()) {
	units := p.settings.Units
	follow.All(
		func() { p.env.Watch(ctx, wake) },
		func() { p.runs.Watch(ctx, p.env.Node, units, func() { p.env.UnitsChanged(units...) }) },
	)
}

type memory struct {
	// Runs holds the latest run of each unit.
	Runs map[string]string `json:"runs"`
	// Off are the GPUs on which persistence mode should be on, and was off when they were last read.
	Off []check.Entity `json:"off,omitempty"`
}

// learned is what outlasts a boot.
type learned struct {
	// SeenOn are the addresses of the GPUs on which persistence mode has ever been on.
	SeenOn []string `json:"seen_on,omitempty"`
}

func decodeMemory(saved []byte) memory {
	m := board.Decode[memory](saved)
	if m.Runs == nil {
		m.Runs = board.Decode[map[string]string](saved) // earlier releases saved the runs alone
	}
	return m
}

// Observe reports on the units at once, and on persistence mode when NVML has answered.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil || !poll.Hardware.HasGPUs() {
		return check.Report{NotApplicable: true, Learned: req.Learned}, err
	}
	var found []check.Observation
	var running int
	saved := decodeMemory(req.Memory)
	m, mayBeStarting := memory{Runs: map[string]string{}, Off: saved.Off}, false
	for _, name := range p.settings.Units {
		u, answered := poll.Unit(ctx, name)
		switch {
		case answered && (u.Load != unit.Loaded || (poll.Hardware.Driver.InContainer && u.FileState == "disabled")):
		case !answered || poll.ShuttingDown(u):
			m.Runs[name], mayBeStarting = saved.Runs[name], true
		default:
			var restarts []check.Observation
			restarts, m.Runs[name] = p.runs.Restarts(flapping.Code, u.State, saved.Runs[name], req.Now)
			for i := range restarts {
				restarts[i].NextStep = strings.ReplaceAll(flapping.NextStep, "UNIT", name)
			}
			found = slices.Concat(found, whenDown(u.State), p.whenStalled(u.State), restarts)
			if u.Phase() == unit.Running {
				running++
			}
			mayBeStarting = mayBeStarting || u.Phase() == unit.Starting
		}
	}
	summary := fmt.Sprintf("%d of %s running", running, text.Count(len(m.Runs), "service"))
	known := board.Decode[learned](req.Learned)
	if reading, wasRead := p.readModes(poll); wasRead {
		known.note(reading.Usable)
		m.Off = p.wronglyOff(reading, known, saved.Off)
		gpus := len(reading.Usable) + len(reading.Unread)
		if len(m.Off) > 0 && !mayBeStarting {
			found = append(found, check.Observation{
				Code: modeOff.Code, Message: fmt.Sprintf(modeIsOff, len(m.Off), gpus),
				Evidence: []string{"off on " + text.Join(m.Off)},
			})
		}
		if off := board.Where(reading.Usable, board.GPU.ShutsDownWhenIdle); len(off) > 0 {
			summary += "; " + fmt.Sprintf(modeIsOff, len(off), gpus)
		}
	}
	return poll.Finish(check.Report{
		Observations: found, Memory: board.Encode(m), Learned: board.Encode(known), Summary: summary,
	}), nil
}

// readModes leaves NVML alone in a confidential guest, where it may be read only while the mode is on. A gap there
// would keep the agent from starting nvidia-persistenced.
func (p *Plugin) readModes(poll *board.Poll) (board.Reading, bool) {
	if p.env.Confidential() {
		return board.Reading{}, false
	}
	reading := poll.GPUs()
	return reading, reading.Complete()
}

const modeIsOff = "persistence mode is off on %d of %d GPUs"

func (l *learned) note(gpus []board.GPU) {
	for _, g := range gpus {
		if on := g.Persistent != nil && *g.Persistent; on && !slices.Contains(l.SeenOn, g.Address) {
			l.SeenOn = append(l.SeenOn, g.Address)
		}
	}
}

func whenDown(state unit.State) []check.Observation {
	down, isDown := service.Down(notRunning.Code, state)
	if !isDown {
		return nil
	}
	down.NextStep = strings.ReplaceAll(notRunning.NextStep, "UNIT", state.Name)
	return []check.Observation{down}
}

func (p *Plugin) whenStalled(state unit.State) []check.Observation {
	process, alive := p.env.Procs.Get(state.MainPID)
	if !alive || state.Phase() != unit.Running {
		return nil
	}
	found := service.Stalled(unresponsive.Code, state.Name, state, process)
	for i := range found {
		found[i].Entity = check.Entity(state.Name)
		found[i].NextStep = strings.ReplaceAll(unresponsive.NextStep, "UNIT", state.Name)
	}
	return found
}

// wronglyOff lists the GPUs whose persistence mode is off and should be on. Many sites never turn it on. An unread GPU
// keeps its last state: the finding is on the node, so a gap for that one GPU would not keep it from clearing.
func (p *Plugin) wronglyOff(r board.Reading, known learned, before []check.Entity) []check.Entity {
	var off []check.Entity
	for _, g := range r.Usable {
		expected := p.settings.PersistenceMode || slices.Contains(known.SeenOn, g.Address)
		if expected && g.ShutsDownWhenIdle() {
			off = append(off, g.Name)
		}
	}
	for _, gpu := range r.Unread {
		if slices.Contains(before, gpu) {
			off = append(off, gpu)
		}
	}
	return off
}
