package driver

import (
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// A load of the module takes loadTakes at the most, and usually less than usualLoad.
const (
	loadTakes = 10 * time.Second
	usualLoad = time.Second
)

// noteLoad dates a load of the module by the kernel's message, or failing that by this poll.
func (m *memory) noteLoad(d platform.Driver, events []kmsg.Event, now check.Uptime) {
	instance := "none"
	if d.Loaded {
		instance = d.Instance
	}
	i := slices.IndexFunc(events, func(e kmsg.Event) bool { return e.Code == kmsg.ModuleLoad })
	newlyLogged := i >= 0 && events[i].Seq >= m.Cursor.Seq
	newInstance := m.Instance != "" && m.Instance != instance
	if newlyLogged {
		m.Loaded = m.loadBegan(events[i].At, events)
	} else if d.Loaded && newInstance {
		m.Loaded = m.loadBegan(now, events)
	}
	m.Instance = instance
}

// loadBegan moves a load to before the faults that it found. The driver probes the GPUs first and announces itself
// afterwards, and a load ends the latches of all that came before it.
func (m *memory) loadBegan(announced check.Uptime, events []kmsg.Event) check.Uptime {
	began := announced
	for _, e := range events {
		lead := announced.Sub(e.At)
		// A fault that an earlier poll has reported is the previous module's.
		unreported := e.Seq >= m.Cursor.Seq && troubles[e.Code] != ""
		switch {
		case lead < 0 || lead >= loadTakes:
		case e.Kind == kmsg.ModuleLoading:
			return e.At
		case e.Kind == kmsg.OffBusAtLoad, unreported && lead < usualLoad:
			began = min(began, e.At-1)
		}
	}
	return began
}
