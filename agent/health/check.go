package health

import (
	"cmp"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// checkState is what the engine knows of one check.
type checkState struct {
	name          string
	conditions    []check.Condition
	notApplicable bool
	// answered is set by the first poll, even one that failed or left something waiting.
	answered bool
	// complete is set by the first poll that left nothing waiting.
	complete bool
	// unavailable is why the latest poll failed in whole or in part. If it failed only for some devices, unread
	// lists them.
	unavailable string
	unread      []check.Entity
	// awaited are the sources that the latest poll was waiting for.
	awaited []check.Source
	// pollingSince is set while a poll is under way, in which the check may be waiting for any of its sources.
	pollingSince check.Uptime
	// freshAsOf is when the oldest fact was read, in the latest poll that left nothing waiting.
	freshAsOf check.Uptime
}

// check returns nil for a check that is not configured.
func (e *Engine) check(name string) *checkState {
	if i := slices.IndexFunc(e.checks, func(c *checkState) bool { return c.name == name }); i >= 0 {
		return e.checks[i]
	}
	return nil
}

func (c *checkState) forget() { *c = checkState{name: c.name, conditions: c.conditions} }

// condition returns what the check declares for a code, or else the bare code and false.
func (c *checkState) condition(code check.Code) (check.Condition, bool) {
	if c != nil {
		if i := slices.IndexFunc(c.conditions, func(d check.Condition) bool { return d.Code == code }); i >= 0 {
			return c.conditions[i], true
		}
	}
	return check.Condition{Code: code}, false
}

func (c *checkState) take(report check.Report, asOf check.Uptime) {
	c.answered = true
	c.pollingSince = 0
	c.awaited = nil
	for _, gap := range report.Gaps {
		if gap.Waiting {
			c.awaited = append(c.awaited, gap.Source)
		}
	}
	unavailable, unread := failures(report.Gaps)
	switch waiting := slices.ContainsFunc(report.Gaps, func(g check.Gap) bool { return g.Waiting }); {
	case !waiting:
		c.complete = true
		c.freshAsOf = asOf
		c.notApplicable = report.NotApplicable
		c.unavailable = unavailable
		c.unread = unread
	case unavailable != "" && (unread == nil || c.unavailable == ""):
		// What is still waiting may fail again, so such a report can make the check more unknown, but not less.
		c.unavailable = unavailable
		c.unread = unread
	}
}

// awaits reports whether the check is yet to say what a source held at that moment. A poll that began later does not
// count, or polls that follow each other without a break would keep the caller waiting for ever.
func (c *checkState) awaits(source check.Source, at check.Uptime) bool {
	return (c.pollingSince > 0 && c.pollingSince <= at) || slices.Contains(c.awaited, source)
}

// failures sums up the gaps that are not waiting. A gap that is not confined to devices outweighs those that are.
func failures(gaps []check.Gap) (reason string, unread []check.Entity) {
	const noReason = "no reason given"
	for _, gap := range gaps {
		switch {
		case gap.Waiting:
		case len(gap.Entities) == 0:
			return cmp.Or(gap.Reason, noReason), nil
		default:
			reason = cmp.Or(reason, gap.Reason, noReason)
			unread = append(unread, gap.Entities...)
		}
	}
	slices.Sort(unread)
	return reason, slices.Compact(unread)
}
