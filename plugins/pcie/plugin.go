// Package pcie watches the PCIe links of the GPUs and RDMA adapters: their width, their speed and their errors.
package pcie

import (
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/internal/rise"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// Name is that of the check and its table.
const Name = "pcie"

type settings struct{ Ignore []string }

// Settings returns the defaults of [checks.pcie].
func Settings() setting.Table { return &settings{} }

func (s *settings) Keys() []setting.Key {
	return []setting.Key{
		setting.Bind("ignore", &s.Ignore, setting.ListOf(setting.PCIAddress)).
			Described("The links that are narrow or slow by design, each by the PCI address of either end."),
	}
}

// Plugin is the check.
type Plugin struct {
	env      *board.Env
	settings settings
	sysfs    board.Slow[survey]
	errors   errorCounts
	// loaded is what UnderLoad has seen so far.
	loaded bestModes
	// devices and capable belong to survey, of which one runs at a time.
	devices []device
	capable capabilities
}

// survey is what sysfs said at one moment.
type survey struct {
	links []link
	// ignored are the devices on which the links that are left out would be reported.
	ignored []check.Entity
	at      check.Uptime
}

type memory struct {
	Lowered loweredLinks   `json:"lowered,omitempty"`
	Ignored []check.Entity `json:"ignored,omitempty"`
}

// New makes the plugin.
func New(env *board.Env) *Plugin {
	return &Plugin{
		env: env, settings: board.Decode[settings](env.Checks[Name]),
		sysfs:  board.Slow[survey]{Source: source.PCIeLinks, What: "the PCI bus"},
		errors: errorCounts{counters: rise.Counters[counter]{}, events: rise.Events{}},
	}
}

// Conditions implements check.Check.
func (*Plugin) Conditions() []check.Condition { return Conditions }

// Watch wakes when NVML or sysfs has answered.
func (p *Plugin) Watch(ctx context.Context, wake func()) { p.env.Watch(ctx, wake) }

// Observe implements check.Check.
func (p *Plugin) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	poll, err := p.env.Begin(req)
	if err != nil {
		return check.Report{}, err
	}
	var reading board.Reading
	if poll.Hardware.HasGPUs() {
		reading = poll.GPUs()
	}
	var gpus []board.GPU
	if reading.Complete() {
		gpus = poll.Except(reading.Usable, "the PCIe link", func(g board.GPU) gpu.Return { return g.PCIe.Err })
	}
	hardware := poll.Hardware
	s, _, err := p.sysfs.Read(ctx, poll, "", func(context.Context) (survey, error) { return p.survey(hardware) })
	if err != nil {
		return poll.Finish(check.Report{Memory: req.Memory, Learned: req.Learned}), nil
	}
	best := board.Decode[bestModes](req.Learned)
	if hardware.Guest {
		best = best.with(gpus, hardware, board.GPU.UnderLoad)
	}
	links := withGPUs(s.links, gpus, hardware.Guest, best)
	saved := board.Decode[memory](req.Memory)
	m := memory{judgeModes(links, saved.Lowered, req.Now, p.env.Stuck), s.ignored}
	// Each is let go once, since it may have another link that is still watched.
	unwatched := slices.DeleteFunc(slices.Clone(m.Ignored), func(e check.Entity) bool {
		return slices.Contains(saved.Ignored, e)
	})
	p.errors.add(links, s.at, reading.Started, req.Now)
	found := slices.Concat(m.Lowered.observe(links, hardware.Guest), p.errors.events.Recent(req.Now))
	return poll.Finish(check.Report{
		NotApplicable: !slices.ContainsFunc(links, link.saysAnything) && reading.Complete(),
		Memory:        board.Encode(m), Learned: board.Encode(best),
		Unwatched: unwatched, Summary: text.Count(len(links), "link"),
		Observations: found[:min(len(found), check.MaxObservations)],
	}), nil
}

func (p *Plugin) survey(h board.Hardware) (survey, error) {
	s := survey{at: p.env.Clock.Now()}
	var devices []device
	for _, d := range h.Inventory() {
		if !h.Ignored(d.Address) {
			devices = append(devices, device{d.Entity, check.EntityGPU, d.Address, platform.DeviceDir(d.Address)})
		}
	}
	var adapters []infiniband.Adapter
	var err error
	if !h.Guest { // there only NVML knows what a slot can do
		adapters, err = infiniband.List(p.env.Files)
	}
	managers := slices.DeleteFunc(slices.Clone(adapters), func(a infiniband.Adapter) bool {
		return !h.Bridged || !p.env.ManagesSwitches(a)
	})
	for _, a := range adapters {
		if !a.Virtual && !a.OnCardOf(managers) {
			devices = append(devices, device{check.Entity(a.Name), check.EntityAdapter, a.Address, a.DeviceDir()})
		}
	}
	if !slices.Equal(devices, p.devices) {
		p.devices, p.capable = devices, capabilities{}
	}
	for _, l := range findLinks(p.env.Files, devices, h.Guest) {
		if slices.Contains(p.settings.Ignore, l.Below) || slices.Contains(p.settings.Ignore, l.Port) {
			s.ignored = append(s.ignored, l.first().name)
			continue
		}
		l.read(p.env.Files, p.capable)
		s.links = append(s.links, l)
	}
	return s, err
}

// withGPUs adds what NVML knows to a copy of the links.
func withGPUs(links []link, gpus []board.GPU, guest bool, best bestModes) []link {
	named := map[check.Entity]board.GPU{}
	for _, g := range gpus {
		named[g.Name] = g
	}
	links = slices.Clone(links)
	for i := range links {
		l := &links[i]
		l.busy = slices.ContainsFunc(l.behind, func(d device) bool {
			return d.kind == check.EntityAdapter || named[d.name].UnderLoad()
		})
		if l.endsAtGPU() {
			own := named[l.first().name].PCIe
			l.current, l.replays = pci.ModeOf(own.Generation, own.Width), own.Replays
			l.capable = pci.ModeOf(own.MaxGeneration, own.MaxWidth).Within(l.capable)
		}
		l.expected = l.capable
		if guest && l.endsAtGPU() {
			l.expected = best.expectedOf(named[l.first().name], gpus).Within(l.capable)
		}
	}
	return links
}

// UnderLoad judges the links of GPUs that the caller keeps busy. It returns those that run below their capability,
// and the GPUs whose own link cannot be seen.
func (p *Plugin) UnderLoad(h board.Hardware, gpus []board.GPU) (low []check.Observation, unseen []check.Entity) {
	s, _ := p.survey(h) // its only error concerns the adapters
	p.loaded = p.loaded.with(gpus, h, func(board.GPU) bool { return true })
	links := withGPUs(s.links, gpus, h.Guest, p.loaded)
	links = slices.DeleteFunc(links, func(l link) bool { return l.first().kind != check.EntityGPU })
	for i, l := range links {
		links[i].busy = true
		if l.own && !l.visible() {
			unseen = append(unseen, l.first().name)
		}
	}
	return judgeModes(links, nil, s.at, 0).observe(links, h.Guest), unseen
}
