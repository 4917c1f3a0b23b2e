package slurm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/repair"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

var anyRepair, dryRun = repair.Question{}, repair.Question{DryRun: true}

// controller answers as sinfo, squeue and scontrol do, each after a delay, so that nodes interleave.
// real_test.go has the real one.
type controller struct {
	mu      sync.Mutex
	random  *rand.Rand
	reasons map[string]string
	jobs    string
	dir     string
}

func newController(t *testing.T, seed uint64) *controller {
	t.Helper()
	return &controller{dir: t.TempDir(), random: rand.New(rand.NewPCG(seed, 0)), reasons: map[string]string{}}
}

func (c *controller) run(_ context.Context, cmd command.Command) ([]byte, error) {
	c.mu.Lock()
	delay := time.Duration(c.random.IntN(1e8))
	c.mu.Unlock()
	time.Sleep(delay)
	c.mu.Lock()
	defer c.mu.Unlock()
	var out []byte
	switch key, value, _ := strings.Cut(cmd.Argv[len(cmd.Argv)-1], "="); key {
	case "--nodelist":
		return []byte(c.jobs), nil
	case "--nodes":
		out = fmt.Appendf(nil, "%s|idle|Unknown|none\n", value)
		fallthrough
	case "--states":
		for name, reason := range c.reasons {
			if key == "--states" || name == value {
				line := fmt.Sprintf("%s|idle+drain|%d|%s\n", name, time.Now().Unix(), reason)
				out = append(out, line+line...) // once for each of two partitions
			}
		}
	case "Reason":
		c.reasons[strings.TrimPrefix(cmd.Argv[2], "NodeName=")] = value
	case "State":
		if c.reasons[strings.TrimPrefix(cmd.Argv[2], "NodeName=")] == "" {
			return nil, errors.New("slurm_update error: Invalid node state specified")
		}
		delete(c.reasons, strings.TrimPrefix(cmd.Argv[2], "NodeName="))
	}
	return out, nil
}

// bubbleClock follows synctest's time, which CLOCK_BOOTTIME does not.
type bubbleClock struct{ clock.System }

func (bubbleClock) Now() check.Uptime { return check.Uptime(time.Now().UnixNano()) }

func (c *controller) node(number int, s status.Status) Node {
	settings := config.Slurm{NodeName: fmt.Sprint("n", number), MaxDrains: 3, MaxRepairs: 2, BlindAfter: time.Minute}
	return Node{
		Slurm: settings, Store: Dirs{Runtime: filepath.Join(c.dir, settings.NodeName), State: c.dir},
		Run: c.run, Clock: bubbleClock{}, Say: func(string) {},
		Status: func(context.Context) (status.Status, error) { return s, nil },
	}
}

var healthy, unknown = status.Status{Verdict: status.Healthy}, status.Status{Verdict: status.Unknown}

var broken = status.Status{
	Verdict:  status.Unhealthy,
	Findings: []status.Finding{{Key: status.Key{Code: "BAD"}, Message: `it "broke"`}},
}

func together(nodes int, do func(number int)) {
	var all sync.WaitGroup
	for number := range nodes {
		all.Go(func() { do(number) })
	}
	all.Wait()
}

func TestNodesThatAskTogetherStayWithinTheLimits(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			c := newController(t, seed)
			together(20, func(number int) { _ = c.node(number, broken).Sync(t.Context()) })
			if len(c.reasons) == 0 || len(c.reasons) > 3 {
				t.Errorf("one alarm drained %d nodes", len(c.reasons))
			}
			for number := range 6 {
				c.reasons[fmt.Sprint("n", number)] = reasonPrefix + "BAD"
			}
			var permitted atomic.Int32
			together(6, func(number int) {
				if c.node(number, broken).Permit(t.Context(), anyRepair) == nil {
					permitted.Add(1)
				}
			})
			claims := strings.Count(fmt.Sprint(c.reasons), claimReason)
			if claims > 2 || int(permitted.Load()) != claims {
				t.Errorf("%d repairs were permitted, with %d claims", permitted.Load(), claims)
			}
		})
	}
}

func TestCommandsOfOneNodeTakeTurns(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			c := newController(t, seed)
			c.reasons["n0"] = reasonPrefix + "BAD"
			// The first to ask is told of a finding that is over by the time that the others do.
			var asked atomic.Int32
			node := c.node(0, healthy)
			node.Status = func(context.Context) (status.Status, error) {
				return map[bool]status.Status{true: broken, false: healthy}[asked.Add(1) == 1], nil
			}
			together(4, func(int) {
				if err := node.Sync(t.Context()); err != nil {
					t.Error(err)
				}
			})
			if len(c.reasons) > 0 {
				t.Errorf("a healthy node is left drained: %v", c.reasons)
			}
		})
	}
}

func TestTheLockIsNotAwaitedForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, began := newController(t, 0).node(0, broken), time.Now()
		err := node.withLock(t.Context(), func() error { return node.Refuse(t.Context()) })
		if err == nil || !strings.Contains(err.Error(), "still at work") || time.Since(began) != lockWait {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestOnlyUnbrokenUnknownTimeCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := Node{Store: Dirs{Runtime: t.TempDir()}, Clock: bubbleClock{}}
		paused, polledOnce, oneUnread := unknown, unknown, unknown
		paused.Paused = true
		polledOnce.Checks = []status.Check{{LastSuccess: unknown.Observed.Add(-time.Second)}}
		oneUnread.Checks = []status.Check{{LastSuccess: unknown.Observed, Unread: []check.Entity{"gpu3"}}}
		for i, step := range []struct {
			status status.Status
			want   time.Duration
		}{
			{unknown, 0}, {unknown, time.Minute}, {polledOnce, time.Second}, {oneUnread, 3 * time.Minute},
			{paused, 0}, {unknown, 0}, {healthy, 0}, {unknown, 0},
		} {
			if got := node.unknownFor(step.status); got != step.want {
				t.Errorf("minute %d: got %s, want %s", i, got, step.want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestSync(t *testing.T) {
	repairing := broken
	repairing.Recovery.State = status.Recovering
	for _, c := range []struct {
		before     string
		status     status.Status
		unknownFor time.Duration
		want       string
	}{
		{"", broken, 0, reasonPrefix + "BAD it 'broke'"},
		{"fan", broken, 0, "fan"},
		{"fan", healthy, 0, "fan"},
		{reasonPrefix + "BAD", healthy, 0, ""},
		{reasonPrefix + "BAD", unknown, 0, reasonPrefix + "BAD"},
		{"", unknown, time.Second, ""},
		{"", unknown, time.Minute, reasonPrefix + "unknown"},
		{claimReason, repairing, 0, claimReason},
		{claimReason, broken, 0, reasonPrefix + "BAD it 'broke'"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newController(t, 0)
			if c.before != "" {
				cluster.reasons["n0"] = c.before
			}
			node := cluster.node(0, c.status)
			if c.unknownFor > 0 {
				_ = node.Sync(t.Context())
				time.Sleep(c.unknownFor)
			}
			if err := node.Sync(t.Context()); err != nil || cluster.reasons["n0"] != c.want {
				t.Errorf("%q and %s: got %q, %v, want %q",
					c.before, c.status.Verdict, cluster.reasons["n0"], err, c.want)
			}
		})
	}
}

func TestPermitAndProlog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(t, 0)
		refuses := func(err error, want string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		refuses(c.node(0, broken).Permit(t.Context(), anyRepair), "not drained by fabricwarden")
		refuses(c.node(0, broken).Refuse(t.Context()), "unhealthy: BAD")
		c.jobs = "17\n"
		refuses(c.node(0, broken).Permit(t.Context(), anyRepair), "still has job 17")
		ask := func(name check.Remedy, severity check.Severity) error {
			q := dryRun
			q.Strategy, q.Severity = name, severity
			return c.node(0, broken).Permit(t.Context(), q)
		}
		refuses(ask(check.Reboot, check.Fatal), "still has job 17")
		refuses(ask(check.GPUReset, check.Warning), "still has job 17")
		if err := ask(check.GPUReset, check.Fatal); err != nil {
			t.Errorf("one broken GPU waits for the jobs on the others: %v", err)
		}
		c.jobs = ""
		if err := c.node(0, broken).Permit(t.Context(), dryRun); err != nil || c.reasons["n0"] == claimReason {
			t.Errorf("a dry run: %v, %s", err, c.reasons["n0"])
		}
		c.reasons["n1"], c.reasons["n2"] = claimReason, claimReason
		if err := c.node(0, broken).Permit(t.Context(), anyRepair); !errors.Is(err, ErrTooMany) {
			t.Error(err)
		}
		if err := c.node(3, broken).Refuse(t.Context()); err != nil {
			t.Error("past the limit the prolog still drains:", err)
		}
		refuses(c.node(3, status.Status{Verdict: status.Unknown, Paused: true}).Refuse(t.Context()), "paused")
	})
}

func TestAnOperatorGetsAPermitOnANodeThatTheyHaveDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, manual := newController(t, 0), anyRepair
		manual.Manual = true
		permitted := func(q repair.Question) bool { return c.node(0, broken).Permit(t.Context(), q) == nil }
		if permitted(manual) {
			t.Error("a node that is in service got a permit")
		}
		c.reasons["n0"], c.jobs = "a pending remap", "17\n"
		if permitted(manual) {
			t.Error("a node that has a job got a permit")
		}
		c.jobs = ""
		if !permitted(manual) || permitted(anyRepair) || c.reasons["n0"] != "a pending remap" {
			t.Errorf("the operator got %t, the agent %t, and the reason is %q",
				permitted(manual), permitted(anyRepair), c.reasons["n0"])
		}
	})
}

func TestThePrologRefusesAnUnprovedNodePastMaxDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(t, 0)
		for _, name := range []string{"n0", "n1", "n2"} {
			c.reasons[name] = reasonPrefix + "BAD"
		}
		if err := c.node(3, broken).Prolog(t.Context()); err != nil {
			t.Fatal("the limit is not reached:", err)
		}
		unproved := broken
		unproved.Findings = []status.Finding{broken.Findings[0], {Key: status.Key{Code: recovery.RepairUnproved.Code}}}
		if err := c.node(3, unproved).Prolog(t.Context()); err == nil || c.reasons["n3"] == "" {
			t.Errorf("got %v, and the drained nodes are %v", err, c.reasons)
		}
	})
}

func TestThePrologWaitsOnlyForANodeThatMayRecover(t *testing.T) {
	repairing := broken
	repairing.Recovery.State = status.Recovering
	for name, c := range map[string]struct {
		first     status.Status
		healthyIn time.Duration
		passes    bool
	}{
		"healthy":           {healthy, 0, true},
		"unknown, briefly":  {unknown, 20 * time.Second, true},
		"unknown, for long": {unknown, 40 * time.Second, false},
		"being repaired":    {repairing, 20 * time.Second, true},
		"unhealthy":         {broken, 20 * time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			node, began := newController(t, 0).node(0, healthy), time.Now()
			node.PrologWait = 30 * time.Second
			node.Status = func(context.Context) (status.Status, error) {
				if time.Since(began) < c.healthyIn {
					return c.first, nil
				}
				return healthy, nil
			}
			if err := node.Prolog(t.Context()); (err == nil) != c.passes {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func FuzzReasonsReadBack(f *testing.F) {
	f.Add("a|b \"c\"\nn9|drained|0|x")
	f.Fuzz(func(t *testing.T, why string) {
		nodes := parseNodes("n0|idle+drain+not_responding|5|" + reason("X"+why) + "\n")
		if len(nodes) != 1 || nodes["n0"].reason != reason("X"+why) || !nodes["n0"].drainedByUs() {
			t.Error(nodes)
		}
	})
}
