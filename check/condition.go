package check

import "time"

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

// The remedies. The agent can carry out the first two; the others are advice.
const (
	StartUnit   Remedy = "start-unit"
	FabricReset Remedy = "fabric-reset"
	Operator    Remedy = "operator"
	Reboot      Remedy = "reboot"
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
	// Stuck is how long a state that can be passing must last.
	Stuck = Span{Timer: StuckTimer}
)

// Exactly is a span of fixed length.
func Exactly(d time.Duration) Span { return Span{Fixed: d} }

// Now confirms at the first look, even in boot grace. It is for what waiting cannot cure.
func Now() Rule { return Rule{Kind: KindHold, SkipGrace: true} }

// AfterGrace confirms at the first look after boot grace.
func AfterGrace() Rule { return Rule{Kind: KindHold} }

// HoldFor confirms what is seen without a break for span, after boot grace.
func HoldFor(span Span) Rule { return Rule{Kind: KindHold, Hold: span} }

// Repeat confirms while count events, told apart by Observation.At, lie within window.
func Repeat(count int, window time.Duration) Rule {
	return Rule{Kind: KindRepeat, Count: count, Window: window}
}

// Latch confirms on one event, and stands until a reboot, a driver load, a GPU reset or `fabricwarden clear`.
// An event may be reported again, with the same Observation.At.
func Latch() Rule { return Rule{Kind: KindLatch, SkipGrace: true} }
