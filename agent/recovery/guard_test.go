package recovery_test

import (
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

const since check.Uptime = 100

var (
	reset = recovery.Candidate{
		Strategy: check.FabricReset, Target: check.Node, Severity: check.Fatal,
		Trigger: status.Key{Check: "links", Code: "LINK_DOWN", Entity: check.Node},
	}
	startClient = recovery.Candidate{
		Strategy: check.StartUnit, Target: "a.service", Severity: check.Warning,
		Trigger: status.Key{Check: "units", Code: "UNIT_DOWN", Entity: "a.service"},
	}
	lostGPU = status.Finding{
		Key: status.Key{Check: "links", Code: "GPU_LOST", Entity: "gpu1"}, Severity: check.Fatal, Remedy: check.Reboot,
	}
)

// change is a way in which a node differs from one whose checks have all just answered.
type change func(*recovery.Input)

func (c change) input() recovery.Input {
	in := recovery.Input{
		GateReset: []string{"units"}, UnaffectedByReset: []string{"disks"},
		PolledAt: map[string]check.Uptime{"links": since, "units": since},
	}
	in.Checks = []status.Check{{Name: "links"}, {Name: "units"}}
	in.FreshAsOf = map[string]check.Uptime{"links": since, "units": since}
	c(&in)
	return in
}

func unchanged(*recovery.Input) {}

func paused(in *recovery.Input) { in.PauseWanted = true }

func inGrace(in *recovery.Input) { in.InGrace = true }

func blind(name string) change {
	return func(in *recovery.Input) {
		in.Checks = []status.Check{{Name: name, Verdict: status.Unknown, Reason: "the plugin is down"}}
	}
}

func silent(name string) change {
	return func(in *recovery.Input) {
		in.PolledAt[name] = since - 1
		in.FreshAsOf[name] = since - 1
	}
}

func seen(f status.Finding) change { return func(in *recovery.Input) { in.Seen = append(in.Seen, f) } }

func vetoed(remedy check.Remedy) change {
	return func(in *recovery.Input) { in.Vetoes = []check.Veto{{Remedy: remedy, Reason: "not ours"}} }
}

func TestGuards(t *testing.T) {
	mild := lostGPU
	mild.Severity = check.Warning
	for name, c := range map[string]struct {
		repair recovery.Candidate
		change change
		// refuses is empty if the repair may run.
		refuses status.Guard
	}{
		"none":                        {reset, unchanged, ""},
		"a pause":                     {reset, paused, recovery.GuardPaused},
		"grace":                       {reset, inGrace, recovery.GuardGrace},
		"grace for a warning":         {startClient, inGrace, recovery.GuardGrace},
		"sight":                       {reset, blind("units"), recovery.GuardSight},
		"sight of an unrelated check": {reset, blind("disks"), ""},
		"sight of a warning's check":  {startClient, blind("units"), recovery.GuardSight},
		"sight of another check":      {startClient, blind("links"), ""},
		"reboot":                      {reset, seen(lostGPU), recovery.GuardReboot},
		"reboot, only a warning":      {reset, seen(mild), ""},
		"reboot, for a warning":       {startClient, seen(lostGPU), ""},
		"veto":                        {reset, vetoed(check.FabricReset), recovery.GuardVeto},
		"veto of another strategy":    {reset, vetoed(check.StartUnit), ""},
	} {
		m := recovery.New(recovery.State{}, recovery.Settings{})
		if refusal, _ := recovery.Refusal(m.Guards(c.repair, c.change.input())); refusal.Guard != c.refuses {
			t.Errorf("%s: got %+v, want %q", name, refusal, c.refuses)
		}
	}
}

func TestRecheck(t *testing.T) {
	recurring := lostGPU
	recurring.Remedy = check.Operator
	recurring.NeedsReboot = true
	for name, c := range map[string]struct {
		change  change
		refusal string
		settled bool
	}{
		"nothing has changed":       {unchanged, "", true},
		"a veto":                    {vetoed(check.FabricReset), "not ours", true},
		"a reboot is needed":        {seen(lostGPU), "GPU_LOST on gpu1 needs a reboot", true},
		"its advice has changed":    {seen(recurring), "GPU_LOST on gpu1 needs a reboot", true},
		"a gating check is silent":  {silent("units"), "the units check has not answered again", false},
		"a gating check cannot see": {blind("units"), "the units check cannot see: the plugin is down", true},
		"another is silent":         {silent("links"), "", false},
		"another cannot see":        {blind("links"), "", true},
	} {
		refusal, settled := recovery.Recheck(reset, c.change.input(), since)
		if refusal != c.refusal || settled != c.settled {
			t.Errorf("%s: got %q, settled: %t", name, refusal, settled)
		}
	}
}
