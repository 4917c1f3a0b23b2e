package slurm

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/app/internal/ready"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	// commandTimeout leaves room for a few commands in the minute that Slurm gives a health check.
	commandTimeout = 12 * time.Second
	maxReason      = 160
)

// entry is one node as the controller has it.
type entry struct {
	name string
	// state is whole, as in "down+drain". The short form hides flags.
	state string
	// reason may also be set on a node that is in service, such as one that waits for a reboot.
	reason string
	since  time.Time
}

func (e entry) String() string { return strings.TrimSpace(e.state + " " + e.reason) }

func (e entry) has(flags ...string) bool {
	own := strings.Split(e.state, "+")
	return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(own, flag) })
}

func (e entry) outOfService() bool  { return e.has("drain", "down", "fail") }
func (e entry) rebootPending() bool { return e.has("reboot_requested", "reboot_issued") }
func (e entry) drainedByUs() bool   { return e.has("drain") && strings.HasPrefix(e.reason, reasonPrefix) }

// claims allows for what Slurm adds to a reason when it issues a reboot.
func (e entry) claims() bool { return e.drainedByUs() && strings.HasPrefix(e.reason, claimReason) }

// cluster is the nodes that are drained, by name.
type cluster map[string]entry

func (c cluster) count(test func(entry) bool) (count int) {
	for _, e := range c {
		if test(e) {
			count++
		}
	}
	return count
}

func (n Node) slurm(ctx context.Context, argv ...string) (string, error) {
	out, err := n.Run(ctx, command.Command{Argv: argv, Env: []string{"SLURM_TIME_FORMAT=%s"}, Timeout: commandTimeout})
	if len(out) >= command.MaxOutput {
		err = fmt.Errorf("%s printed more than 1 MiB, which cannot be counted", argv[0])
	}
	return string(out), err
}

func (n Node) list(ctx context.Context, which string) (cluster, error) {
	const format = "--Format=NodeList:|,StateComplete:|,TimeStamp:|,Reason:"
	listing, err := n.slurm(ctx, "sinfo", "--all", "--noheader", "--Node", format, which)
	return parseNodes(listing), err
}

// self is the one question that does not make the controller send its whole table of nodes.
func (n Node) self(ctx context.Context) (entry, error) {
	c, err := n.list(ctx, "--nodes="+n.NodeName)
	if err == nil && c[n.NodeName].name == "" {
		err = fmt.Errorf("there is no node %s in any partition; set [slurm] node_name", n.NodeName)
	}
	return c[n.NodeName], err
}

func (n Node) drained(ctx context.Context) (cluster, error) { return n.list(ctx, "--states=drain") }

// maxDrains counts the cluster only once the least limit would not do for that many drains.
func (n Node) maxDrains(ctx context.Context, drains int) (int, error) {
	if !n.ScaleLimit || drains <= n.MaxDrains {
		return n.MaxDrains, nil
	}
	names, err := n.slurm(ctx, "sinfo", "--all", "--noheader", "--Node", "--format=%N")
	return ready.DefaultLimit(len(slices.Compact(slices.Sorted(strings.FieldsSeq(names))))), err
}

// parseNodes takes each node once, though it is listed for each of its partitions.
func parseNodes(listing string) cluster {
	nodes := cluster{}
	for line := range strings.Lines(listing) {
		if fields := strings.SplitN(strings.TrimSpace(line), "|", 4); len(fields) == 4 {
			since, _ := strconv.ParseInt(fields[2], 10, 64)
			if fields[3] == "none" {
				fields[3] = ""
			}
			nodes[fields[0]] = entry{fields[0], strings.ToLower(fields[1]), fields[3], time.Unix(since, 0)}
		}
	}
	return nodes
}

func (n Node) jobs(ctx context.Context) (string, error) {
	out, err := n.slurm(ctx, "squeue", "--all", "--noheader", "--format=%i", "--nodelist="+n.NodeName)
	return strings.Join(strings.Fields(out), ", "), err
}

func (n Node) update(ctx context.Context, settings ...string) error {
	_, err := n.slurm(ctx, append([]string{"scontrol", "update", "NodeName=" + n.NodeName}, settings...)...)
	return err
}

func (n Node) drainFor(ctx context.Context, reason string) error {
	return n.update(ctx, "State=DRAIN", "Reason="+reason)
}

// reason leaves out quotes, which scontrol would take for its own.
func reason(why string) string {
	why = strings.ReplaceAll(text.Line(why), `"`, "'")
	return strings.TrimSpace(reasonPrefix + strings.ToValidUTF8(why[:min(len(why), maxReason)], ""))
}
