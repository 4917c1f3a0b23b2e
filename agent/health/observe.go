package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Describe records the conditions of a check.
func (e *Engine) Describe(name string, conditions []check.Condition) {
	c := e.check(name)
	c.conditions = conditions
	// A latch that an earlier release saved does not know its cure, nor that it needed a reboot before it recurred.
	for _, t := range e.conditions {
		if condition, declared := c.condition(t.Code); declared && t.Check == name && t.LatchedAt > 0 {
			if t.NeedsReboot || t.Remedy == check.Reboot {
				condition.Remedy = check.Reboot
			}
			t.EndedBy = condition.Cure()
			t.NeedsReboot = condition.Remedy == check.Reboot
		}
	}
	e.resolve(e.sorted()) // explains depends on which codes a check declares
}

// Codes lists the codes that the checks have declared.
func (e *Engine) Codes() []check.Code {
	var codes []check.Code
	for _, c := range e.checks {
		for _, condition := range c.conditions {
			codes = append(codes, condition.Code)
		}
	}
	return codes
}

// Polling records that a poll of the check is under way, until the next Observe, Fail or Resume.
func (e *Engine) Polling(name string, now check.Uptime) { e.check(name).pollingSince = now }

// Fail records that a check gave no report. It raises nothing and clears nothing.
func (e *Engine) Fail(name, reason string, now check.Uptime) {
	c := e.check(name)
	c.answered = true
	c.complete = true
	c.unavailable = reason
	c.unread = nil
	c.freshAsOf = now
	c.pollingSince = 0
	c.awaited = nil
	for _, t := range e.conditions {
		if t.Check == name {
			t.markUnavailable()
		}
	}
}

// Observe takes in a valid report from a poll that began at began. It returns whether the poll saw
// other conditions than the one before.
func (e *Engine) Observe(name string, began check.Uptime, report check.Report, now Moment) bool {
	c := e.check(name)
	before := e.activeKeys(name)
	asOf := min(cmp.Or(report.AsOf, began), began)
	// Ignore a load time in the future: as a watermark it would stop every check from setting latches.
	if report.DriverLoaded > e.state.LastReset && report.DriverLoaded <= now.Up {
		e.Cured(check.CureDriverLoad, report.DriverLoaded, report.DriverLoaded, "the driver was loaded again")
		e.startGrace(max(report.DriverLoaded, e.state.GraceFrom))
	}
	// The agent's own reset looks the same to a check, and is recorded when it has worked.
	if report.GPUsReset > e.state.LastReset && report.GPUsReset <= now.Up && e.disturbed == nil {
		e.Cured(check.CureFabricReset, report.GPUsReset, report.GPUsReset, "the GPUs were reset by hand")
	}
	e.takeInventory(report.Devices, now.Up)
	e.expireGrace(now.Up)
	c.take(report, asOf)

	for key, t := range e.conditions {
		if key.Check == name && slices.ContainsFunc(report.Unwatched, key.Entity.Within) {
			t.end("it is no longer watched")
		}
	}
	seen := map[status.Key]bool{}
	for _, o := range report.Observations {
		if !e.seenOnMembers(c, o, seen) {
			e.see(c, o, began, now, seen)
		}
	}
	for key, t := range e.conditions {
		if key.Check == name && !seen[key] {
			e.miss(c, t, report.Gaps, began)
		}
	}
	e.runTimers(now.Up)
	for key := range seen {
		if t := e.conditions[key]; !t.timer.stopped && asOf >= t.timer.due() {
			t.Held = true
		}
	}
	changed := !slices.Equal(before, e.activeKeys(name))
	if changed {
		e.revision++
	}
	return changed
}

// seenOnMembers leaves the conditions on single devices as they are when one observation sums them up only because
// the other devices are unread.
func (e *Engine) seenOnMembers(c *checkState, o check.Observation, holds map[status.Key]bool) bool {
	key := func(member check.Entity) status.Key { return status.Key{Check: c.name, Code: o.Code, Entity: member} }
	unseen := func(member check.Entity) bool {
		return e.conditions[key(member)] == nil || !e.conditions[key(member)].seen
	}
	if len(c.unread) == 0 || len(o.Members) == 0 || slices.ContainsFunc(o.Members, unseen) {
		return false
	}
	for _, member := range o.Members {
		holds[key(member)] = true
	}
	return true
}

// miss handles a condition that a poll did not report under a hold.
func (e *Engine) miss(c *checkState, t *conditionState, gaps []check.Gap, began check.Uptime) {
	condition, _ := c.condition(t.Code)
	affected := false
	failed := false
	for _, gap := range gaps {
		affects := func(entity check.Entity) bool { return gap.Affects(condition, entity) }
		if affects(t.Entity) || slices.ContainsFunc(t.Members, affects) {
			affected = true
			failed = failed || !gap.Waiting
		}
	}
	switch {
	case failed:
		t.markUnavailable()
	case !affected:
		t.seen = false
		t.Held = t.Held && e.frozen(t.Key)
		t.expireEvents(began)
	}
}

// see applies one observation, and notes in holds the conditions that are seen under a hold.
func (e *Engine) see(
	c *checkState, o check.Observation, began check.Uptime, now Moment, holds map[status.Key]bool,
) {
	tuning := e.settings.Tuning[o.Code]
	condition, declared := c.condition(o.Code)
	if !declared || tuning.Disabled || (o.Confidence > 0 && o.Confidence < e.settings.MinConfidence) {
		return
	}
	key := status.Key{Check: c.name, Code: o.Code, Entity: cmp.Or(o.Entity, check.Node)}
	condition.Remedy = cmp.Or(o.Remedy, condition.Remedy)
	rule := cmp.Or(o.Rule, condition.Rule)
	at := min(cmp.Or(o.At, began), now.Up)
	if holds[key] && rule.Kind == check.KindHold || e.isHistory(key, condition, rule, at) {
		return
	}
	t := e.conditions[key]
	if t == nil {
		t = &conditionState{Record: Record{Finding: status.Finding{Key: key}}}
		e.conditions[key] = t
	}
	if !t.active() {
		t.Since = now.WallAt(at)
		t.endReason = ""
		t.Jobs = nil
		t.Occurrences = 0
	}
	t.noteJobs(o.Jobs)
	// The first event is the best evidence, and a storm of others should not rewrite it.
	if t.LatchedAt == 0 {
		e.describe(t, condition, o)
	} else if !t.Sticky && (t.Cure == "" || o.Cure == check.CureBusReset) {
		t.Cure = o.Cure // the driver asks for a bus reset after the error that calls for one
	}
	severity := cmp.Or(tuning.Severity, o.Severity, condition.Severity)
	t.regraded = t.Reported && (t.regraded || severity != t.Severity)
	t.Severity = severity

	switch rule.Kind {
	case check.KindHold:
		holds[key] = true
		e.hold(t, rule, at)
	case check.KindRepeat:
		t.Count = cmp.Or(tuning.Count, rule.Count)
		t.Window = cmp.Or(tuning.Window, rule.Window)
		if !slices.Contains(t.Events, at) {
			events := slices.Sorted(slices.Values(append(slices.Clip(t.Events), at)))
			t.Events = events[max(0, len(events)-t.Count):]
		}
	case check.KindLatch:
		e.latch(t, condition.Cure(), o.Routine, at, now.Wall)
	}
}

// isHistory reports whether an event is one that no longer counts, or never did.
func (e *Engine) isHistory(key status.Key, c check.Condition, rule check.Rule, at check.Uptime) bool {
	switch rule.Kind {
	case check.KindLatch:
		cured := max(e.watermark(c.Cure()), e.resetAlone(key.Entity, c.Cure()))
		return at <= max(cured, e.state.Cleared[c.Code], e.state.Replaced[key.Entity])
	case check.KindRepeat:
		if rule.SkipGrace {
			return at <= max(e.watermark(check.CureReboot), e.state.Cleared[c.Code])
		}
		return e.frozen(key) || e.InGrace() || at <= max(e.state.CountFrom, e.state.Watermark, e.state.Cleared[c.Code])
	default:
		return false
	}
}

func (e *Engine) describe(t *conditionState, c check.Condition, o check.Observation) {
	t.Message = cmp.Or(o.Message, c.Meaning)
	t.Evidence = append([]string{}, o.Evidence...)
	t.Confidence = o.Confidence
	t.Remedy = cmp.Or(c.Remedy, check.Operator)
	t.OnRequest = c.OnRequest
	t.Cure = o.Cure
	t.NeedsReboot = t.Remedy == check.Reboot
	t.NextStep = cmp.Or(o.NextStep, c.NextStep)
	t.CausedBy = c.CausedBy
	t.Kind = o.Kind
	t.Members = o.Members
	if gpus := t.Entity.GPUs(); len(gpus) == 1 {
		t.Device = e.Device(gpus[0])
	}
}

func (e *Engine) hold(t *conditionState, rule check.Rule, since check.Uptime) {
	t.skipGrace = rule.SkipGrace
	t.timer.hold = e.holdOf(t.Code, rule.Hold)
	if !t.seen {
		t.seen = true
		t.timer = holdTimer{hold: t.timer.hold, from: max(since, e.state.CountFrom), fresh: true}
	}
	if t.timer.hold == 0 {
		t.timer.from = 0 // the poll that saw it is fresh enough, however old its facts
	}
}

func (e *Engine) holdOf(code check.Code, span check.Span) time.Duration {
	if tuned := e.settings.Tuning[code].Hold; tuned != nil {
		return *tuned
	}
	switch span.Timer {
	case check.SettleTimer:
		return e.settings.Settle
	case check.StuckTimer:
		return e.settings.Stuck
	}
	return span.Fixed
}

func (e *Engine) activeKeys(name string) []status.Key {
	var keys []status.Key
	for _, t := range e.sorted() {
		if t.Check == name && t.active() {
			keys = append(keys, t.Key)
		}
	}
	return keys
}
