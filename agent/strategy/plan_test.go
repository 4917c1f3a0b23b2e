package strategy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// begin starts an attempt as an operator's, since one that a Machine is made with counts as resumed.
func (n *node) begin(t *testing.T) *recovery.Machine {
	t.Helper()
	c := n.candidate
	c.Manual = true
	m := recovery.New(recovery.State{}, nil)
	m.Judged(c, nil, n.evaluate(t).Steps, recovery.Input{Now: n.now()})
	if m.State().Attempt == nil {
		t.Fatal("no attempt has begun")
	}
	return m
}

// repair runs the strategy's plan in the order that the real recovery.Machine gives it. The node's calls get a line
// for each latch, for the verification and for a reset of the devices. Before is called as each step begins, and
// returns true to have the agent die just after that step has done its work.
func (n *node) repair(t *testing.T, before func(step string) (die bool)) recovery.State {
	t.Helper()
	m := n.begin(t)
	var last recovery.State
	for m.State().Attempt != nil {
		last = m.State()
		action := m.Next(recovery.Input{Now: n.now(), Devices: n.candidate.Devices})
		if action.Look {
			n.calls = append(n.calls, "verify")
		}
		task := action.Run
		if task == nil {
			continue
		}
		if task.Latch != "" {
			n.calls = append(n.calls, "latch "+string(task.Latch)+" on "+task.Args[0])
		}
		die := !task.Resumed && before(task.Text)
		err := strategy.Run(t.Context(), n.env(), *task)
		if die {
			m = recovery.New(m.State(), nil)
			continue
		}
		if err == nil && task.ResetsDevices {
			n.calls = append(n.calls, "devices reset")
		}
		m.Finished(err, n.now())
	}
	return last
}

// The parts of a reset, as calls.
const (
	prepare      = "evidence, reserve, "
	stopClients  = "stop dcgm.service persistenced.service, "
	stopAll      = stopClients + "stop fm.service, nvidia-smi -pm 0, "
	reset        = "nvidia-smi -r, devices reset, "
	startClients = "start persistenced.service, start dcgm.service, "
	startAll     = "start fm.service, " + startClients + "nvidia-smi -pm 1, "
	latch        = "latch FABRIC_STATE_STALE on fm.service, "
	unlock       = "release, stop fabricwarden-reset.service, "
	prove        = "verify, prove, verify"
	giveUp       = "release, verify"
)

func (n *node) wantCalls(t *testing.T, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.Split(want, ", "), n.calls); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}
}

func TestAResetFitsTheNode(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*node)
		want   string
	}{
		"everything runs": {unchanged, stopAll + reset + startAll},
		"a client is listed twice": {
			func(n *node) { n.config.Clients = []string{dcgm, persistenced} }, stopAll + reset + startAll,
		},
		"Fabric Manager crashed": {
			func(n *node) { n.end(fm, unit.Failed) },
			stopClients + "nvidia-smi -pm 0, " + reset + "reset-failed fm.service, " + startAll,
		},
		"the clients are down": {
			func(n *node) {
				n.end(dcgm, unit.Inactive)
				n.end(persistenced, unit.Failed)
			},
			"stop fm.service, nvidia-smi -pm 0, " + reset + "start fm.service, nvidia-smi -pm 1, ",
		},
		"no persistence mode": {
			func(n *node) { n.snapshot.GPUs[0].Persistent, n.snapshot.GPUs[1].Persistent = nil, new(false) },
			stopClients + "stop fm.service, " + reset + "start fm.service, " + startClients,
		},
		"persistence mode on one GPU": {
			func(n *node) { n.snapshot.GPUs[0].Persistent = new(false) },
			stopAll + reset + "start fm.service, " + startClients + "nvidia-smi -i b -pm 1, ",
		},
		"a GPU answers 16, and cannot be set": {
			both(answers(gpu.ResetRequired, ""), failing("nvidia-smi -i b -pm 0")),
			stopClients + "stop fm.service, nvidia-smi -i a -pm 0, nvidia-smi -i b -pm 0, " + reset + startAll,
		},
		"a GPU that answers is ignored": {ignoreB, stopAll + reset + startAll},
		"a dead GPU is ignored": {
			both(answers(gpu.UnknownError, ""), ignoreB),
			stopClients + "stop fm.service, nvidia-smi -i a -pm 0, " + reset +
				"start fm.service, " + startClients + "nvidia-smi -i a -pm 1, ",
		},
		"after_reset": {
			func(n *node) { n.config.AfterReset = []string{"/after"} }, stopAll + reset + startAll + "/after, ",
		},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			c.change(n)
			if failure := n.repair(t, func(string) bool { return false }).Attempt.Failure; failure != "" {
				t.Error(failure)
			}
			n.wantCalls(t, prepare+c.want+unlock+prove)
		})
	}
}

func TestAResetThatFailsPutsBackWhatItChanged(t *testing.T) {
	const restoreClients = startClients + "nvidia-smi -pm 1, "
	const spared = stopClients + restoreClients + giveUp
	const failedReset = stopAll + "nvidia-smi -r, reset-failed fabricwarden-reset.service, " + latch + startAll
	for name, c := range map[string]struct {
		// change happens as the step with this text begins.
		step          string
		change        func(*node)
		want, failure string
	}{
		"a stuck reader": {
			"take the GPU lock", func(n *node) { n.use(shared.ForRead, time.Hour) }, giveUp, "stuck in the driver",
		},
		"a job before the stops": {"save the evidence", job, giveUp, "look for jobs on the GPUs: gpu1 is in use"},
		"a job after the stops": {
			"turn persistence mode off", job, stopAll + latch + startAll + giveUp,
			"nvidia-smi -r: not started: gpu1 is in use",
		},
		"a client's process stays": {
			"make sure that nothing holds a GPU but Fabric Manager", func(n *node) { n.hold(7, dcgm) },
			spared, "but Fabric Manager: gpu1 is in use",
		},
		"a job just before Fabric Manager stops":  {"stop " + fm, job, spared, "not started: gpu1 is in use"},
		"dpkg just before Fabric Manager stops":   {"stop " + fm, installing, spared, "not started: apt, dpkg or rpm"},
		"a veto just before Fabric Manager stops": {"stop " + fm, failing("recheck"), spared, "not started: it broke"},
		"a shutdown before Fabric Manager stops":  {"stop " + fm, shuttingDown, spared, "not started: the node is"},
		"a client will not stop": {
			"save the evidence", func(n *node) { n.hangs = "stop " + dcgm + " " + persistenced },
			stopClients + "nvidia-smi -pm 1, " + giveUp, "it will not stop",
		},
		"Fabric Manager will not stop": {
			"save the evidence", failing("stop " + fm),
			stopClients + "stop fm.service, " + latch + restoreClients + giveUp, "stop fm.service: it broke",
		},
		"persistence mode stays on": {
			"save the evidence", failing("nvidia-smi -pm 0"), stopAll + latch + startAll + giveUp, "mode off: it broke",
		},
		"the reset cannot be launched": {
			"save the evidence", failing("nvidia-smi -r"),
			stopAll + "nvidia-smi -r, " + latch + startAll + giveUp, "nvidia-smi -r: it broke",
		},
		"the reset fails": {
			"save the evidence", func(n *node) { n.resetResult = unit.Failed }, failedReset + giveUp, "status 255",
		},
		"the reset ends late": {
			"save the evidence", func(n *node) { n.resetTakes = time.Hour },
			stopAll + "nvidia-smi -r, stop fabricwarden-reset.service, " + latch + startAll + "release", "timed out",
		},
		"Fabric Manager will not start": {
			"save the evidence", failing("start " + fm), stopAll + reset + startAll + unlock + "verify", "start fm",
		},
		"the proof fails": {
			"save the evidence", failing("prove"), stopAll + reset + startAll + unlock + prove, "copy real bytes",
		},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			state := n.repair(t, func(step string) bool {
				if step == c.step {
					c.change(n)
				}
				return false
			})
			n.wantCalls(t, prepare+c.want)
			if !strings.Contains(state.Attempt.Failure, c.failure) || len(n.reserved) > 0 {
				t.Errorf("got %q and the reservations %v, want %q and none",
					state.Attempt.Failure, n.reserved, c.failure)
			}
		})
	}
}

func TestABareStartIsLatchedOnlyWhereItMayHarm(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*node)
		latches bool
	}{
		"H100":    {unchanged, true},
		"A100":    {func(n *node) { n.snapshot.GPUs = []gpu.GPU{{Address: "a"}, {Address: "b"}} }, false},
		"unknown": {func(n *node) { n.snapshot.GPUs = nil }, true},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			c.change(n)
			n.resetResult = unit.Failed
			n.repair(t, func(string) bool { return false })
			calls := strings.Join(n.calls, ", ")
			if !strings.Contains(calls, "start "+fm) || strings.Contains(calls, latch) != c.latches {
				t.Errorf("got %s", calls)
			}
		})
	}
}

func TestAResetOutlastsAnAgentThatDiesInIt(t *testing.T) {
	for _, dying := range []string{
		"reset all GPUs", "start " + fm, "start " + dcgm, "turn persistence mode on",
		"run after_reset", "release", "copy",
	} {
		onNode(t, dying, func(t *testing.T, n *node) {
			n.config.AfterReset = []string{"/after"}
			died := false
			state := n.repair(t, func(step string) bool {
				died = died || strings.HasPrefix(step, dying)
				return strings.HasPrefix(step, dying)
			})
			calls := strings.Join(n.calls, ", ")
			once := strings.Count(calls, "nvidia-smi -r") == 1 && strings.Count(calls, "start "+fm) == 1
			if !died || !once || state.Attempt.Failure != "" || !strings.HasSuffix(calls, "prove, verify") {
				t.Errorf("died: %t, failure: %q, calls: %s", died, state.Attempt.Failure, calls)
			}
		})
	}
}

func TestStartUnitOnlyStartsItsUnit(t *testing.T) {
	for name, die := range map[string]bool{"by one agent": false, "by two": true} {
		onNode(t, name, func(t *testing.T, n *node) {
			crashedClient(n)
			if failure := n.repair(t, func(string) bool { return die }).Attempt.Failure; failure != "" {
				t.Error(failure)
			}
			n.wantCalls(t, "reset-failed dcgm.service, start dcgm.service, verify")
		})
	}
}

func TestWhatALaterReleaseSavedIsAnError(t *testing.T) {
	for _, task := range []recovery.Task{
		{Strategy: "new"}, {Strategy: check.FabricReset, Step: recovery.Step{Op: "new"}},
	} {
		err := strategy.Run(t.Context(), strategy.Env{}, task)
		if err == nil || !strings.Contains(err.Error(), "this release has no") {
			t.Errorf("%+v: %v", task, err)
		}
	}
}
