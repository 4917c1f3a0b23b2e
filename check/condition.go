package check

import (
	"cmp"
	"slices"
	"time"
)

// Code is the stable name of a condition, in capitals: FM_REGISTRATION_STUCK.
type Code string

// Severity says whether a node with the condition can still run jobs.
type Severity string

// The severities.
const (
	Fatal   Severity = "fatal"
	Warning Severity = "warning"
)

// Remedy is what cures a condition.
type Remedy string

// The remedies. Operator and Replace need a person, and the agent can carry out the others. A fabric reset also takes
// on a fatal GPUReset whose condition has OnRequest set to FabricReset, and a reboot any fatal reset.
const (
	StartUnit   Remedy = "start-unit"
	FabricReset Remedy = "fabric-reset"
	Operator    Remedy = "operator"
	Reboot      Remedy = "reboot"
	GPUReset    Remedy = "gpu-reset"
	Replace     Remedy = "replace"
)

// Condition declares one thing that can be wrong.
type Condition struct {
	Code     Code
	Severity Severity
	Rule     Rule
	// CausedBy names the conditions, of any check, of which this one is a symptom.
	CausedBy []Code
	// Remedy defaults to Operator.
	Remedy Remedy
	// OnRequest is what `fabricwarden repair` runs where Remedy leaves the decision to a person.
	OnRequest Remedy
	// Meaning, Evidence and NextStep are the text that `fabricwarden explain` prints.
	Meaning, Evidence, NextStep string
	// Sources are what must be read to tell whether the condition is there. A Gap in any of them keeps its
	// findings from clearing. A condition that names none depends on every source.
	Sources []Source
	// EndedBy is the mildest cure that ends a latch. It defaults to CureFabricReset, or to CureDriverLoad if the
	// Remedy is Reboot.
	EndedBy Cure
}

// Cure is EndedBy, or its default.
func (c Condition) Cure() Cure {
	if c.Remedy == Reboot {
		return cmp.Or(c.EndedBy, CureDriverLoad)
	}
	return cmp.Or(c.EndedBy, CureFabricReset)
}

// Source names where a check gets facts from, in one word of the check's own choice: "sysfs", "ipmi".
type Source string

// Cure is something done to the node that ends latches. It ends only those whose event came before it began.
type Cure string

// The cures. `fabricwarden clear` ends any latch.
const (
	CureGPUReset    Cure = "gpu-reset"
	CureFabricReset Cure = "fabric-reset"
	CureDriverLoad  Cure = "driver-load"
	CureReboot      Cure = "reboot"
	// CureReplace is for damage that lasts until another GPU takes this one's place.
	CureReplace Cure = "replace"
	// CureBusReset is a CureGPUReset by way of the PCI bus. Only Observation.Cure takes it.
	CureBusReset Cure = "bus-reset"
)

// Cures lists the cures, mildest first. Each includes those before it.
func Cures() []Cure {
	return []Cure{CureGPUReset, CureFabricReset, CureDriverLoad, CureReboot, CureReplace}
}

// Includes reports whether c ends a latch that is EndedBy other.
func (c Cure) Includes(other Cure) bool {
	return slices.Index(Cures(), c) >= slices.Index(Cures(), cmp.Or(other, CureFabricReset))
}

// RuleKind is one of the three ways in which observations become a finding.
type RuleKind string

// The kinds of rule.
const (
	KindHold   RuleKind = "hold"
	KindRepeat RuleKind = "repeat"
	KindLatch  RuleKind = "latch"
)

// Rule says when observations confirm a finding. Make one with Now, AfterGrace, HoldFor, Repeat or Latch.
type Rule struct {
	Kind      RuleKind
	Hold      Span
	SkipGrace bool
	Count     int
	Window    time.Duration
}

// Timer names a duration of the agent's configuration.
type Timer string

// The timers.
const (
	SettleTimer Timer = "settle"
	StuckTimer  Timer = "stuck_threshold"
)

// Span is the length of a hold: that of Timer if one is named, otherwise Fixed.
type Span struct {
	Timer Timer
	Fixed time.Duration
}

// The spans that an operator sets.
var (
	// Settle is how long something that was stopped on purpose may stay down.
	Settle = Span{Timer: SettleTimer}
	// Stuck is how long a fault that may clear by itself must last before it is reported.
	Stuck = Span{Timer: StuckTimer}
)

// Exactly is a span of fixed length.
func Exactly(d time.Duration) Span { return Span{Fixed: d} }

// Now confirms at the first poll, even in boot grace. It is for what waiting cannot cure.
func Now() Rule { return Rule{Kind: KindHold, SkipGrace: true} }

// AfterGrace confirms at the first poll after boot grace.
func AfterGrace() Rule { return Rule{Kind: KindHold} }

// HoldFor confirms what is seen without a break for span, after boot grace.
func HoldFor(span Span) Rule { return Rule{Kind: KindHold, Hold: span} }

// Repeat confirms while count events, told apart by Observation.At, lie within window. Events from before the end of
// boot grace or of a repair count only if SkipGrace is set.
func Repeat(count int, window time.Duration) Rule {
	return Rule{Kind: KindRepeat, Count: count, Window: window}
}

// Latch confirms on one event, and stands until the cure in Condition.EndedBy, or `fabricwarden clear`.
// An event may be reported again, with the same Observation.At.
func Latch() Rule { return Rule{Kind: KindLatch, SkipGrace: true} }
