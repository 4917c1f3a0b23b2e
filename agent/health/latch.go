package health

import (
	"maps"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// recurrenceWindow is how soon a fatal latch must return on a device for that device to count as flaky.
const recurrenceWindow = 7 * 24 * time.Hour

// earlierBoot is the date of a latch that has outlasted a reboot.
const earlierBoot check.Uptime = 1

const stickyNextStep = "This came back on the same GPU within a week, so neither a reset nor a reboot ends it. " +
	"Have the GPU checked (`fabricwarden report` collects what a vendor needs), then run `fabricwarden clear`."

// CameBack reports whether a finding has returned so often that only an operator can end it.
func CameBack(f status.Finding) bool { return f.NextStep == stickyNextStep }

// Recurrence records that a fatal latch was set on a device.
type Recurrence struct {
	Code check.Code `json:"code"`
	UUID string     `json:"uuid"`
	At   time.Time  `json:"at"`
}

// Latch sets a latch that no plugin could see, because the agent itself caused the condition.
// The check that declares the code must have been described.
func (e *Engine) Latch(o check.Observation, now Moment) {
	o.Rule = check.Latch()
	for _, c := range e.checks {
		e.see(c, o, now.Up, now, nil)
	}
}

func (e *Engine) latch(t *conditionState, cure check.Cure, routine bool, at check.Uptime, wall time.Time) {
	isNew := t.LatchedAt == 0
	t.EndedBy = cure
	// No cure asks when a sticky latch was set, and each new date would be a write to disk.
	if !t.Sticky || t.LatchedAt <= earlierBoot {
		t.LatchedAt = max(t.LatchedAt, at)
	}
	t.Sticky = t.Sticky || t.EndedBy == check.CureReplace
	// An event in the middle of a repair says that the repair has not worked, and not that a cured fault is back.
	if !isNew || t.Sticky || !t.fatal() || routine || t.Device.UUID == "" || e.frozen(t.Key) {
		return
	}
	e.forgetRecurrences(func(o Recurrence) bool { return wall.Sub(o.At) > recurrenceWindow })
	same := func(o Recurrence) bool { return o.Code == t.Code && o.UUID == t.Device.UUID }
	if slices.ContainsFunc(e.state.Offences, same) {
		t.Sticky = true
		t.Remedy = check.Operator
		t.Cure = ""
		t.NextStep = stickyNextStep
	}
	e.forgetRecurrences(same)
	e.state.Offences = append(e.state.Offences, Recurrence{t.Code, t.Device.UUID, wall.UTC()})
}

func (e *Engine) forgetRecurrences(forget func(Recurrence) bool) {
	e.state.Offences = slices.DeleteFunc(slices.Clone(e.state.Offences), forget)
}

// Cured records a cure of all GPUs, and ends the latches that it is enough for. An event from after the cure
// began may be the cure's own failure, so its latch stands.
func (e *Engine) Cured(cure check.Cure, began, ended check.Uptime, why string) {
	watermarks := map[check.Cure]check.Uptime{}
	for _, other := range check.Cures() {
		watermarks[other] = e.watermark(other)
		if cure.Includes(other) {
			watermarks[other] = max(watermarks[other], began)
		}
	}
	e.state.LastReset = ended
	e.state.Watermark = watermarks[check.CureFabricReset]
	e.state.Watermarks = watermarks
	for _, t := range e.conditions {
		if t.LatchedAt > 0 && t.LatchedAt <= began && !t.Sticky && cure.Includes(t.EndedBy) {
			t.LatchedAt = 0
			t.endReason = why
		}
	}
}

// GPUWasReset records a reset of one GPU, and ends the latches on it that this is enough for.
func (e *Engine) GPUWasReset(gpu check.Entity, began check.Uptime) {
	e.state.GPUResets = withMoment(e.state.GPUResets, gpu, began)
	for _, t := range e.conditions {
		if t.LatchedAt > 0 && t.LatchedAt <= e.resetAlone(t.Entity, t.EndedBy) && !t.Sticky {
			t.LatchedAt = 0
			t.endReason = string(gpu) + " was reset"
		}
	}
}

// resetAlone is when the entity's GPU was last reset alone, if that ends such a latch, or else zero.
func (e *Engine) resetAlone(entity check.Entity, endedBy check.Cure) check.Uptime {
	if gpus := entity.GPUs(); len(gpus) == 1 && endedBy == check.CureGPUReset {
		return e.state.GPUResets[gpus[0]]
	}
	return 0
}

// withMoment copies the map, since the saver may be reading it.
func withMoment[K comparable](moments map[K]check.Uptime, key K, at check.Uptime) map[K]check.Uptime {
	changed := map[K]check.Uptime{}
	maps.Copy(changed, moments)
	changed[key] = at
	return changed
}

// watermark is the moment up to which events set no latch that ends by that cure.
func (e *Engine) watermark(endedBy check.Cure) check.Uptime {
	if at, ok := e.state.Watermarks[endedBy]; ok {
		return at
	}
	return e.state.Watermark
}

// Clear forgets the events of one code, or of all if code is empty. What is still seen stays.
func (e *Engine) Clear(code check.Code, now check.Uptime) {
	if code == "" {
		e.state.Watermark = now
		e.state.Watermarks = nil
		e.state.Cleared = nil
	} else {
		e.state.Cleared = withMoment(e.state.Cleared, code, now)
	}
	e.forgetRecurrences(func(o Recurrence) bool { return code == "" || o.Code == code })
	for _, t := range e.conditions {
		if (code == "" || t.Code == code) && (t.LatchedAt > 0 || len(t.Events) > 0) {
			t.LatchedAt = 0
			t.Sticky = false
			t.Events = nil
			t.endReason = "an operator cleared it"
		}
	}
}
