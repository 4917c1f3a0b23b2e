package strategy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

func (n *node) evaluate(t *testing.T) strategy.Plan {
	t.Helper()
	return strategy.EvaluateGuards(t.Context(), n.env(), n.candidate, n.saveErr)
}

// guardCase is a change to the node, the guards that must then refuse, and part of the first one's reason.
type guardCase struct {
	change          func(*node)
	refuses, reason string
}

func testGuards(t *testing.T, setUp func(*node), cases map[string]guardCase) {
	t.Helper()
	for name, c := range cases {
		onNode(t, name, func(t *testing.T, n *node) {
			setUp(n)
			c.change(n)
			plan := n.evaluate(t)
			var refusing []string
			for _, result := range plan.Answers {
				if result.Refusal != "" {
					refusing = append(refusing, string(result.Guard))
				}
			}
			first, _ := recovery.FirstRefusal(plan.Answers)
			if strings.Join(refusing, " ") != c.refuses || !strings.Contains(first.Refusal, c.reason) {
				t.Errorf("got %+v, want %q to refuse with %q", plan.Answers, c.refuses, c.reason)
			}
			if len(n.calls) > 0 {
				t.Errorf("the guards changed the node: %v", n.calls)
			}
		})
	}
}

func unchanged(*node) {}

func failing(call string) func(*node) { return func(n *node) { n.fails[call] = errBroke } }

func installing(n *node) { n.installing = true }

func shuttingDown(n *node) { n.stopping = true }

func inCluster(n *node) { n.snapshot.GPUs[1].Fabric.Cluster = "c" }

func ignoreB(n *node) { n.ignored = []string{"b"} }

func file(name, content string) func(*node) {
	return func(n *node) { n.files[name] = &fstest.MapFile{Data: []byte(content + "\n")} }
}

// answers makes the second GPU give only an error, and what it said before its last good read.
func answers(err gpu.Return, address string) func(*node) {
	return func(n *node) {
		n.lastGood = []gpu.GPU{n.snapshot.GPUs[1]}
		n.snapshot.GPUs[1] = gpu.GPU{Address: address, Err: err}
	}
}

// crashedClient makes start-unit the repair under test.
func crashedClient(n *node) {
	n.end(dcgm, unit.Failed)
	n.candidate = recovery.Candidate{Strategy: check.StartUnit, Target: dcgm, Severity: check.Warning}
}

func TestGuardsOfEveryStrategy(t *testing.T) {
	for name, setUp := range map[string]func(*node){"fabric-reset": unchanged, "start-unit": crashedClient} {
		t.Run(name, func(t *testing.T) {
			testGuards(t, setUp, map[string]guardCase{
				"none":             {unchanged, "", ""},
				"shutdown":         {shuttingDown, "shutdown", "shutting down"},
				"shutdown unknown": {failing("shutting down"), "shutdown", "it broke"},
				"systemd hangs":    {func(n *node) { n.hangs = "shutting down" }, "shutdown", "deadline"},
				"dpkg":             {installing, "dpkg", "apt, dpkg or rpm"},
				"dpkg unknown":     {failing("installing"), "dpkg", "it broke"},
				"state":            {func(n *node) { n.saveErr = errBroke }, "state", "cannot be saved: it broke"},
			})
		})
	}
}

func TestGuardsOfStartUnit(t *testing.T) {
	testGuards(t, crashedClient, map[string]guardCase{
		"never started": {func(n *node) { n.units[dcgm].Active, n.units[dcgm].Started = unit.Inactive, 0 }, "", ""},
		"stopped":       {func(n *node) { n.end(dcgm, unit.Inactive) }, "unit", "has not crashed"},
		"running":       {func(n *node) { n.run(dcgm) }, "unit", "has not crashed"},
		"masked":        {func(n *node) { n.units[dcgm].Load = unit.Masked }, "unit", "it is masked"},
		"unknown":       {failing("get " + dcgm), "unit", "it broke"},
	})
}

func TestUnitGuardsOfAReset(t *testing.T) {
	const slurmd = "slurmd.service"
	requires := func(stopped, dependent string) func(*node) {
		return func(n *node) { n.units[stopped].Dependents = []string{dependent} }
	}
	setUp := func(n *node) { n.units[slurmd] = &unit.State{Name: slurmd, Active: unit.Active} }
	testGuards(t, setUp, map[string]guardCase{
		"no Fabric Manager": {func(n *node) {
			n.end(fm, unit.Inactive)
			n.candidate.Units = n.candidate.Units[1:]
		}, "fabric-manager", "no check vouches"},
		"a unit is unknown": {failing("get " + strategy.ResetUnit), "fabric-manager unit", "it broke"},
		"crashed":           {func(n *node) { n.end(fm, unit.Failed) }, "", ""},
		"stopped":           {func(n *node) { n.end(fm, unit.Inactive) }, "unit", "stopped on purpose"},
		"stopped, but an operator asks": {func(n *node) {
			n.end(fm, unit.Inactive)
			n.candidate.Manual = true
		}, "", ""},

		"dependent of a client":       {requires(dcgm, slurmd), "dependents", "would also stop slurmd.service"},
		"dependent of Fabric Manager": {requires(fm, slurmd), "dependents", "stopping fm.service"},
		"dependent is a target":       {requires(fm, "jobs.target"), "dependents", "jobs.target"},
		"dependent is a client":       {requires(fm, dcgm), "", ""},
		"dependent is down":           {requires(fm, "other.service"), "", ""},
		"dependent of what is down": {func(n *node) {
			requires(fm, slurmd)(n)
			n.end(fm, unit.Failed)
		}, "", ""},
	})
}

func TestGPUGuardsOfAReset(t *testing.T) {
	const both, unread = "mig multi-node", "not every GPU could be read"
	testGuards(t, unchanged, map[string]guardCase{
		"mig":        {func(n *node) { n.snapshot.GPUs[1].MIG = true }, "mig", "MIG is on"},
		"multi-node": {inCluster, "multi-node", "spans other nodes"},

		"unread: an old snapshot": {func(n *node) { n.snapshot.Started-- }, both, unread},
		"unread: a failed read":   {func(n *node) { n.snapshot.Failure = "it timed out" }, both, unread},
		"unread: no GPU":          {func(n *node) { n.snapshot.GPUs = nil }, both, unread},
		"unread: one GPU":         {func(n *node) { n.snapshot.GPUs[1].Err = gpu.UnknownError }, both, unread},

		"lock: a pause": {func(n *node) {
			n.reserved[shared.ForPause] = shared.Holder{Purpose: shared.ForPause}
		}, "lock", "locked for a pause"},
		"lock: a probe":  {func(n *node) { n.use(shared.ForProbe, time.Second) }, "lock", "locked by a probe"},
		"lock: a reset":  {(*node).launchReset, "lock", "is still running"},
		"lock: a reader": {func(n *node) { n.use(shared.ForRead, time.Second) }, "", ""},

		"holders: a job":   {func(n *node) { n.hold(7, "job.scope") }, "holders", "gpu1 is in use by pid 7"},
		"holders: no unit": {func(n *node) { n.hold(7, "") }, "holders", "pid 7"},
		"holders: unknown": {failing("holders"), "holders", "cannot tell what holds the GPUs"},
		"holders: a hook":  {func(n *node) { n.hold(7, "fabricwarden.service") }, "holders", "pid 7"},
		"holders: a command's reader": {func(n *node) {
			n.use(shared.ForRead, time.Second)
			n.hold(n.user.PID, "session-1.scope")
		}, "", ""},
		"holders: many": {func(n *node) {
			for pid := range 11 {
				n.hold(pid+1, "job.scope")
			}
		}, "holders", "3 more processes"},
	})
}

func TestGuardsOfAResetWithAGPUThatCannotBeRead(t *testing.T) {
	const neither, unread = "mig multi-node", "not every GPU could be read"
	mig := func(n *node) { n.snapshot.GPUs[1].MIG = true }
	needsReset := answers(gpu.ResetRequired, "")
	testGuards(t, unchanged, map[string]guardCase{
		"16":                 {answers(gpu.ResetRequired, "b"), "", ""},
		"16 with no address": {needsReset, "", ""},
		"16, and one is gone": {
			both(needsReset, func(n *node) { n.snapshot.GPUs = n.snapshot.GPUs[1:] }), neither, unread,
		},
		"another error with no address":   {answers(gpu.UnknownError, ""), neither, unread},
		"MIG at the last good read":       {both(mig, needsReset), "mig", "MIG is on"},
		"a cluster at the last good read": {both(inCluster, needsReset), "multi-node", "spans other nodes"},

		"ignored":                 {both(ignoreB, answers(gpu.UnknownError, "b")), "", ""},
		"ignored with no address": {both(ignoreB, answers(gpu.UnknownError, "")), "", ""},
		"ignored in MIG mode":     {both(ignoreB, mig), "mig", "MIG is on"},
		"ignored, but another fails": {
			both(ignoreB, func(n *node) { n.snapshot.GPUs[0] = gpu.GPU{Err: gpu.UnknownError} }), neither, unread,
		},
	})
}

func TestWhatMakesANodePartOfALargerDomain(t *testing.T) {
	switches := file("proc/driver/nvidia-nvswitch/devices/0000:05:00.0", "")
	imex := func(n *node) { n.holdAs("nvidia-imex", dcgm) }
	testGuards(t, inCluster, map[string]guardCase{
		"it has not joined":     {func(n *node) { n.snapshot.GPUs[1].Fabric.State = gpu.InProgress }, "", ""},
		"it failed to join":     {func(n *node) { n.snapshot.GPUs[1].Fabric.Status = gpu.UnknownError }, "", ""},
		"its own switches":      {switches, "", ""},
		"its switches and IMEX": {both(switches, imex), "multi-node", "spans other nodes"},
	})
}

func TestWhatWouldMakeTheResetFailRefusesIt(t *testing.T) {
	drm := func(modeset, users string) func(*node) {
		const module = "sys/module/nvidia_drm/"
		return both(file(module+"parameters/modeset", modeset), file(module+"refcnt", users))
	}
	testGuards(t, unchanged, map[string]guardCase{
		"nvidia_drm sets modes": {drm("Y", "0"), "resettable", "modprobe -r nvidia_drm"},
		"nvidia_drm is in use":  {drm("N", "1"), "resettable", "modprobe -r nvidia_drm"},
		"nvidia_drm is idle":    {drm("N", "0"), "", ""},
		"vGPU":                  {file("sys/module/nvidia_vgpu_vfio/refcnt", "0"), "resettable", "vGPU mode"},
		"no nvidia-smi":         {failing("look for nvidia-smi"), "resettable", "it broke"},
	})
}

func TestThePlanNamesTheJobToWaitFor(t *testing.T) {
	onNode(t, "a job", func(t *testing.T, n *node) {
		n.hold(7, "job.scope")
		if pid := n.evaluate(t).WaitFor; pid != 7 {
			t.Errorf("got pid %d", pid)
		}
	})
}

func TestThePermitIsAskedOnlyIfItsAnswerMatters(t *testing.T) {
	inGrace := func(n *node) { n.candidate.Answers = []recovery.GuardResult{{Guard: "grace", Refusal: "early"}} }
	for name, c := range map[string]struct {
		change         func(*node)
		asked, refuses bool
	}{
		"it agrees":                {unchanged, true, false},
		"it refuses":               {failing("/permit"), true, true},
		"a guard refuses":          {func(n *node) { n.installing = true }, false, false},
		"an earlier guard refuses": {inGrace, false, false},
		"a warning":                {crashedClient, false, false},
		"a dry run":                {func(n *node) { n.installing, n.candidate.DryRun = true, true }, true, false},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			n.config.Permit = []string{"/permit"}
			c.change(n)
			refuses := slices.ContainsFunc(n.evaluate(t).Answers, func(result recovery.GuardResult) bool {
				return result.Guard == strategy.GuardPermit && result.Refusal != ""
			})
			if asked := len(n.commands) == 1; asked != c.asked || refuses != c.refuses {
				t.Fatalf("asked: %t, refuses: %t", asked, refuses)
			}
			for _, asked := range n.commands {
				dryRun := n.candidate.DryRun
				question := string(asked.Stdin)
				if !strings.Contains(question, `"strategy":"fabric-reset","target":"node"`) ||
					!strings.Contains(question, fmt.Sprintf(`"dry_run":%t`, dryRun)) ||
					slices.Contains(asked.Env, "FABRICWARDEN_DRY_RUN=1") != dryRun || asked.Timeout != time.Minute {
					t.Errorf("got %s, with %v and %s", question, asked.Env, asked.Timeout)
				}
			}
		})
	}
}

func TestClaims(t *testing.T) {
	for _, c := range []struct {
		remedy check.Remedy
		entity check.Entity
		want   string
	}{
		{check.StartUnit, dcgm, "start-unit on dcgm.service"},
		{check.StartUnit, fm, "start-unit on fm.service, fabric-reset on node"},
		{check.StartUnit, check.Node, ""},
		{check.FabricReset, "gpu1", "fabric-reset on node"},
		{check.Operator, fm, ""},
		{check.Reboot, "gpu1", ""},
	} {
		f := status.Finding{Key: status.Key{Code: "BAD", Entity: c.entity}, Remedy: c.remedy}
		var claims []string
		for _, s := range strategy.Stack {
			if target, ok := s.Claim(f, newNode().candidate.Units); ok {
				claims = append(claims, fmt.Sprintf("%s on %s", s.Name(), target))
			}
		}
		if got := strings.Join(claims, ", "); got != c.want {
			t.Errorf("%s for %s: got %q, want %q", c.remedy, c.entity, got, c.want)
		}
	}
}
