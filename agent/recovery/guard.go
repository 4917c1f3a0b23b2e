package recovery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// The guards that need nothing but the findings. Strategies add their own.
const (
	GuardGrace  status.Guard = "grace"
	GuardPaused status.Guard = "paused"
	GuardSight  status.Guard = "sight"
	GuardReboot status.Guard = "reboot"
	GuardVeto   status.Guard = "veto"
	GuardBudget status.Guard = "budget"
)

// GuardPermit is the site's own say, which the strategies ask for.
const GuardPermit status.Guard = "permit"

// GuardResult is what one guard says.
type GuardResult struct {
	Guard status.Guard `json:"guard"`
	// Refusal is a reason that a person can act on, and empty if the guard passes.
	Refusal string `json:"refusal,omitempty"`
	// Detail says what a guard that passes has found.
	Detail string `json:"detail,omitempty"`
	// Unset says that there was nothing to ask, so that the guard neither passes nor refuses.
	Unset bool `json:"unset,omitempty"`
	// Cannot says that the repair cannot work here, so that a fatal finding moves on. Any other refusal means wait.
	Cannot bool `json:"cannot,omitempty"`
	// Busy marks a refusal that ends when jobs do, and InFlux one during which nothing is judged to be impossible.
	Busy   bool `json:"-"`
	InFlux bool `json:"-"`
}

func result(guard status.Guard, refusal, detail string) GuardResult {
	if refusal != "" {
		return GuardResult{Guard: guard, Refusal: refusal, InFlux: guard != GuardReboot && guard != GuardBudget}
	}
	return GuardResult{Guard: guard, Detail: detail}
}

func when(fact bool, refusal string) string {
	if fact {
		return refusal
	}
	return ""
}

func (m *Machine) guards(c Candidate, in Input) []GuardResult {
	results := []GuardResult{result(GuardPaused, when(in.Paused, "the agent is paused"), "the agent is not paused")}
	if !c.lastResort() {
		results = append(results, result(GuardReboot, c.needsReboot(in), "no fault is known that only a reboot cures"))
	}
	results = append(results, sight(c, in), veto(c, in),
		result(GuardGrace, when(in.InGrace, "the node is still in boot grace"), "boot grace is over"))
	if c.HandsOver {
		const again = "this incident has been handed over; `fabricwarden clear` closes it"
		refusal := when(m.state.handOver() == Done, again)
		results = append(results, result(GuardBudget, refusal, "this incident has not been handed over"))
	}
	return results
}

// sight lets a last resort go ahead on the word of the check that found the fault, whatever else that cannot read.
func sight(c Candidate, in Input) GuardResult {
	if !c.lastResort() {
		return result(GuardSight, unavailable(in, c.affects(in)), "every check that bears on it can see")
	}
	at, isCheck := in.ReportedAt[c.Trigger.Check]
	silent := when(isCheck && at < c.LookedAt, fmt.Sprintf("the %s check has not answered again", c.Trigger.Check))
	return result(GuardSight, silent, "it does not need the checks to see the GPUs")
}

// veto also holds back a reset of one GPU and a reboot for a check that does not want the GPUs reset just now.
func veto(c Candidate, in Input) GuardResult {
	found := GuardResult{Guard: GuardVeto, Detail: "no check objects"}
	for _, v := range in.Vetoes {
		notNow := v.Remedy == check.FabricReset && !v.Unsupported && (c.oneGPU() || c.Reboots)
		// One that means wait outweighs one that would let the finding move on.
		if (v.Remedy == c.Strategy || notNow) && (found.Refusal == "" || (found.Cannot && !v.Unsupported)) {
			found = GuardResult{Guard: GuardVeto, Refusal: v.Reason, Cannot: v.Unsupported, InFlux: !v.Unsupported}
		}
	}
	return found
}

func (c Candidate) needsReboot(in Input) string {
	return when(c.Grave() && !c.lastResort(), needsReboot(in))
}

// needsReboot names a fatal condition that only a reboot cures, or returns "".
func needsReboot(in Input) string {
	for _, f := range slices.Concat(in.Seen, in.Silenced) { // a silence does not make a reset safe
		// The remedy of one that keeps coming back is a person, but a reset cures it no better than before.
		if f.Severity == check.Fatal && (f.Remedy == check.Reboot || f.NeedsReboot) {
			return fmt.Sprintf("%s on %s needs a reboot", f.Code, f.Entity)
		}
	}
	return ""
}

// unavailable names a check that matters and cannot see, or returns "".
func unavailable(in Input, matters func(name string) bool) string {
	for _, c := range in.Checks {
		if c.Unavailable() && matters(c.Name) {
			return fmt.Sprintf("the %s check cannot see: %s", c.Name, c.Reason)
		}
	}
	return ""
}

// Recheck is for the moment before a step that cannot be undone, and says whether what the checks have reported
// since a moment still allows it. Settled is false while it is worth waiting for more of them.
//
// The attempt holds the GPU lock, so a check that reads the GPUs cannot finish a poll. Only those that have a say on
// resets must; the vetoes of any other count as they come.
func Recheck(c Candidate, in Input, since check.Uptime) (refusal string, settled bool) {
	settled = true
	for _, shown := range in.Checks {
		settled = settled && in.PolledAt[shown.Name] >= since
		if slices.Contains(in.Vetoing, shown.Name) && in.FreshAsOf[shown.Name] < since {
			refusal, settled = fmt.Sprintf("the %s check has not answered again", shown.Name), false
		}
	}
	if objection := cmp.Or(c.needsReboot(in), veto(c, in).Refusal); objection != "" {
		return objection, true
	}
	if c.Reboots {
		if asOf, isCheck := in.FreshAsOf[c.Trigger.Check]; isCheck && !c.Manual {
			if indexOf(in.Seen, c.Trigger) < 0 {
				return fmt.Sprintf("%s on %s has ended", c.Trigger.Code, c.Trigger.Entity), true
			}
			settled = settled && asOf >= since
		}
		// A pause that waited for this repair to end would wait for the node to go down.
		return when(in.Paused, "an operator has asked for a pause"), settled
	}
	hasASay := func(name string) bool { return slices.Contains(in.Vetoing, name) }
	return cmp.Or(refusal, unavailable(in, hasASay)), settled
}
