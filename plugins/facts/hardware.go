package facts

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// firstVPDWait is how long a poll waits for the adapters until they have answered once.
const firstVPDWait = time.Second

// busScan is the latest scan of PCI, and the latest state of the driver.
type busScan struct {
	mu      sync.Mutex
	scanner platform.Scanner
	bus     platform.Bus
	at      check.Uptime
	guest   bool

	driver   platform.Driver
	driverAt check.Uptime

	// An adapter's vital product data (VPD) tells whether it manages the switches of a B200 board.
	bridges platform.Bridges
	vpd     slowSource[bool]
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

// readHardware returns what can be seen without calling the driver.
func (p *poll) readHardware() (board.Hardware, error) {
	bus, guest, err := p.scanBus()
	if err != nil {
		return board.Hardware{}, err
	}
	h := board.Hardware{
		Bus:              bus,
		Driver:           p.readDriver(p.req),
		Guest:            guest,
		Confidential:     p.Node.Confidential(),
		Known:            p.req.Devices,
		Excused:          slices.Concat(p.Settings.IgnoreGPUs, bus.PassedThrough),
		DeclaredGPUs:     p.Settings.GPUs,
		DeclaredSwitches: p.Settings.NVSwitches,
	}
	if len(bus.GPUs) > 0 && len(bus.Switches) == 0 {
		h.Bridged, h.BridgesUnread = p.readBridged()
	}
	return h, nil
}

// readDriver returns the module's state as it was read after req.Now. Checks that are polled together share one read.
func (c *Collector) readDriver(req check.Request) platform.Driver {
	s := &c.bus
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.driverAt <= req.Now || req.Now == 0 {
		s.driverAt = c.Node.Clock.Now()
		s.driver = platform.ReadDriver(c.Node.Files)
	}
	return s.driver
}

// scanBus scans PCI once for all the checks of a poll. A poll that an event asked for takes the previous scan.
func (p *poll) scanBus() (_ platform.Bus, guest bool, _ error) {
	s := &p.bus
	s.mu.Lock()
	defer s.mu.Unlock()
	firstScan := s.at == 0
	if firstScan || s.at < p.req.NotBefore {
		began := p.Node.Clock.Now()
		bus, err := s.scanner.Scan(p.Node.Files)
		if err != nil {
			return platform.Bus{}, false, err
		}
		if firstScan {
			s.guest = platform.IsGuest(p.Node.Files)
		}
		s.bus = bus
		s.at = began
	}
	return s.bus, s.guest, nil
}

// readBridged reports whether an adapter manages the board's switches. It waits longer than usual until the adapters
// have answered once, since without their answer a B200 board would pass for one that needs no Fabric Manager. After
// that it keeps the last answer, so that a sick adapter changes nothing.
func (p *poll) readBridged() (bridged bool, unknown error) {
	s := &p.bus
	q := query{what: "an InfiniBand adapter"}
	if !s.vpdRead.Load() {
		q.wait = firstVPDWait
	}
	present := s.vpd.get(context.Background(), p, q, func(context.Context) (bool, error) {
		return s.bridges.Present(p.Node.Files), nil
	})
	if present.OK() {
		s.vpdRead.Store(true)
		s.bridged.Store(present.Value)
	} else if !s.vpdRead.Load() {
		return false, present.Err
	}
	return present.Value, nil
}
