package assemble_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/probe"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

func TestMulticastIsTestedWhereTheBoardHasIt(t *testing.T) {
	skipIfShort(t)
	for name, c := range map[string]struct {
		setting, value string
		want           probe.Outcome
		finding        string
	}{
		"it works":            {"cuda-bind", "0", probe.Passed, ""},
		"the fabric is stale": {"gpu1.cuda-bind", "1", probe.Failed, "MULTICAST_FAILED@node"},
		"a bind hangs":        {"cuda-bind", "-1", probe.Failed, "MULTICAST_FAILED@node"},
		"jobs have the slots": {"cuda-slots", "0", probe.NotRun, ""},
		"a GPU lacks it":      {"gpu2.cuda-multicast", "0", probe.NotRun, ""},
		"an older board":      {"fabric", "0", probe.NotApplicable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.GPUs, r.StepTimeout = []string{"0", "1", "2"}, 4*time.Second
			r.set(c.setting, c.value)
			r.expect("map[p2p:6] <nil>", c.finding)
			if r.multicast.Outcome != c.want {
				t.Errorf("got %+v, want %s", r.multicast, c.want)
			}
		})
	}
}

func TestMulticastIsPartOfTheProofAndOnlyTheSameGPUsEndItsFinding(t *testing.T) {
	r := newRig(t, "")
	r.GPUs = []string{"0", "1", "2"}
	r.set("gpu2.cuda-bind", "1")
	if err := assemble.Prove(t.Context(), r.Probe); !strings.Contains(fmt.Sprint(err), "multicast does not work") {
		t.Errorf("got %v", err)
	}
	r.GPUs = []string{"0", "1"}
	r.expect("map[p2p:2]", "MULTICAST_FAILED@node")
	r.set("gpu2.cuda-bind", "0")
	r.GPUs = []string{"0", "1", "2"}
	r.expect("map[p2p:6]", "")
}

func TestASlowPairIsJudgedByItsLinksAndNotByItsPeers(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	r := newRig(t, "0 1 p2p slow")
	r.GPUs, r.Size = []string{"0", "1"}, probe.TimedSize
	if c := r.expect("map[p2p:2]", "TRANSPORT_SLOW@gpu0-gpu1")[0]; c.Slow != "37 GB/s, below the floor of 239" {
		t.Errorf("%+v", c)
	}
	r.set("cuda-faults", "* * p2p slow")
	r.expect("map[p2p:2]", "TRANSPORT_SLOW@gpu0-gpu1")

	r.set("cuda-faults", "")
	r.Size = probe.MinSize // too small to say that the pair is well again
	r.expect("map[p2p:2]", "TRANSPORT_SLOW@gpu0-gpu1")
	r.Size = probe.TimedSize
	r.expect("map[p2p:2]", "")
	r.MinBandwidth = 400
	r.expect("map[p2p:2]", "TRANSPORT_SLOW@gpu0-gpu1")
}

func TestTheLimitOnPeersIsNeverReached(t *testing.T) {
	r := newRig(t, "")
	r.set("cuda-peer-limit", "1")
	r.expect("map[p2p:56] <nil>", "")
}

func TestAContainedErrorRuinsOnlyItsOwnPair(t *testing.T) {
	r := newRig(t, "0 1 p2p 226")
	r.GPUs = []string{"0", "1", "2"}
	r.expect("map[ipc:1 p2p:5]", "TRANSPORT_FALLBACK@gpu0-gpu1")
}

func TestAProbeThatNobodyAskedForGivesWayAndRecordsNothing(t *testing.T) {
	r := newRig(t, "")
	r.GPUs = []string{"0", "1"}
	startJob := func(device string) { _ = r.node.Do("start-process python job.scope " + device) }
	expectPostponed := func(want string) {
		t.Helper()
		err := assemble.ProbeIfIdle(t.Context(), r.Probe)
		_, recorded := shared.Load[chain.Record](r.Dir, chain.RecordFile)
		_, busy := r.Dir.User()
		if !errors.Is(err, recovery.ErrNotStarted) || !strings.Contains(err.Error(), want) || recorded || busy {
			t.Errorf("got %v; recorded %t, a worker is left %t", err, recorded, busy)
		}
	}
	startJob("/dev/nvidia5")
	expectPostponed("in use")
	_ = r.node.Do("end-process python")

	// The bind would never end by itself.
	r.set("cuda-bind", "-1")
	r.Progress = func(done, total int, _ probe.Copy) {
		if done == total {
			startJob("/dev/nvidia1")
		}
	}
	expectPostponed("it gave way: gpu1 is in use")

	_ = r.node.Do("end-process python")
	r.set("cuda-bind", "0")
	r.Progress = nil
	if err := assemble.ProbeIfIdle(t.Context(), r.Probe); err != nil {
		t.Error(err)
	}
}

// The rates are those that operators have published for healthy boards, in GB/s one way.
func TestHealthyBoardsPassTheFloorAndAtHalfTheirRateDoNot(t *testing.T) {
	skipIfShort(t)
	for name, c := range map[string]struct{ links, speed, gbps int }{
		"A100":             {12, 25000, 276},
		"H100":             {18, 26562, 371},
		"H800":             {8, 26562, 160},
		"bridged H100 NVL": {12, 26562, 257},
		"B200":             {18, 53125, 720},
		"bridged A40":      {4, 14062, 48},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.Size = probe.TimedSize
			r.GPUs = []string{"gpu0", "gpu1"}
			// With so slow a start, one copy alone would put a B200 below its floor.
			r.set("cuda-launch-us", "25")
			r.set("links", fmt.Sprint(c.links))
			r.set("speed", fmt.Sprint(c.speed))
			for gbps, wantSlow := range map[int]bool{c.gbps: false, c.gbps / 2: true} {
				r.set("cuda-gbps", fmt.Sprint(gbps))
				result, err := r.Probe.Run(t.Context())
				if err != nil || (result.Copies[0].Slow != "") != wantSlow {
					t.Errorf("at %d GB/s: got %+v, %v", gbps, result.Copies, err)
				}
			}
		})
	}
}

func TestCUDAMayTakeLongerToStartThanAStepMay(t *testing.T) {
	r := newRig(t, "")
	r.GPUs = []string{"gpu0"}
	r.StepTimeout = time.Second
	r.set("cuda-init-ms", "1500")
	r.expect("map[host_staged:1] <nil>", "")
}
