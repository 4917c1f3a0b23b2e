// Package service evaluates a systemd service that should be running, for the plugins that watch one.
package service

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// Down observes code if the unit is not running or starting. The agent may start a unit that crashed or never came
// up. A unit that someone stopped is left to the operator.
func Down(code check.Code, s unit.State) (check.Observation, bool) {
	o := check.Observation{
		Code: code, Entity: check.Entity(s.Name), Evidence: []string{s.Evidence()}, Remedy: check.StartUnit,
	}
	switch s.Phase() {
	case unit.Running, unit.Starting:
		return check.Observation{}, false
	case unit.Crashed:
		o.Message, o.Rule, o.At = s.Name+" "+howItFailed(s), check.AfterGrace(), downSince(s)
	case unit.Restarting:
		o.Message, o.Rule = s.Name+" ended, and systemd is about to restart it", check.HoldFor(check.Settle)
		o.Remedy = check.Operator
	case unit.NeverStarted:
		o.Message = s.Name + " is enabled but has not started in this boot"
		o.Rule, o.At = check.HoldFor(check.Settle), 1
	case unit.Stopped:
		o.Message, o.Rule, o.At = s.Name+" is stopped", check.HoldFor(check.Settle), downSince(s)
		o.Remedy = check.Operator
	}
	return o, true
}

// downSince is zero unless the unit's latest run came up.
func downSince(s unit.State) check.Uptime {
	if s.Down < s.Started {
		return 0
	}
	return s.Down
}

func howItFailed(s unit.State) string {
	switch {
	case s.Killed() && s.ExitStatus != 0:
		return fmt.Sprintf("was killed by signal %d", s.ExitStatus)
	case s.Result == "exit-code" && s.ExitStatus != 0:
		return fmt.Sprintf("exited with status %d", s.ExitStatus)
	}
	return fmt.Sprintf("failed (%s)", s.Result)
}

var stalled = map[string]string{"T": "stopped", "t": "stopped by a debugger", "D": "in uninterruptible sleep"}

// Stalled observes code if the process of a unit does not run, which systemd still counts as active.
func Stalled(code check.Code, name string, s unit.State, p proc.Process) []check.Observation {
	how := stalled[p.State]
	if s.Frozen {
		how = "frozen"
	}
	if how == "" {
		return nil
	}
	return []check.Observation{{
		Code: code, Message: fmt.Sprintf("%s (pid %d) is %s", name, p.PID, how),
		Evidence: []string{fmt.Sprintf("pid %d is in state %s", p.PID, p.State), s.Evidence()},
	}}
}

// keptRuns is how many runs of a unit are remembered, and so the highest count that a repeat rule can reach.
const keptRuns = 32

// resendFor is how long a restart is reported, in case a report is dropped. The agent remembers it after that.
const resendFor = 10 * time.Minute

// Runs notices restarts by the unit's InvocationID, since NRestarts misses those of a script or a person.
// It hears of runs from signals as well as polls, and so misses none that is over between two polls.
type Runs struct {
	mu    sync.Mutex
	units map[string][]run
}

type run struct {
	id      string
	at      check.Uptime
	restart bool
}

// Watch wakes at each change of the units, until ctx ends.
func (r *Runs) Watch(ctx context.Context, node host.Node, names []string, wake func()) {
	node.Units.Watch(ctx, names, func(name, id string) {
		r.note(name, id, node.Clock.Now())
		wake()
	})
}

func (r *Runs) note(name, id string, at check.Uptime) []run {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.units[name]
	if id != "" && !slices.ContainsFunc(runs, func(known run) bool { return known.id == id }) {
		runs = append(slices.Clone(runs[max(0, len(runs)-keptRuns):]), run{id, at, len(runs) > 0})
		if r.units == nil {
			r.units = map[string][]run{}
		}
		r.units[name] = runs
	}
	return runs
}

// Restarts observes code for each restart. Saved is the run that the previous call returned, perhaps in an
// earlier process.
func (r *Runs) Restarts(code check.Code, s unit.State, saved string, now check.Uptime) ([]check.Observation, string) {
	r.mu.Lock()
	first := len(r.units[s.Name]) == 0
	r.mu.Unlock()
	if first {
		r.note(s.Name, saved, 0)
	}
	var restarts []check.Observation
	for _, run := range r.note(s.Name, s.Run, min(max(s.Started, 1), now)) {
		saved = run.id
		if run.restart && now.Sub(run.at) < resendFor {
			restarts = append(restarts, check.Observation{
				Code: code, Entity: check.Entity(s.Name), At: run.at,
				Message: s.Name + " keeps being restarted", Evidence: []string{s.Evidence()},
			})
		}
	}
	return restarts, saved
}
