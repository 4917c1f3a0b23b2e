package board

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// Hardware is what can be seen without calling the driver.
type Hardware struct {
	platform.Bus
	Driver platform.Driver
	// Bridged says that the board has switches which are managed over InfiniBand.
	Bridged bool
	// Guest says that the node is a virtual machine.
	Guest bool
	// Known are the GPUs of the saved inventory.
	Known []check.Device
	// Excused are the GPUs that are out of service on purpose or belong to a virtual machine.
	Excused []string

	declaredGPUs, declaredSwitches int
	bridgesUnread                  error
}

// Ignored reports whether the GPU at an address is among Excused.
func (h Hardware) Ignored(address string) bool { return slices.Contains(h.Excused, address) }

// busScan is the latest scan of PCI, and the latest state of the driver.
type busScan struct {
	mu      sync.Mutex
	scanner platform.Scanner
	bus     platform.Bus
	at      check.Uptime
	guest   bool

	driver   platform.Driver
	driverAt check.Uptime

	bridges platform.Bridges
	vpd     follow.Async[bool]
	vpdRead atomic.Bool
	bridged atomic.Bool
}

// gpuCount is how many GPUs the latest scan found for the driver to open, less those at the given addresses.
func (s *busScan) gpuCount(except ...string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for _, address := range s.bus.GPUs {
		if !slices.Contains(except, address) {
			count++
		}
	}
	return count
}

// hasSwitches goes by the latest scan.
func (s *busScan) hasSwitches() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bus.Switches) > 0 || s.bridged.Load()
}

const firstVPDWait = time.Second

// Hardware scans PCI once for all the checks of a poll, and not for a poll that an event asked for.
func (e *Env) Hardware(req check.Request) (Hardware, error) {
	bus, guest, err := e.scanBus(req)
	if err != nil {
		return Hardware{}, err
	}
	h := Hardware{
		Bus: bus, Driver: e.driver(req), Known: req.Devices, Guest: guest,
		Excused:      slices.Concat(e.IgnoreGPUs, bus.PassedThrough),
		declaredGPUs: e.Settings.GPUs, declaredSwitches: e.NVSwitches,
	}
	if len(bus.GPUs) > 0 && len(bus.Switches) == 0 {
		h.Bridged, h.bridgesUnread = e.bridged(req)
	}
	return h, nil
}

// driver returns the module's state as it was read after req.Now. Checks that are polled together share one read.
func (e *Env) driver(req check.Request) platform.Driver {
	s := &e.shared.bus
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.driverAt <= req.Now || req.Now == 0 {
		s.driverAt = e.Clock.Now()
		s.driver = platform.ReadDriver(e.Files)
	}
	return s.driver
}

func (e *Env) scanBus(req check.Request) (_ platform.Bus, guest bool, _ error) {
	s := &e.shared.bus
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.at < req.NotBefore || s.at == 0 {
		began := e.Clock.Now()
		bus, err := s.scanner.Scan(e.Files)
		if err != nil {
			return platform.Bus{}, false, err
		}
		if s.at == 0 {
			s.guest = platform.IsGuest(e.Files)
		}
		s.bus, s.at = bus, began
	}
	return s.bus, s.guest, nil
}

// bridged waits longer for the adapters until they have answered once, since without their answer a B200 board would
// pass for one that needs no Fabric Manager. After that a sick adapter changes nothing.
func (e *Env) bridged(req check.Request) (_ bool, unknown error) {
	s := &e.shared.bus
	want := e.want(req, "an InfiniBand adapter", "")
	if !s.vpdRead.Load() {
		want.Wait = firstVPDWait
	}
	result := s.vpd.Get(context.Background(), want, func(context.Context) (bool, error) {
		return s.bridges.Present(e.Files), nil
	})
	if result.Err == nil {
		s.vpdRead.Store(true)
		s.bridged.Store(result.Value)
	} else if !s.vpdRead.Load() {
		return false, result.Err
	}
	return result.Value, nil
}

// HasGPUs reports whether the node has GPUs of its own, or should have.
func (h Hardware) HasGPUs() bool {
	ours := func(address string) bool { return !h.Ignored(address) }
	return h.declaredGPUs > 0 || slices.ContainsFunc(h.GPUs, ours) ||
		slices.ContainsFunc(h.Known, func(d check.Device) bool { return ours(d.Address) })
}

// HasSwitches reports whether the node has NVSwitches of its own, or should have.
func (h Hardware) HasSwitches() bool {
	return len(h.Switches) > 0 || h.Driver.Switches > 0 || h.Bridged || h.declaredSwitches > 0
}

// SwitchesUnknown says why it cannot be told yet whether the board has switches, or returns nil. Only a full board
// can hide them behind an adapter.
func (h Hardware) SwitchesUnknown() error {
	if h.HasSwitches() || len(h.GPUs) < FullBoard {
		return nil
	}
	return h.bridgesUnread
}

// Switched reports whether the GPUs' links lead to NVSwitches, the node's own or those of a fabric outside it.
func (h Hardware) Switched(r Reading) bool {
	return h.HasSwitches() || slices.ContainsFunc(r.Usable, func(g GPU) bool { return g.Fabric.State != gpu.NoFabric })
}

// Platform names the kind of node, for people.
func (h Hardware) Platform(s shared.Snapshot) string {
	registers := slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool { return g.Fabric.State != gpu.NoFabric })
	switch {
	case !h.HasGPUs():
		return "none"
	case h.Bridged:
		return "hgx-b200"
	case h.HasSwitches() && h.HopperOrLater(s):
		return "hgx-h100"
	case h.HasSwitches():
		return "hgx-a100"
	case slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool { return g.Fabric.Cluster != "" }):
		return "gb200-tray"
	case registers:
		return "external-fabric"
	}
	return "pcie"
}

// hopperSwitches is the most switches that a board of H100 or later has on PCI. Earlier ones have 6 or 12.
const hopperSwitches = 4

// HopperOrLater tells the generation of a board with switches, from its GPUs if they have been read.
func (h Hardware) HopperOrLater(s shared.Snapshot) bool {
	if i := slices.IndexFunc(s.GPUs, func(g gpu.GPU) bool { return g.Err == gpu.OK }); i >= 0 {
		return s.GPUs[i].Fabric.State != gpu.NoFabric
	}
	return max(len(h.Switches), h.Driver.Switches) <= hopperSwitches
}

// Model is that of the node's GPUs, and zero if the table of boards lacks it.
func (h Hardware) Model() platform.Model {
	for _, address := range h.GPUs {
		if model := h.IDs[address].Model(); model.Name != "" {
			return model
		}
	}
	return platform.Model{}
}

// A board with switches has eight GPUs, and one without has four.
const (
	FullBoard = 8
	HalfBoard = 4
)

// BoardLacksSwitches reports whether a full board is of a model whose switches would be on PCI, and none is. No
// module or package makes Fabric Manager find those.
func (h Hardware) BoardLacksSwitches() bool {
	return len(h.GPUs) >= FullBoard && h.Model().Switches > 0 && len(h.Switches) == 0 && h.Driver.Switches <= 0
}
