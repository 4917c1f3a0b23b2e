package health

import (
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

const (
	// occurrenceWindow is how far back a finding's occurrences are counted.
	occurrenceWindow = 30 * 24 * time.Hour
	// maxOccurrences bounds the count of one code on one device, and maxTallies the number of those.
	maxOccurrences, maxTallies = 99, 128
)

// Tally is when one code was raised on one entity.
type Tally struct {
	Code   check.Code   `json:"code"`
	Entity check.Entity `json:"entity"`
	// UUID is that of the GPU, if the entity is one or lies within one.
	UUID string `json:"uuid,omitempty"`
	// Times are in Unix seconds.
	Times []int64 `json:"times"`
}

// isFor goes by the UUID where both have one, so that a GPU takes its past along and a new one has none.
func (tally Tally) isFor(t *conditionState) bool {
	if tally.Code != t.Code {
		return false
	}
	if tally.UUID == "" || t.Device.UUID == "" {
		return tally.Entity == t.Entity
	}
	return tally.UUID == t.Device.UUID && partOfGPU(tally.Entity) == partOfGPU(t.Entity)
}

// partOfGPU is "/link7" for gpu3/link7.
func partOfGPU(entity check.Entity) check.Entity {
	if gpus := entity.GPUs(); len(gpus) == 1 {
		return entity[len(gpus[0]):]
	}
	return entity
}

// countOccurrence counts a finding that stands, once. One that only comes out from under its cause is the same.
func (e *Engine) countOccurrence(t *conditionState) {
	if t.Occurrences > 0 {
		return
	}
	own := Tally{Code: t.Code, Entity: t.Entity, UUID: t.Device.UUID}
	expired := func(at int64) bool { return t.Since.Sub(time.Unix(at, 0)) > occurrenceWindow }
	others := make([]Tally, 0, len(e.state.Tallies)+1)
	for _, tally := range e.state.Tallies {
		for len(tally.Times) > 0 && expired(tally.Times[0]) {
			tally.Times = tally.Times[1:]
		}
		if tally.isFor(t) {
			own.Times = append(own.Times, tally.Times...)
		} else if len(tally.Times) > 0 {
			others = append(others, tally)
		}
	}
	own.Times = append(own.Times[max(0, len(own.Times)+1-maxOccurrences):], t.Since.Unix())
	e.state.Tallies = append(others[max(0, len(others)+1-maxTallies):], own)
	t.Occurrences = len(own.Times)
}

// Recurring lists the counts of the devices that are in the node now.
func (e *Engine) Recurring(now time.Time) []status.Recurring {
	var list []status.Recurring
	for _, tally := range e.state.Tallies {
		r := status.Recurring{Code: tally.Code, Entity: tally.Entity, UUID: tally.UUID}
		for _, at := range tally.Times {
			if now.Sub(time.Unix(at, 0)) <= occurrenceWindow {
				r.Count++
			}
		}
		isIt := func(d check.Device) bool { return d.UUID == r.UUID }
		same := func(o status.Recurring) bool { return o.Code == r.Code && o.Entity == r.Entity && o.UUID == r.UUID }
		here := r.UUID == "" || slices.ContainsFunc(e.state.Devices, isIt)
		if r.Count > 0 && here && !slices.ContainsFunc(list, same) {
			list = append(list, r)
		}
	}
	return list
}

// identifyOccurrences adds the UUID to what was counted before the GPU had been read.
func (e *Engine) identifyOccurrences() {
	for i, tally := range e.state.Tallies {
		if gpus := tally.Entity.GPUs(); tally.UUID == "" && len(gpus) == 1 && e.Device(gpus[0]).UUID != "" {
			e.state.Tallies = slices.Clone(e.state.Tallies) // the saver may be reading it
			e.state.Tallies[i].UUID = e.Device(gpus[0]).UUID
		}
	}
}
