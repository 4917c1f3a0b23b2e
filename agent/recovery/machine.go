// Package recovery decides when to repair and what to do next. It is pure: the agent gives it an Input,
// carries out the Action that it returns, and tells it the result.
package recovery

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Settings are the parts of the configuration that govern repairs.
type Settings struct {
	Allow                          []check.Remedy
	MaxAttempts                    int
	Window, Backoff, VerifyTimeout time.Duration
	// Rejudge is how long a refusal stands if nothing is seen to change.
	Rejudge time.Duration
	// MaxReboots stands in for MaxAttempts in a strategy that reboots.
	MaxReboots int
}

// Strategy is the pure half of a strategy.
type Strategy interface {
	Name() check.Remedy
	// Claim says whether the strategy can cure the finding, and on what it would act.
	// When an operator names the strategy on a healthy node the finding is zero, but for any GPU that they name.
	Claim(f status.Finding, units []check.ResetUnit) (target check.Entity, ok bool)
}

// Input is what the machine needs to know of the node.
type Input struct {
	health.View
	Now             check.Uptime
	InGrace, Paused bool
	Vetoes          []check.Veto
	Units           []check.ResetUnit
	Devices         []check.Device
	// Wall dates the agent's own findings.
	Wall time.Time
	// Unrelated are the checks that have no bearing on the GPUs or Fabric Manager, and Vetoing those that have ever
	// vetoed a reset or named its units.
	Unrelated, Vetoing []string
	// PolledAt is, for each check, when the latest poll that it has answered in any way began.
	PolledAt map[string]check.Uptime
	// ReportedAt is the same for the latest poll that it answered with a report.
	ReportedAt map[string]check.Uptime
}

// State is what must outlast the agent and the boot.
type State struct {
	Phase    status.Phase    `json:"phase"`
	Why      string          `json:"why,omitempty"`
	Attempt  *Attempt        `json:"attempt,omitempty"`
	Spent    []AttemptRecord `json:"spent,omitempty"`
	Incident *Incident       `json:"incident,omitempty"`
	// EarlierBoots is the uptime of all earlier boots, so that budgets age only while the node runs.
	EarlierBoots time.Duration `json:"earlier_boots"`
}

// Action is what the agent must do next. At most one field is set.
type Action struct {
	// Look asks for a fresh poll of every check.
	Look bool
	// Judge asks for the strategy's own guards and its plan; the agent answers with Judged.
	Judge *Candidate
	// Run asks for one step, once the state is saved; the agent answers with Finished.
	Run *Task
}

// Machine is the recovery of one node.
type Machine struct {
	settings Settings
	stack    []Strategy
	state    State
	changes  []status.Transition
	outcomes []Outcome

	// busy is set while the agent owes an answer to an Action.
	busy bool
	// pollFrom is when the fresh poll that the machine waits for was asked for, or zero.
	pollFrom check.Uptime
	verifyBy check.Uptime
	wakeAt   check.Uptime
	request  *Request
	refusals map[budget]refusal

	// resumed says that an earlier agent began the attempt.
	resumed bool
	// verified says that the attempt which has just ended was verified, so that no further poll is needed.
	verified bool
	// calledOff counts the attempts in a row that were, and notBefore is the end of the backoff after the last.
	calledOff    int
	whyCalledOff string
	notBefore    check.Uptime
	// paying is the debt whose step runs, and proofPollFrom is pollFrom for a proof that is owed.
	paying        *Debt
	proofPollFrom check.Uptime
	// uncured says that the finding which the debt's repair was for was still there when its step began.
	uncured bool
	// blindSince is from when a proof has been due, and held back only by a check that cannot see.
	blindSince check.Uptime
	// started is the unit of the latest debt, until the poll that was asked for at startedPollFrom has seen what
	// became of it. Otherwise a start that fails would clear the unit's finding, and raise it again.
	started         check.Entity
	startedPollFrom check.Uptime
	// retried says that the debts have been made due for the request.
	retried bool
	// unsuited are the strategies that cannot work for the request.
	unsuited []check.Remedy
}

// New resumes from saved state. The stack is in order of preference.
func New(saved State, stack []Strategy) *Machine {
	if saved.Phase == "" {
		saved.Phase = status.PhaseHealthy
	}
	saved.Attempt, saved.Incident = saved.Attempt.clone(), saved.Incident.clone()
	saved.Spent = slices.Clone(saved.Spent)
	if a := saved.Attempt; a != nil {
		saved.open(a.Case) // a release before incidents may have saved it
	}
	return &Machine{state: saved, stack: stack, refusals: map[budget]refusal{}, resumed: saved.Attempt != nil}
}

// Configure sets the settings.
func (m *Machine) Configure(settings Settings) {
	// The attempt in progress is not the last resort any more if a rung above it has just been allowed.
	if a := m.state.Attempt; a != nil && m.settings.MaxAttempts > 0 {
		a.CanEscalate = a.CanEscalate || slices.ContainsFunc(settings.Allow, func(name check.Remedy) bool {
			return m.height(name) > m.height(a.Strategy) && !slices.Contains(m.settings.Allow, name)
		})
	}
	m.settings = settings
	m.Reevaluate()
}

// State returns a copy of what is to be saved.
func (m *Machine) State() State {
	saved := m.state
	saved.Attempt, saved.Spent = saved.Attempt.clone(), slices.Clone(saved.Spent)
	saved.Incident = saved.Incident.clone()
	return saved
}

// Repairing reports whether an attempt is disturbing the node, so that health's timers must pause.
// Disturbed says which.
func (m *Machine) Repairing() bool {
	return m.state.Attempt != nil && m.state.Phase == status.Recovering
}

// Acting reports whether the machine may be changing the node, so that a pause must wait.
func (m *Machine) Acting() bool {
	if a := m.state.Attempt; a != nil && m.busy {
		return m.Repairing() || a.current().Effect != Passive
	}
	return m.state.Phase == status.Recovering || m.paying != nil
}

// ResetBegan is when a reset of all GPUs began whose result is not known yet, or zero.
func (m *Machine) ResetBegan() check.Uptime {
	if a := m.state.Attempt; a != nil && !a.oneGPU() {
		if i := slices.IndexFunc(a.Steps, func(s Step) bool { return s.ResetsDevices && s.Progress == Begun }); i >= 0 {
			return cmp.Or(a.Steps[i].Started, a.Started)
		}
	}
	return 0
}

// Rebooted carries the budgets and the debts over from a boot that lasted at least uptime. An attempt that the
// reboot cut short counts as failed, and one that asked for it goes on.
func (m *Machine) Rebooted(uptime check.Uptime) {
	if a := m.state.Attempt; a != nil && !a.rebooted(uptime) {
		a.fail("the node rebooted")
		m.conclude(uptime)
	}
	if m.state.Incident != nil {
		m.state.Incident.rebooted()
	}
	m.state.EarlierBoots += time.Duration(uptime)
	m.notBefore, m.verified = 0, false
}

// ErrInProgress refuses a command that cannot overlap a repair.
var ErrInProgress = errors.New("a repair is in progress")

// Clear forgets the budgets, leaves the failed state, and closes the incident.
func (m *Machine) Clear() error { return m.ClearCode("") }

// ClearCode is Clear for an operator who vouches for one code only. Of the debts it forgives only that code's.
func (m *Machine) ClearCode(code check.Code) error {
	if m.state.Attempt != nil {
		return ErrInProgress
	}
	if m.state.ResetHangs() {
		return errors.New("a reset has not ended, and the node cannot be used until it does; reboot the node")
	}
	m.state.Spent, m.calledOff, m.notBefore = nil, 0, 0
	if m.state.Incident != nil {
		m.state.Incident.clear(code)
	}
	m.Reevaluate()
	if m.state.Phase == status.Failed {
		m.pollFrom = 0
		m.move(status.Recovering, "an operator cleared it")
	}
	return nil
}

// Next advances the machine. The agent calls it after every event, and at Deadline.
func (m *Machine) Next(in Input) Action {
	m.wakeAt = 0
	m.reportFindings(in)
	defer m.reportFindings(in)
	switch {
	case m.busy:
		return Action{}
	case m.state.Attempt != nil:
		return m.advanceAttempt(in)
	}
	if action, waiting := m.followFindings(in); waiting {
		return action
	}
	if m.state.Phase == status.PhaseHealthy && !m.state.Owes() {
		m.state.Incident = nil
	}
	if action, due := m.payDebts(in); due {
		return action
	}
	return m.consider(in)
}

// followFindings makes the changes of state that no attempt does, and reports whether it is waiting for a poll.
func (m *Machine) followFindings(in Input) (Action, bool) {
	well := !m.needsRepair(in) && in.Verdict.Usable()
	switch {
	case m.state.Phase == status.Recovering:
		fresh := m.verified
		if !fresh {
			var action Action
			if action, fresh = m.freshPoll(in, nil); !fresh && !in.Paused {
				return action, true
			}
		}
		m.pollFrom, m.verified = 0, false
		switch {
		case !fresh:
			m.move(status.Degraded, "nothing can be confirmed during a pause")
		case well:
			m.move(status.PhaseHealthy, "a fresh poll confirms it")
		case in.Verdict.Usable() && len(m.owed()) > 0:
			m.move(status.Degraded, "this is still owed: "+listSteps(m.owed()))
		default:
			m.move(status.Degraded, "the node is still "+string(in.Verdict))
		}
	case m.state.Phase == status.PhaseHealthy && m.needsRepair(in):
		m.move(status.Degraded, "a finding is confirmed")
	case m.state.Phase == status.Degraded && well && !in.Paused && m.state.Incident != nil:
		m.move(status.PhaseHealthy, "no finding is left, and nothing is owed")
	case m.state.Phase == status.Degraded && well && !in.Paused:
		why := "it cleared by itself"
		if len(in.Silenced) > 0 {
			why = "only silenced findings are left"
		}
		m.move(status.PhaseHealthy, why)
	}
	return Action{}, false
}

// Deadline is when Next must be called even if nothing happens.
func (m *Machine) Deadline() (check.Uptime, bool) { return m.wakeAt, m.wakeAt > 0 }

func (m *Machine) wakeBy(at check.Uptime) {
	if m.wakeAt == 0 || at < m.wakeAt {
		m.wakeAt = at
	}
}

// Changes returns the transitions, and the outcomes of requests, since the last call.
func (m *Machine) Changes() ([]status.Transition, []Outcome) {
	changes, outcomes := m.changes, m.outcomes
	m.changes, m.outcomes = nil, nil
	return changes, outcomes
}

// needsRepair reports whether anything is owed, or any finding is fatal or one that `repair` would cure.
func (m *Machine) needsRepair(in Input) bool {
	return len(m.owed()) > 0 || slices.ContainsFunc(in.Findings, func(f status.Finding) bool {
		return f.Severity == check.Fatal || m.claims(f, in, m.offered) != nil
	})
}

// freshPoll asks for a poll unless it already has, and reports whether the checks that matter have answered it.
// A nil matters means all of them.
func (m *Machine) freshPoll(in Input, matters func(name string) bool) (Action, bool) {
	return awaitPoll(&m.pollFrom, in, matters)
}

// awaitPoll is freshPoll for the poll that was asked for at from, which it sets if that is zero.
func awaitPoll(from *check.Uptime, in Input, matters func(name string) bool) (Action, bool) {
	if *from == 0 {
		*from = in.Now
		return Action{Look: true}, false
	}
	for name, asOf := range in.FreshAsOf {
		if asOf < *from && (matters == nil || matters(name)) {
			return Action{}, false
		}
	}
	return Action{}, true
}
