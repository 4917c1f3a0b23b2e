package recovery

import (
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Incident is the trouble that repairs are dealing with. It opens with the first attempt, and closes once the
// state is healthy again, which it cannot be while anything is owed.
type Incident struct {
	// Findings are those that its attempts set out to cure.
	Findings []status.Key `json:"findings,omitempty"`
	// Rung is the strategy of its latest attempt.
	Rung check.Remedy `json:"rung"`
	// Debts are in the order of their plans.
	Debts []Debt `json:"debts,omitempty"`
	// Reported are the agent's own findings, as the outputs were last told.
	Reported []status.Finding `json:"reported,omitempty"`
	// Tried counts the attempts that have ended and were not called off, in the order of the first of each.
	Tried []Tried `json:"tried,omitempty"`
	// HandOver is empty until the site's command has run, or may have. HandOverError is why it did not work.
	HandOver      Progress `json:"hand_over,omitempty"`
	HandOverError string   `json:"hand_over_error,omitempty"`
}

// Tried is how often an incident has tried a strategy on a target.
type Tried struct {
	budget
	Attempts int `json:"attempts"`
	Failures int `json:"failures,omitempty"`
}

// Debt is a step that an attempt owed when it ended. It is retried until it works.
type Debt struct {
	// Repair is the attempt's, and Since when that began in this boot.
	Repair Candidate    `json:"repair"`
	Since  check.Uptime `json:"since,omitempty"`
	Step   Step         `json:"step"`
	// Tries counts the tries that have failed in a row, and Error is why the latest did.
	Tries   int          `json:"tries,omitempty"`
	Error   string       `json:"error,omitempty"`
	RetryAt check.Uptime `json:"retry_at,omitempty"`
	// Failures leaves out the tries that were only postponed.
	Failures int `json:"failures,omitempty"`
	// Hung marks the wait for a reset that has timed out in this boot. No other debt is tried before it is paid.
	Hung bool `json:"hung,omitempty"`
	// Waived says that an operator cleared it. It gets one more try, and is not reported.
	Waived bool `json:"waived,omitempty"`
}

func (d Debt) is(s Step) bool { return d.Step.Op == s.Op && slices.Equal(d.Step.Args, s.Args) }

func (d Debt) coveredBy(s Step) bool { return d.is(s) || (d.Step.Proof && s.provesAll()) }

func (i *Incident) clone() *Incident {
	if i == nil {
		return nil
	}
	c := *i
	c.Findings, c.Debts = slices.Clone(i.Findings), slices.Clone(i.Debts)
	c.Reported, c.Tried = slices.Clone(i.Reported), slices.Clone(i.Tried)
	return &c
}

// WithoutAttempt returns the state as it would be if the attempt in progress ended now, with what it owes as debts.
func (s State) WithoutAttempt() State {
	s.Incident = s.Incident.clone()
	if a := s.Attempt.clone(); a != nil {
		a.fail("it has not finished")
		s.open(a.Case)
		s.Incident.takeOver(a)
	}
	s.Attempt = nil
	if s.Phase == status.Recovering {
		s.Phase = status.Degraded
	}
	return s
}

// Owes reports whether a repair is under way or has left a debt.
func (s State) Owes() bool { return s.Attempt != nil || len(s.debts()) > 0 }

// ResetHangs reports whether a reset has outlasted its attempt, and is not known to have ended.
func (s State) ResetHangs() bool {
	return slices.ContainsFunc(s.debts(), func(d Debt) bool { return d.Hung })
}

func (s State) handOver() Progress {
	if s.Incident == nil {
		return ""
	}
	return s.Incident.HandOver
}

func (s State) debts() []Debt {
	if s.Incident == nil {
		return nil
	}
	return s.Incident.Debts
}

// open notes an attempt in the incident, which it opens if need be.
func (s *State) open(c Candidate) {
	if s.Incident == nil {
		s.Incident = &Incident{}
	}
	s.Incident.Rung = c.Strategy
	if c.Trigger.Code != "" && !slices.Contains(s.Incident.Findings, c.Trigger) {
		s.Incident.Findings = append(s.Incident.Findings, c.Trigger)
	}
}

// takeOver adds what an attempt that has ended still owes.
func (i *Incident) takeOver(a *Attempt) {
	for n, step := range a.owed() {
		debt := Debt{Repair: a.saved(), Since: a.Started, Step: step, Error: step.Error, Hung: a.Hung && n == 0}
		if step.Progress == Broke {
			debt.Failures = 1
		}
		if step.Error != "" {
			debt.Tries = 1
		}
		if a.Hung {
			debt.Error = "the reset has not ended"
		}
		debt.Step.Error = ""
		i.Debts = append(slices.DeleteFunc(i.Debts, func(d Debt) bool { return d.coveredBy(step) }), debt)
	}
	// The proof comes after whatever any attempt owes.
	proofLast := func(d Debt) int {
		if d.Step.Proof {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(i.Debts, func(a, b Debt) int { return proofLast(a) - proofLast(b) })
}

// noteResult counts an attempt that has ended.
func (i *Incident) noteResult(a *Attempt) {
	if a.calledOff() {
		return
	}
	if i.tried(a.budget()) < 0 {
		i.Tried = append(i.Tried, Tried{budget: a.budget()})
	}
	t := &i.Tried[i.tried(a.budget())]
	t.Attempts++
	if a.Failure != "" {
		t.Failures++
	}
	if a.HandsOver {
		i.HandOver, i.HandOverError = Done, ""
		if slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Progress != Done }) {
			i.HandOver, i.HandOverError = Broke, a.Failure
		}
	}
}

// tried is the index of a budget in Tried, or -1.
func (i *Incident) tried(b budget) int {
	return slices.IndexFunc(i.Tried, func(t Tried) bool { return t.budget == b })
}

func (i *Incident) handOverResult() string {
	if i.HandOver == Done {
		return "it was handed over to the site's command"
	}
	return "it could not be handed over: " + i.HandOverError
}

// settle strikes off the debts that a step which is done has paid.
func (i *Incident) settle(done Step, by Candidate) {
	if done.Proof && slices.ContainsFunc(i.Debts, blocksProof) {
		return // it proved a node that is still being put together
	}
	i.Debts = slices.DeleteFunc(i.Debts, func(d Debt) bool { return d.coveredBy(done) })
	if done.ResetsDevices && !by.oneGPU() {
		for n := range i.Debts {
			i.Debts[n].Step.Latch = "" // what it warned of needed a reset to be missing
		}
	}
}

func blocksProof(d Debt) bool { return !d.Step.Optional && !d.Step.Proof }

// rebooted makes every debt due. The reboot has reset the GPUs, and the moments of the last boot mean nothing.
func (i *Incident) rebooted() {
	for n := range i.Debts {
		d := &i.Debts[n]
		d.Since, d.RetryAt, d.Tries, d.Step.Latch, d.Step.Progress = 0, 0, 0, "", ""
		d.Failures, d.Hung = 0, false
	}
}

// clear is an operator's word: of one of the agent's own codes, or of all if code is empty.
func (i *Incident) clear(code check.Code) {
	if code == "" {
		i.Tried, i.HandOver, i.HandOverError = nil, "", "" // a fault that is still there is a new incident
	}
	restores := func(d Debt) bool { return d.Step.Restores != "" }
	if code == ServiceNotRestored.Code {
		i.Debts = slices.DeleteFunc(i.Debts, restores)
	}
	// Nobody can vouch for a node whose Fabric Manager the agent has yet to start.
	startOwed := slices.ContainsFunc(i.Debts, func(d Debt) bool { return restores(d) && !d.Step.Optional })
	if (code == "" || code == RepairUnproved.Code) && !startOwed {
		i.Debts = slices.DeleteFunc(i.Debts, func(d Debt) bool { return !d.Step.Optional })
	}
	for n := range i.Debts {
		d := &i.Debts[n]
		d.RetryAt, d.Failures, d.Waived = 0, 0, d.Waived || (code == "" && d.Step.Optional)
	}
}

// owed lists the debts, along with those of an attempt that has timed out, which may never end.
func (m *Machine) owed() []Debt {
	s := m.state
	if m.stuck() {
		s = s.WithoutAttempt()
	}
	return slices.DeleteFunc(slices.Clone(s.debts()), func(d Debt) bool { return d.Waived })
}

func listSteps(debts []Debt) string {
	texts := make([]string, len(debts))
	for i, d := range debts {
		texts[i] = d.Step.Text
	}
	return strings.Join(texts, "; ")
}

// Handover lists the steps that put back what is down now, for an agent that is about to stop.
func (m *Machine) Handover() []Task {
	var tasks []Task
	for _, d := range m.state.WithoutAttempt().debts() {
		a := m.state.Attempt
		if a != nil && !a.lastResort() && d.Step.Restores != "" && d.Since == a.Started && d.Step.Progress != Broke {
			tasks = append(tasks, d.task(nil))
		}
	}
	return tasks
}
