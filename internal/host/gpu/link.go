package gpu

import (
	"cmp"
	"slices"
)

// Counter is the NVML field id of an error counter.
type Counter int

// The error counters of a link: three before Blackwell, the rest on it.
const (
	Replays         Counter = 161
	Recoveries      Counter = 162
	CRCErrors       Counter = 163
	ReceiveErrors   Counter = 208
	IntegrityErrors Counter = 211
	RecoveryEvents  Counter = 215
	EffectiveErrors Counter = 219
)

// Counters lists them.
var Counters = []Counter{
	Replays,
	Recoveries,
	CRCErrors,
	ReceiveErrors,
	IntegrityErrors,
	RecoveryEvents,
	EffectiveErrors,
}

// Name says what the counter counts.
func (c Counter) Name() string {
	return map[Counter]string{
		Replays: "replays", Recoveries: "recoveries", CRCErrors: "CRC errors", ReceiveErrors: "receive errors",
		IntegrityErrors: "link integrity errors", RecoveryEvents: "recovery events",
		EffectiveErrors: "effective errors",
	}[c]
}

// Link is one NVLink that the GPU supports.
type Link struct {
	Index int `json:"index"`
	// Up is also true for a link that sleeps to save power.
	Up bool `json:"up"`
	// Version is NVML's number for the generation: 4 is NVLink 3.0, 6 is 4.0, 7 is 5.0.
	Version int `json:"version,omitempty"`
	// Peer is the address of the GPU at the other end, and empty for a switch or a CPU.
	Peer   string             `json:"peer,omitempty"`
	Errors map[Counter]uint64 `json:"errors,omitempty"`
}

// LinksUp counts the links that are up.
func (g GPU) LinksUp() int {
	return len(slices.DeleteFunc(slices.Clone(g.Links), func(l Link) bool { return !l.Up }))
}

// linkGBps is the payload rate of one link in one direction, by NVML's number for its generation.
func linkGBps(version int) float64 {
	switch {
	case version >= 7:
		return 50
	case version >= 2:
		return 25
	}
	return 20
}

// NVLinksTo returns how many links join two GPUs, and their nominal rate one way, which no copy reaches.
func (g GPU) NVLinksTo(peer GPU) (links int, gbps float64) {
	there, rate := g.linksToward(peer)
	back, _ := peer.linksToward(g)
	return min(there, back), float64(min(there, back)) * rate
}

// linksToward counts the links that go straight to the peer, or if none does, those that go to a switch.
func (g GPU) linksToward(peer GPU) (count int, rate float64) {
	byPeer := map[string]int{}
	for _, link := range g.Links {
		if link.Up {
			byPeer[link.Peer]++
			rate = linkGBps(link.Version)
		}
	}
	return cmp.Or(byPeer[peer.Address], byPeer[""]), rate
}
