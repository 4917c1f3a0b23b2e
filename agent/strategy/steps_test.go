package strategy_test

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// stepCase is a change to the node, and what one step must then do.
type stepCase struct {
	change func(*node)
	calls  string
	takes  time.Duration
	// fails is part of the error, and empty if the step must succeed.
	fails string
}

// testStep names the step by its Op, which is part of the state format.
func testStep(t *testing.T, task recovery.Task, cases map[string]stepCase) {
	t.Helper()
	for name, c := range cases {
		onNode(t, name, func(t *testing.T, n *node) {
			n.holders = nil
			c.change(n)
			task.Strategy, task.Devices = cmp.Or(task.Strategy, check.FabricReset), n.candidate.Devices
			began := time.Now()
			err := strategy.Run(t.Context(), n.env(), task)
			if (err == nil) != (c.fails == "") || (err != nil && !strings.Contains(err.Error(), c.fails)) {
				t.Errorf("got %v, want %q", err, c.fails)
			}
			if calls, took := strings.Join(n.calls, ", "), time.Since(began); calls != c.calls || took != c.takes {
				t.Errorf("got %q in %s, want %q in %s", calls, took, c.calls, c.takes)
			}
		})
	}
}

func op(name recovery.Op, args ...string) recovery.Task {
	return recovery.Task{Step: recovery.Step{Op: name, Args: args}}
}

func earlierReset(result unit.ActiveState) func(*node) {
	return func(n *node) { n.units[strategy.ResetUnit] = &unit.State{Active: result} }
}

func job(n *node) { n.hold(7, "job.scope") }

func busAwayFor(d time.Duration) func(*node) { return func(n *node) { n.busBack = n.now().Add(d) } }

func both(first, second func(*node)) func(*node) {
	return func(n *node) {
		first(n)
		second(n)
	}
}

func TestLockStep(t *testing.T) {
	reader := func(d time.Duration) func(*node) { return func(n *node) { n.use(shared.ForRead, d) } }
	testStep(t, op("lock"), map[string]stepCase{
		"free":                 {unchanged, "reserve", 0, ""},
		"waits for the reader": {reader(7 * time.Second), "reserve", 7 * time.Second, ""},
		"a stuck reader":       {reader(time.Hour), "reserve", time.Minute, "stuck in the driver"},
		"cannot reserve":       {failing("reserve"), "reserve", 0, "it broke"},
		"an earlier success":   {earlierReset(unit.Active), "reserve, stop " + strategy.ResetUnit, 0, ""},
		"an earlier failure":   {earlierReset(unit.Failed), "reserve, reset-failed " + strategy.ResetUnit, 0, ""},
	})
}

func TestResetStep(t *testing.T) {
	const launch = "nvidia-smi -r"
	ends := func(as unit.ActiveState) func(*node) { return func(n *node) { n.resetResult = as } }
	loadDRM := func(n *node) { n.files["sys/module/nvidia_drm/refcnt"] = &fstest.MapFile{} }
	testStep(t, op("reset"), map[string]stepCase{
		"nvidia_drm":      {loadDRM, "", 0, "not started: the nvidia_drm module"},
		"works":           {unchanged, launch, resetTakes, ""},
		"is stopped":      {ends(unit.Inactive), launch, resetTakes, "did not run to its end"},
		"hangs":           {func(n *node) { n.resetTakes = time.Hour }, launch, 5 * time.Minute, "timed out after 5m"},
		"the bus is away": {busAwayFor(2 * time.Minute), launch, 2 * time.Minute, ""},
		"systemd hangs":   {func(n *node) { n.hangs = launch }, launch, 15 * time.Second, "deadline"},
		"a job":           {job, "", 0, "not started: gpu1 is in use"},
		"dpkg":            {installing, "", 0, "not started: apt, dpkg or rpm"},
		"a veto":          {failing("recheck"), "", 0, "not started: it broke"},
		"fails": {both(ends(unit.Failed), func(n *node) {
			n.journal = []unit.Entry{{At: 1, Text: "an earlier run"}, {At: n.now(), Text: "In use"}}
			n.afterLaunch = func() {
				n.hold(7, "")
				loadDRM(n)
			}
		}), launch, resetTakes, "status 255; In use; gpu1 is in use by pid 7 (python); the nvidia_drm module"},
	})
}

func TestAResumedResetIsNeverLaunched(t *testing.T) {
	task := op("reset")
	task.Resumed = true
	testStep(t, task, map[string]stepCase{
		"it still runs":  {(*node).launchReset, "", resetTakes, ""},
		"it never began": {unchanged, "", 0, "did not run to its end"},
		"its timeout counts from its launch": {func(n *node) {
			n.resetTakes = time.Hour
			n.launchReset()
			time.Sleep(4 * time.Minute)
		}, "", time.Minute, "timed out"},
	})
}

func TestAwaitResetStep(t *testing.T) {
	const forget = "stop " + strategy.ResetUnit
	slow := func(n *node) {
		n.resetTakes = 10 * time.Minute
		n.launchReset()
	}
	queued := func(n *node) { n.units[strategy.ResetUnit].Active = unit.Inactive }
	testStep(t, op("await-reset"), map[string]stepCase{
		"has no timeout":    {slow, forget, 10 * time.Minute, ""},
		"its job is queued": {both(slow, queued), forget, 10 * time.Minute, ""},
		"the bus is away":   {both(slow, busAwayFor(11*time.Minute)), forget, 11 * time.Minute, ""},
	})
}

func TestStartStep(t *testing.T) {
	const start = "reset-failed fm.service, start fm.service"
	crashed := func(n *node) { n.end(fm, unit.Failed) }
	testStep(t, op("start", fm), map[string]stepCase{
		"it runs already":  {unchanged, "", 0, ""},
		"it crashed":       {crashed, start, 0, ""},
		"the bus restarts": {both(crashed, busAwayFor(3*time.Second)), start, 3 * time.Second, ""},
		"it fails":         {both(crashed, failing("start "+fm)), start, 0, "it broke"},
		"it hangs": {both(crashed, func(n *node) {
			n.hangs, n.units[fm].StartTimeout = "start "+fm, 12*time.Minute
		}), start, 17 * time.Minute, "its start job did not end"},
	})
}

func TestAfterResetStep(t *testing.T) {
	configured := func(n *node) { n.config.AfterReset = []string{"/after"} }
	testStep(t, op("after-reset"), map[string]stepCase{
		"works":                 {configured, "/after", 0, ""},
		"fails":                 {both(configured, failing("/after")), "/after", 0, "it broke"},
		"a reload took it away": {unchanged, "", 0, ""},
	})
}

func TestOnlyAPassingHolderIsWaitedFor(t *testing.T) {
	holds := func(name, unitName string, d time.Duration) func(*node) {
		return func(n *node) {
			n.holdAs(name, unitName)
			n.leaveAt = n.now().Add(d)
		}
	}
	const moment, own = 2 * time.Second, "fabricwarden.service"
	testStep(t, op("holders", fm), map[string]stepCase{
		"nvidia-smi":           {holds("nvidia-smi", "cron.service", moment), "", moment, ""},
		"nvidia-smi in a loop": {holds("nvidia-smi", "cron.service", time.Hour), "", 8 * time.Second, "pid 7"},
		"nvidia-smi and a job": {both(holds("nvidia-smi", "", moment), job), "", 0, "pid 7"},
		"a hook":               {holds("python", own, moment), "", moment, ""},
		"a hook that stays":    {holds("python", own, time.Hour), "", 8 * time.Second, "pid 7"},
		"a job":                {holds("python", "job.scope", moment), "", 0, "pid 7"},
		"Fabric Manager":       {holds("nv-fabricmanager", fm, time.Hour), "", 0, ""},
	})
	testStep(t, op("prove"), map[string]stepCase{
		"before the proof": {holds("nvidia-smi", "cron.service", moment), "prove", moment, ""},
	})
}

func TestClientsStopUnderOneDeadline(t *testing.T) {
	const stop = "stop " + dcgm + " " + persistenced
	testStep(t, op("stop-client", dcgm, persistenced), map[string]stepCase{
		"they hang": {func(n *node) { n.hangs = stop }, stop, 5 * time.Minute, "it will not stop"},
	})
}

func TestAResetIsDatedByItsUnit(t *testing.T) {
	onNode(t, "a later agent", func(t *testing.T, n *node) {
		n.launchReset()
		want := []check.Uptime{n.now(), n.now().Add(resetTakes)}
		n.booted = n.booted.Add(-time.Hour)
		var got []check.Uptime
		env, task := n.env(), op("reset")
		env.OnReset = func(began, ended check.Uptime) { got = append(got, began, ended) }
		task.Strategy, task.Resumed = check.FabricReset, true
		if err := strategy.Run(t.Context(), env, task); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	})
}

func TestWhatWasStoppedIsOrderedAfterTheReset(t *testing.T) {
	onNode(t, "a reset", func(t *testing.T, n *node) {
		n.repair(t, func(string) bool { return false })
		if want := []string{dcgm, persistenced, fm}; !slices.Equal(n.launched.Before, want) {
			t.Errorf("got %v, want %v", n.launched.Before, want)
		}
	})
}

// since is when the attempt of a late task began.
const since = check.Uptime(time.Minute)

// late makes a task that an earlier agent began.
func late(name recovery.Op, args ...string) recovery.Task {
	task := op(name, args...)
	task.Resumed, task.Late, task.Since, task.FabricUnit = true, true, since, fm
	return task
}

func stopped(n *node) { n.end(fm, unit.Inactive) }

func cameBack(n *node) { n.units[fm].Started, n.units[fm].Up = since+1, since+2 }

func TestALateStartIsJudgedAgain(t *testing.T) {
	testStep(t, late("start", fm), map[string]stepCase{
		"still stopped":        {stopped, "start " + fm, 0, ""},
		"stopped by another":   {both(stopped, cameBack), "", 0, ""},
		"dpkg":                 {both(stopped, installing), "", 0, "not started: apt, dpkg or rpm"},
		"a shutdown":           {both(stopped, shuttingDown), "", 0, "not started: the node is shutting down"},
		"a veto":               {both(stopped, failing("recheck")), "", 0, "not started: it broke"},
		"a job, after a reset": {both(stopped, job), "start " + fm, 0, ""},
	})
	bare := late("start", fm)
	bare.Unless = "reset"
	testStep(t, bare, map[string]stepCase{
		"a job, with no reset": {both(stopped, job), "", 0, "not started: gpu1 is in use"},
	})
	rebooted := late("start", fm)
	rebooted.Since = 0
	downSinceBoot := func(fileState string) func(*node) {
		return both(stopped, func(n *node) { n.units[fm].Started, n.units[fm].FileState = 0, fileState })
	}
	testStep(t, rebooted, map[string]stepCase{
		"enabled, after a reboot":  {downSinceBoot("enabled"), "start " + fm, 0, ""},
		"disabled, after a reboot": {downSinceBoot("disabled"), "", 0, ""},
	})
}

func TestLateSettingsAreJudgedAgain(t *testing.T) {
	configured := func(n *node) { n.config.AfterReset = []string{"/after"} }
	testStep(t, late("after-reset"), map[string]stepCase{
		"only Fabric Manager": {both(configured, func(n *node) { n.run(fm) }), "/after", 0, ""},
		"a job":               {both(configured, job), "", 0, "not started: gpu1 is in use"},
		"dpkg":                {both(configured, installing), "", 0, "not started: apt, dpkg or rpm"},
	})
	testStep(t, late("persistence-on", "-pm", "1"), map[string]stepCase{
		"persistence mode and a job": {job, "nvidia-smi -pm 1", 0, ""},
		"persistence mode and dpkg":  {installing, "", 0, "not started: apt, dpkg or rpm"},
	})
}

func TestAResumedStartUnitStartsNothingAnew(t *testing.T) {
	task := late("start", fm)
	task.Strategy = check.StartUnit
	tried := func(n *node) { n.units[fm].Started = since + 1 }
	crashed := func(n *node) { n.end(fm, unit.Failed) }
	testStep(t, task, map[string]stepCase{
		"it runs":        {unchanged, "", 0, ""},
		"it never began": {crashed, "", 0, "not started: the agent was stopped"},
		"it failed":      {both(crashed, tried), "", 0, "the unit is failed"},
	})
}

func TestHandOverQueuesWhatIsStillDown(t *testing.T) {
	stopping := func(n *node) { n.units[fm].JobQueued = true }
	for name, c := range map[string]struct {
		change func(*node)
		queued []string
		err    error
	}{
		"both are down":          {stopped, []string{fm, dcgm}, nil},
		"one runs":               {unchanged, []string{dcgm}, nil},
		"one has a stop queued":  {stopping, []string{fm, dcgm}, nil},
		"one was stopped again":  {both(stopped, cameBack), []string{dcgm}, nil},
		"one cannot be queued":   {both(stopped, failing("queue "+fm)), []string{dcgm}, errBroke},
		"the node is going down": {both(stopped, shuttingDown), nil, nil},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			n.end(dcgm, unit.Inactive)
			c.change(n)
			tasks := []recovery.Task{late("start", fm), late("persistence-on", "-pm", "1"), late("start", dcgm)}
			queued, err := strategy.HandOver(t.Context(), n.env(), tasks)
			if !slices.Equal(queued, c.queued) || !errors.Is(err, c.err) {
				t.Errorf("got %v and %v, want %v and %v", queued, err, c.queued, c.err)
			}
		})
	}
}
