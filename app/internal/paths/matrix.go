// Package paths works out, from what is already known, how GPUs reach each other and which are fit to use together.
package paths

import (
	"cmp"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// slowShare is the share of its peers' median below which a measured rate stands out.
const slowShare = 0.75

// Matrix is every GPU and every directed pair.
type Matrix struct {
	GPUs  []GPU  `json:"gpus"`
	Pairs []Pair `json:"pairs"`
}

// GPU is one GPU.
type GPU struct {
	Name    check.Entity `json:"name"`
	Address string       `json:"pci"`
	UUID    string       `json:"uuid"`
	LinksUp int          `json:"links_up"`
	Links   int          `json:"links"`
	MIG     bool         `json:"mig,omitempty"`
}

// Pair is one direction between two GPUs.
type Pair struct {
	From check.Entity `json:"from"`
	To   check.Entity `json:"to"`
	Path gpu.Path     `json:"path"`
	// Links and EstimateGBps are set for NVLink. The estimate is the links' nominal rate, which no copy reaches.
	Links        int     `json:"links,omitempty"`
	EstimateGBps float64 `json:"estimated_gb_per_second,omitempty"`
	// Measured is the result of the last probe, if there was one.
	Measured *chain.Result                     `json:"measured,omitempty"`
	Breakers map[chain.Transport]chain.Breaker `json:"breakers,omitempty"`
	// Worse says how the pair falls behind its peers.
	Worse string `json:"worse,omitempty"`
}

// Build makes the matrix.
func Build(gpus []board.GPU, record chain.Record) Matrix {
	m := Matrix{GPUs: []GPU{}, Pairs: []Pair{}}
	for _, from := range gpus {
		m.GPUs = append(m.GPUs, GPU{from.Name, from.Address, from.UUID, from.LinksUp(), len(from.Links), from.MIG})
		for _, to := range gpus {
			if from.Address == to.Address {
				continue
			}
			route := record.Route(from.Address, to.Address)
			path := cmp.Or(from.Peers[to.Address], gpu.Host)
			p := Pair{From: from.Name, To: to.Name, Path: path, Breakers: route.Breakers, Worse: route.Slow}
			if route.At > 0 {
				p.Measured = new(route.Result)
			}
			if p.Path == gpu.NVLink {
				p.Links, p.EstimateGBps = from.NVLinksTo(to.GPU)
			}
			m.Pairs = append(m.Pairs, p)
		}
	}
	m.markWorse()
	return m
}

var pathRank = map[gpu.Path]float64{gpu.Host: 0, gpu.PCIe: 1, gpu.NVLink: 2}

// median returns the median of value over the pairs for which it returns true.
func (m Matrix) median(value func(Pair) (float64, bool)) float64 {
	var values []float64
	for _, p := range m.Pairs {
		if v, counts := value(p); counts {
			values = append(values, v)
		}
	}
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func (m Matrix) markWorse() {
	usualPath := m.median(func(p Pair) (float64, bool) { return pathRank[p.Path], true })
	usualLinks := m.median(func(p Pair) (float64, bool) { return float64(p.Links), p.Path == gpu.NVLink })
	usualRate := map[gpu.Path]float64{}
	for path := range pathRank {
		usualRate[path] = m.median(func(p Pair) (float64, bool) { return p.rate(), p.Path == path && p.rate() > 0 })
	}
	for i, p := range m.Pairs {
		switch {
		case p.Measured != nil && p.Measured.Failed():
			m.Pairs[i].Worse = "the last probe failed"
		case p.Measured != nil && p.Measured.Fallback:
			m.Pairs[i].Worse = "the last probe fell back to " + string(p.Measured.Transport)
		case p.Worse != "":
		case pathRank[p.Path] < usualPath:
			m.Pairs[i].Worse = "a lower path than its peers"
		case p.Path == gpu.NVLink && float64(p.Links) < usualLinks:
			m.Pairs[i].Worse = "fewer links than its peers"
		case p.rate() > 0 && p.rate() < slowShare*usualRate[p.Path]:
			m.Pairs[i].Worse = "measured slower than its peers"
		}
	}
}

func (p Pair) rate() float64 {
	if p.Measured == nil {
		return 0
	}
	return p.Measured.GBps
}

// Between returns the pair from one GPU to another.
func (m Matrix) Between(from, to check.Entity) Pair {
	if i := slices.IndexFunc(m.Pairs, func(p Pair) bool { return p.From == from && p.To == to }); i >= 0 {
		return m.Pairs[i]
	}
	return Pair{}
}
