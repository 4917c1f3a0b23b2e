package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Request is an operator's `repair`.
type Request struct {
	// Strategy is empty for "whatever cures the findings".
	Strategy check.Remedy `json:"strategy,omitempty"`
	DryRun   bool         `json:"dry_run,omitempty"`
	// GPU is the target of a strategy for one GPU: its number, name, PCI address or UUID.
	GPU string `json:"gpu,omitempty"`
}

// Outcome ends a Request.
type Outcome struct {
	Strategy check.Remedy  `json:"strategy,omitempty"`
	Target   check.Entity  `json:"target,omitempty"`
	Guards   []GuardResult `json:"guards,omitempty"`
	Steps    []string      `json:"steps,omitempty"`
	// Result is empty if there was nothing to repair, and after a dry run that no guard refused. It is Started for
	// a reboot, whose result only the next boot knows.
	Result  status.Outcome `json:"outcome,omitempty"`
	Message string         `json:"message"`
	// Ladder is the dry run of every strategy, for a dry run that names none.
	Ladder []Rung `json:"ladder,omitempty"`
}

// Rung is the dry run of one strategy.
type Rung struct {
	Outcome
	// Allowed says that [recovery] allow names it.
	Allowed bool `json:"allowed"`
}

// Ask queues an operator's request. Changes returns its Outcome.
func (m *Machine) Ask(r Request) error {
	switch i := m.height(r.Strategy); {
	case m.state.Attempt != nil || m.request != nil:
		return ErrInProgress
	case r.Strategy != "" && i < 0:
		return errors.New("no strategy is named " + string(r.Strategy))
	case r.GPU != "" && (i < 0 || Describe(m.stack[i]).Scope != ScopeGPU):
		return errors.New("a GPU can be named only along with a strategy for one GPU")
	}
	m.request, m.pollFrom, m.retried, m.unsuited = &r, 0, false, nil
	return nil
}

func (m *Machine) answer(o Outcome) {
	m.request, m.outcomes = nil, append(m.outcomes, o)
}

func (m *Machine) considerRequest(in Input) Action {
	if in.Paused {
		m.answer(Outcome{Result: status.Refused, Message: "the agent is paused; run `fabricwarden resume` first"})
		return Action{}
	}
	if m.retried {
		return m.retryForRequest(in)
	}
	if action, fresh := m.freshPoll(in, nil); !fresh {
		return action
	}
	if c, ok := m.requested(in); ok {
		c.Manual, c.DryRun = true, m.request.DryRun
		return m.requestGuards(c, in)
	}
	m.pollFrom = 0
	if m.request.Strategy == "" && len(m.owed()) > 0 {
		return m.retryForRequest(in)
	}
	m.answer(m.nothingToRun(in))
	return m.consider(in)
}

// requested is the lowest rung that the request may use. A strategy that it names runs even with no finding.
func (m *Machine) requested(in Input) (Candidate, bool) {
	r := m.request
	findings, usable := in.Findings, m.offered
	if r.Strategy != "" {
		usable = func(d Descriptor) bool { return d.Name == r.Strategy }
		findings = append(slices.Clip(findings), status.Finding{Key: status.Key{Entity: r.target(in.Devices)}})
	}
	for _, f := range findings {
		f.Remedy = cmp.Or(f.OnRequest, f.Remedy)
		for _, c := range m.claims(f, in, usable) {
			if !slices.Contains(m.unsuited, c.Strategy) && (r.GPU == "" || c.Target == r.target(in.Devices)) {
				c.CanEscalate = c.CanEscalate && r.Strategy == ""
				return c, true
			}
		}
	}
	return Candidate{}, false
}

// target is the GPU that the request names, or "". A dry run that names none takes the first as an example.
func (r Request) target(devices []check.Device) check.Entity {
	for _, d := range devices {
		if d.Named(r.GPU) || (r.GPU == "" && r.DryRun) {
			return d.Entity
		}
	}
	return ""
}

func (m *Machine) nothingToRun(in Input) Outcome {
	r := m.request
	refused := func(why string) Outcome { return Outcome{Result: status.Refused, Message: why} }
	switch {
	case r.GPU != "":
		return refused(fmt.Sprintf("this node has no GPU %q", text.Line(r.GPU)))
	case r.Strategy != "" && Describe(m.stack[m.height(r.Strategy)]).Scope == ScopeGPU:
		return refused(fmt.Sprintf("no finding calls for %s; name a GPU with --gpu", r.Strategy))
	case len(in.Findings) > 0 && r.Strategy != "":
		return refused(fmt.Sprintf("%s cures none of the findings", r.Strategy))
	case len(in.Findings) > 0:
		f := in.Findings[0]
		if others := m.claims(f, in, cures); others != nil {
			return refused(fmt.Sprintf("%s needs %[2]s, which [recovery] allow does not name; "+
				"`fabricwarden repair --strategy %[2]s` runs it once", f.Code, others[0].Strategy))
		}
		return refused(fmt.Sprintf("no strategy cures %s. %s", f.Code, m.adviceByHand(f, in)))
	case m.state.Phase == status.Failed && r.Strategy == "":
		return Outcome{Message: "nothing to repair, but an earlier repair failed; " +
			"run `fabricwarden clear` to return the node, or `fabricwarden repair --strategy fabric-reset`"}
	}
	return Outcome{Message: fmt.Sprintf("nothing to repair: the node is %s, with no finding", in.Verdict)}
}

// judgedRequest answers the request, begins its attempt, or has it try the next rung.
func (m *Machine) judgedRequest(c Candidate, results []GuardResult, plan []Step, now check.Uptime) {
	outcome := Outcome{Strategy: c.Strategy, Target: c.Target, Guards: results, Message: "every guard passes"}
	for _, step := range plan {
		if step.Unless == "" { // the others are for when something goes wrong
			outcome.Steps = append(outcome.Steps, step.Text)
		}
	}
	switch refusal, refused := decisiveRefusal(results); {
	case refusal.Cannot && c.CanEscalate:
		m.unsuited = append(m.unsuited, c.Strategy)
	case refused:
		outcome.Result, outcome.Message = status.Refused, refusal.Refusal
		if refusal.Cannot && c.Trigger.Code != "" && !c.lastResort() {
			outcome.Message += "; `fabricwarden repair --dry-run` shows what else can run, " +
				"and if nothing can, drain the node and reboot it"
		}
		m.answer(outcome)
	case c.DryRun:
		m.answer(outcome)
	default:
		m.begin(c, plan, now)
	}
}
