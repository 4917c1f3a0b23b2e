//go:build e2e

package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
)

// realCluster is a slurmctld with 1,000 declared nodes and no slurmd. It has no authentication, so `make e2e` runs
// it in a network of its own.
type realCluster struct {
	*testing.T
	dir string
}

func startCluster(t *testing.T) realCluster {
	t.Helper()
	if os.Getenv("FABRICWARDEN_PRIVATE_NETWORK") == "" {
		t.Fatal("run this through make")
	}
	c := realCluster{t, t.TempDir()}
	settings := fmt.Sprintf(`ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation=%[1]s
SlurmctldPidFile=%[1]s/pid
ProctrackType=proctrack/pgid
SlurmdTimeout=0
RebootProgram=/bin/true
NodeName=n[0-999] NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES
PartitionName=again Nodes=ALL
`, c.dir)
	t.Setenv("SLURM_CONF", filepath.Join(c.dir, "slurm.conf"))
	controller := exec.CommandContext(t.Context(), "slurmctld", "-D", "-i")
	written := os.WriteFile(os.Getenv("SLURM_CONF"), []byte(settings), 0o644)
	if err := errors.Join(written, controller.Start()); err != nil {
		t.Fatal(err, "; apt-get install slurmctld slurm-client")
	}
	t.Cleanup(func() { _ = controller.Wait() })
	c.admin("sinfo") // it retries until the controller is up
	return c
}

func (c realCluster) admin(argv ...string) string {
	c.Helper()
	said, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		c.Fatalf("%v: %v\n%s", argv, err, said)
	}
	return string(said)
}

func (c realCluster) set(nodes, state, reason string) {
	c.Helper()
	c.admin("scontrol", "update", "NodeName="+nodes, "State="+state, "Reason="+reason)
}

// later is a clock that is ahead of the controller's.
type later struct {
	clock.System
	by time.Duration
}

func (l later) Wall() time.Time { return time.Now().Add(l.by) }

func (c realCluster) node(number int, s status.Status) Node {
	name := fmt.Sprint("n", number)
	dir := filepath.Join(c.dir, name)
	return Node{
		Slurm: config.Slurm{NodeName: name, MaxDrains: 8, MaxRepairs: 2}, ScaleLimit: true, Boot: "first",
		Store: Dirs{dir, dir}, Clock: clock.System{}, Say: func(string) {},
		Status: func(context.Context) (status.Status, error) { return s, nil },
		Run: func(ctx context.Context, cmd command.Command) ([]byte, error) {
			// The nodes of a real cluster do not share two cores.
			cmd.Env, cmd.Timeout = append(cmd.Env, "SLURM_CONF="+os.Getenv("SLURM_CONF")), time.Minute
			return command.Run(ctx, cmd)
		},
	}
}

// expect syncs, and matches the node's state and reason.
func (c realCluster) expect(n Node, want string) {
	c.Helper()
	err := n.Sync(c.Context())
	self, _ := n.self(c.Context())
	if err != nil || !regexp.MustCompile(want).MatchString(self.String()) {
		c.Errorf("%s is %q, want %s; %v", n.NodeName, self, want, err)
	}
}

func (c realCluster) ours() int {
	drained, _ := c.node(0, healthy).drained(c.Context())
	return drained.count(entry.drainedByUs)
}

const inService = `^(unknown|idle)(\+not_responding)?$`

func TestRealSlurmKeepsWhatIsNotOurs(t *testing.T) {
	c := startCluster(t)
	// A node that no slurmd has registered is UNKNOWN. This makes it IDLE.
	c.set("n1", "DOWN", "new")
	c.admin("scontrol", "update", "NodeName=n1", "State=RESUME")
	c.expect(c.node(1, broken), `drain.* fabricwarden: BAD`)
	c.expect(c.node(1, healthy), inService)

	c.expect(c.node(2, broken), "drain")
	c.set("n2", "DOWN", reasonPrefix+"BAD")
	c.expect(c.node(2, healthy), `^down\+drain.*not resumed, since it is down`)

	c.admin("scontrol", "reboot", "n3")
	c.expect(c.node(3, broken), `drain.*reboot_.* fabricwarden: BAD`)
	c.expect(c.node(3, healthy), `drain.*reboot_`)
}

func TestRealSlurmThroughOurOwnReboot(t *testing.T) {
	c, reboot := startCluster(t), anyRepair
	reboot.Strategy = check.Reboot
	inBoot := func(boot string, number int, s status.Status) Node {
		n := c.node(number, s)
		n.Boot = boot
		return n
	}
	for _, number := range []int{1, 2} {
		c.expect(c.node(number, broken), "drain")
		if err := c.node(number, broken).Permit(t.Context(), reboot); err != nil {
			t.Fatal(err)
		}
	}
	c.set("n[1-2]", "DOWN", claimReason) // as when they stop answering
	c.set("n2", "DOWN", claimReason+" : reboot issued")
	c.expect(c.node(3, broken), "drain")
	third := c.node(3, broken)
	if err := third.Permit(t.Context(), anyRepair); !errors.Is(err, ErrTooMany) {
		t.Error("the claims do not outlast the reboots:", err)
	}
	third.Clock = later{by: claimExpiry}
	if err := third.Permit(t.Context(), anyRepair); err != nil {
		t.Error("the claims of dead nodes do not expire:", err)
	}

	repairing := broken
	repairing.Recovery.State = status.Recovering
	c.expect(inBoot("second", 1, repairing), `^down.*repairing$`)
	c.expect(inBoot("second", 1, healthy), inService)
	c.set("n1", "DOWN", "Node unexpectedly rebooted")
	c.expect(inBoot("third", 1, healthy), "^down")

	c.set("n3", "DOWN", "Node unexpectedly rebooted")
	crashed := inBoot("second", 3, healthy)
	if err := crashed.Store.SetReboot(Reboot{From: "first", At: time.Now().AddDate(-5, 0, 0)}); err != nil {
		t.Fatal(err)
	}
	c.expect(crashed, "^down")

	c.set("n2", "DOWN", "the fan")
	c.expect(inBoot("second", 2, healthy), "^down.* the fan$")
}

func TestRealSlurmLimits(t *testing.T) {
	c := startCluster(t)
	c.set("n[900-989]", "DRAIN", reasonPrefix+"BAD")
	together(40, func(number int) { _ = c.node(number, broken).Sync(t.Context()) })
	if ours := c.ours(); ours > 100 {
		t.Errorf("%d nodes are drained", ours)
	}
	var noted status.Scheduler
	for number := range 40 {
		n := c.node(number, broken)
		n.Note = func(_ context.Context, s status.Scheduler) { noted = s }
		_ = n.Sync(t.Context())
	}
	if ours := c.ours(); ours != 100 || !noted.LimitReached || !strings.Contains(noted.Note, "the limit is 100") {
		t.Errorf("%d nodes are drained, and the status has %+v", ours, noted)
	}
	var permitted atomic.Int32
	together(40, func(number int) {
		if c.node(900+number, broken).Permit(t.Context(), anyRepair) == nil {
			permitted.Add(1)
		}
	})
	if permitted.Load() > 2 {
		t.Errorf("%d repairs were permitted", permitted.Load())
	}
}

func TestRealSlurmHealthyMinute(t *testing.T) {
	c := startCluster(t)
	c.admin("sdiag", "--reset")
	for number := range 1000 {
		if err := c.node(number, healthy).HealthCheck(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	requests := map[string]string{}
	for _, m := range regexp.MustCompile(`(REQUEST_\w+) .* count:(\d+)`).FindAllStringSubmatch(c.admin("sdiag"), -1) {
		requests[m[1]] = m[2]
	}
	delete(requests, "REQUEST_STATS_INFO")
	if got := fmt.Sprint(requests); got != "map[REQUEST_NODE_INFO_SINGLE:1000 REQUEST_PARTITION_INFO:1000]" {
		t.Error("one health check on each node costs", got)
	}
}
