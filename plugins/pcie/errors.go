package pcie

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/plugins/internal/rise"
)

// usualLink sets the limit for a link whose mode cannot be seen.
var usualLink = pci.ModeOf(5, 16)

// counter names one count at one end of a link.
type counter struct{ address, what string }

// errorCounts is not saved: a rise that spans a restart of the agent is not noticed.
type errorCounts struct {
	counters rise.Counters[counter]
	events   rise.Events
}

// add takes the links as sysfs and NVML were at two moments.
func (e *errorCounts) add(links []link, sysfsAt, nvmlAt, now check.Uptime) {
	if e.counters == nil {
		e.counters = rise.Counters[counter]{}
		e.events = rise.Events{}
	}
	for _, l := range links {
		corrected := usualLink.ErrorsPerMinute()
		if l.Capable.Known() {
			corrected = l.Capable.ErrorsPerMinute()
		}
		o := l.observe(errorsRising, "has a rising count of errors")
		judge := func(c counter, s rise.Sample, perMinute uint64) {
			if excess, exceeded := e.counters.Add(c, s, perMinute); exceeded {
				o.At = excess.At
				o.Evidence = append(o.Evidence, fmt.Sprintf("%s at %s %s", c.what, c.address, excess))
			}
		}
		if l.replays != nil {
			judge(counter{l.ID(), "replays"}, rise.Sample{Total: *l.replays, At: nvmlAt}, corrected)
		}
		for _, address := range slices.Sorted(maps.Keys(l.Errors)) {
			aer := l.Errors[address]
			judge(counter{address, "corrected AER errors"}, rise.Sample{Total: aer.Corrected, At: sysfsAt}, corrected)
			judge(counter{address, "uncorrected AER errors"}, rise.Sample{Total: aer.Uncorrected, At: sysfsAt}, 0)
		}
		if o.Evidence != nil {
			e.events.Put(o.Entity, now, o)
		}
	}
}
