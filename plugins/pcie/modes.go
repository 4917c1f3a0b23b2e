package pcie

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// loweredLinks are the links that ran below their capability when they were last busy, by id.
type loweredLinks map[string]lowered

type lowered struct {
	Current pci.Mode `json:"current"`
	Capable pci.Mode `json:"capable"`
	// Since is when it was first seen so. Lasting says that it was seen so again after `stuck_threshold`, and so
	// stands while the link is idle.
	Since   check.Uptime `json:"since"`
	Lasting bool         `json:"lasting,omitempty"`
}

// judgeModes keeps a link that is idle or unread as it was. Only one that runs at its full mode is forgotten.
func judgeModes(links []link, before loweredLinks, now check.Uptime, stuck time.Duration) loweredLinks {
	after := loweredLinks{}
	for _, l := range links {
		was, known := before[l.ID()]
		switch {
		case l.visible() && !l.Current.Below(l.expected):
		case l.visible() && l.busy && known:
			after[l.ID()] = lowered{l.Current, l.expected, was.Since, now.Sub(was.Since) >= stuck}
		case l.visible() && l.busy:
			after[l.ID()] = lowered{l.Current, l.expected, now, stuck == 0}
		case known:
			after[l.ID()] = was
		}
	}
	return after
}

// observe makes one observation for each device. Its own link comes first, and any above it follow as evidence.
func (all loweredLinks) observe(links []link, guest bool) []check.Observation {
	var found []check.Observation
	for _, l := range links {
		low, known := all[l.ID()]
		seenUnderLoad := l.busy && l.visible()
		stands := low.Lasting || seenUnderLoad
		if !known || !stands {
			continue
		}
		evidence := fmt.Sprintf("%s: %s, and both ends can do %s", l.ends(), low.Current, low.Capable)
		if guest {
			evidence = fmt.Sprintf("%s: %s, and it or a GPU of its model has run at %s",
				l.ends(), low.Current, low.Capable)
		}
		if i := slices.IndexFunc(found, func(o check.Observation) bool { return o.Entity == l.First().Name }); i >= 0 {
			found[i].Evidence = append(found[i].Evidence, evidence)
			continue
		}
		o := l.observe(degraded, fmt.Sprintf("runs at %s instead of %s", low.Current, low.Capable))
		o.Evidence = []string{evidence}
		found = append(found, o)
	}
	return found
}

// observe starts an observation that says what the link does.
func (l link) observe(c check.Condition, does string) check.Observation {
	name := "the PCIe link of " + string(l.First().Name)
	if !l.Own {
		var names []check.Entity
		for _, d := range l.Behind {
			names = append(names, d.Name)
		}
		name = fmt.Sprintf("the PCIe link of bridge %s, above %s,", l.Below, text.Join(names))
	}
	o := check.Observation{Code: c.Code, Entity: l.First().Name, Kind: l.First().Kind, Message: name + " " + does}
	if l.Below != "" {
		o.NextStep = strings.ReplaceAll(c.NextStep, "ADDRESS", l.Below)
	}
	return o
}

func (l link) ends() string {
	if l.Port == "" {
		return l.ID()
	}
	return fmt.Sprintf("from port %s to %s", l.Port, l.Below)
}
