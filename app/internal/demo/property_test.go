package demo_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
	"github.com/fabricwarden/fabricwarden/app/internal/sim"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

func TestMain(m *testing.M) {
	// The command line can ask for other runs, or more.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	// A simulated node has a tiny heap and makes much garbage, so by default a third of the time goes to collecting it.
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

const maxAttempts = 2

// troubles never stop a unit by hand, so whatever is found stopped was stopped by the agent.
var troubles = []string{
	"fm kill", "fm kill", "fm freeze", "persistenced kill", "gpu 2 links 17",
	"kernel NVRM: Xid (PCI:0000:61:00): 119, Timeout waiting for RPC from GSP!",
	"fmlog [ERROR] All GPUs in the partition need to be reset to recover",
	"fm fails-saying unexpected error", "fm works", "smi refuses", "smi hangs", "smi works",
	"smi refuses; gpu 4 recovery-action 1; wait 40s; smi works",
	"gpu 4 recovery-action 1; wait 31s; start-process python job.scope /dev/nvidia0",
	"start-process python job.scope /dev/nvidia0", "end-process python",
	"step-clock 24h", "step-clock -24h", "systemd away; wait 20s; systemd back", "start", "reboot",
	"wait 1s", "wait 10s", "wait 45s", "wait 2m", "wait 6m",
}

// run is one random life of a node.
type run struct {
	*demo.Player
	t *rapid.T
}

func (r *run) play(lines string) {
	for line := range strings.SplitSeq(lines, "; ") {
		if err := r.Do(r.t.Context(), line); err != nil {
			r.t.Fatalf("%s: %v", line, err)
		}
	}
}

// With no operator and no full disk, more must hold than in the random histories: the budget bounds the resets,
// `allow` bounds every action, a bare start is on disk before it runs, and the journal is whole at the end.
func TestRecoveryKeepsItsInvariants(t *testing.T) {
	if testing.Short() {
		t.Skip("the random histories use the same goroutines")
	}
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		allowed := []string{``, `"start-unit"`, `"fabric-reset"`, `"start-unit", "fabric-reset"`, `"fabric-reset"`}
		allow := rapid.SampledFrom(allowed).Draw(rt, "allow")
		crash := rapid.Custom(func(rt *rapid.T) string {
			edge, mishap := rapid.IntRange(1, 50).Draw(rt, "at"), rapid.SampledFrom(troubles[:7]).Draw(rt, "in")
			return fmt.Sprintf("crash %d; %s; wait 100s; crash 0; start", edge, mishap)
		})
		event := rapid.OneOf(rapid.SampledFrom(troubles), rapid.SampledFrom(troubles), crash)
		script := rapid.SliceOfN(event, 3, 14).Draw(rt, "script")
		rapid.SyncTest(rt, func(rt *rapid.T) {
			quiet := demo.Stage{Screen: render.On(io.Discard), Settle: demo.SettleInBubble}
			r := &run{Player: &demo.Player{Stage: quiet}, t: rt}
			defer r.Close()
			r.play(fmt.Sprintf(`config recovery = {allow = [%s], max_attempts = %d, verify_timeout = "5s"}`,
				allow, maxAttempts))
			r.Node.OnHarm = func(harm string) {
				if harm != sim.BareStart || !bytes.Contains(r.Disk(), []byte(`"code":"FABRIC_STATE_STALE"`)) {
					rt.Error(harm)
				}
			}
			r.play("start")
			for _, lines := range script {
				r.play(lines)
			}
			r.play("smi works; wait 8m")
			r.checkActions(allow)
			r.checkJournal()
			r.checkEnd()
		})
	})
}

func (r *run) checkActions(allow string) {
	actions := r.Actions()
	resets := len(slices.DeleteFunc(r.Actions(), func(a string) bool { return a != "nvidia-smi -r" }))
	stops := slices.ContainsFunc(actions, func(a string) bool { return !strings.HasPrefix(a, "start ") })
	forbidden := (allow == "" && len(actions) > 0) || (!strings.Contains(allow, "fabric-reset") && stops)
	if forbidden || resets > maxAttempts {
		r.t.Errorf("with allow = [%s] the agent did: %s", allow, strings.Join(actions, ", "))
	}
}

// checkJournal allows a crash to repeat the entries that were not yet saved, but never to skip a number.
func (r *run) checkJournal() {
	var highest uint64
	for _, t := range r.Journal() {
		if t.Seq > highest+1 {
			r.t.Errorf("transition %d follows %d", t.Seq, highest)
		}
		highest = max(highest, t.Seq)
	}
	if saved := r.Status().Seq; highest < saved {
		r.t.Errorf("the journal ends at %d of %d", highest, saved)
	}
}

func (r *run) checkEnd() {
	s, node := r.Status(), r.Node.Host()
	if _, reserved := node.GPUs.Reserved(); reserved || s.Recovery.State == status.Recovering {
		r.t.Errorf("a repair never ended: %s", s.Headline())
	}
	fm, _ := node.Units.Get(r.t.Context(), "nvidia-fabricmanager.service")
	persistenced, _ := node.Units.Get(r.t.Context(), "nvidia-persistenced.service")
	if fm.Phase() == unit.Stopped || persistenced.Phase() == unit.Stopped {
		r.t.Errorf("left stopped: %s; %s", fm.Evidence(), persistenced.Evidence())
	}
	process, _ := node.Procs.Get(fm.MainPID)
	well := fm.Phase() == unit.Running && process.State == "S"
	for _, g := range node.GPUs.Latest().GPUs {
		well = well && g.LinksUp() == 18 && !g.Fabric.Waiting()
		if persistenced.Phase() == unit.Running && !*g.Persistent {
			r.t.Errorf("persistence mode was left off on %s", g.Address)
		}
	}
	if !well && (s.Verdict.Usable() || s.Recovery.State == status.PhaseHealthy) {
		r.t.Errorf("a broken node reads %s, and %s: %s", s.Verdict, s.Recovery.State, fm.Evidence())
	}
}
