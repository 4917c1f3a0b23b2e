package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/probe"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

func (a *app) probe() *cobra.Command {
	cmd := &cobra.Command{
		Use: "probe", Short: "Copy real bytes between the GPUs, and verify each one",
		Args: cobra.NoArgs, Annotations: exitsWithVerdict,
		Long: "Copy a pattern in both directions of every pair, down the chain p2p, ipc, host_staged, " +
			"and test NVLink multicast.\nWhat it finds becomes findings.\n" +
			"It refuses a GPU that is in use, and a node that is paused or being repaired.\n\n" +
			"It exits 0 if all is well, 1 if a pair fell back or was slow, 2 if one or multicast failed,\n" +
			"and 3 if it could not run.",
		Example: "  fabricwarden probe\n  fabricwarden probe --gpus 0,3 --transport ipc --size 8MiB",
	}
	asJSON := jsonFlag(cmd)
	size := byteSize(probe.DefaultSize)
	gpus := cmd.Flags().StringSlice("gpus", nil, "only this `LIST` of GPUs, by number, name, UUID or PCI address")
	transport := choiceFlag(cmd, "transport", "try only this `TRANSPORT`", chain.Transports...)
	cmd.Flags().Var(&size, "size", "the `BYTES` in each copy, from 1KiB to 128MiB; speed is judged from 32MiB")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := assemble.Read(a.configFile)
		if err != nil {
			return err
		}
		saved, _ := stateFile(c).Read()
		if saved.Recovery.Phase == status.Recovering {
			return errors.New("a repair is in progress; it ends with a probe of its own")
		}
		p := assemble.Probe(host.Local(c.RuntimeDir), c, saved.Health.Devices)
		p.GPUs = *gpus
		p.Forced = transport.value
		p.Size = int(size)
		if !*asJSON {
			p.Progress = func(done, total int, c probe.Copy) { showCopy(screen(cmd), done, total, c) }
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		result, err := p.Run(ctx)
		if err != nil {
			return err
		}
		verdict, summary := sumUp(result)
		if *asJSON {
			err = printJSON(cmd, probeJSON{verdict, int(size), result.Copies, result.Multicast})
		} else {
			screen(cmd).Line("\n", summary)
		}
		return cmp.Or(err, exitFor(verdict))
	}
	return cmd
}

type probeJSON struct {
	Verdict   status.Verdict  `json:"verdict"`
	Bytes     int             `json:"bytes"`
	Copies    []probe.Copy    `json:"copies"`
	Multicast probe.Multicast `json:"multicast"`
}

func showCopy(out render.Screen, done, total int, c probe.Copy) {
	colour := render.Green
	route := fmt.Sprintf("%s -> %s", c.From, c.To)
	if c.From == c.To {
		route = fmt.Sprintf("host <-> %s", c.To)
	}
	if c.Failed() {
		colour = render.Red
	} else if c.Fallback || c.Slow != "" {
		colour = render.Yellow
	}
	transport := out.Paint(colour, fmt.Sprintf("%-12s", cmp.Or(c.Transport, "FAILED")))
	out.Line(fmt.Sprintf("%2d/%d  %-14s", done, total, route), transport,
		fmt.Sprintf(" tries %d %7.1f GB/s  ", c.Tries, c.GBps), text.Line(strings.Join(c.Errors, "; ")+" "+c.Slow))
}

func sumUp(result probe.Result) (status.Verdict, string) {
	copies := result.Copies
	count := func(test func(probe.Copy) bool) int {
		return len(copies) - len(slices.DeleteFunc(slices.Clone(copies), test))
	}
	failed := count(probe.Copy.Failed)
	fellBack := count(func(c probe.Copy) bool { return c.Fallback })
	slow := count(func(c probe.Copy) bool { return c.Slow != "" })
	summary := fmt.Sprintf("%d of %d copies arrived intact", len(copies)-failed, len(copies))
	if fellBack > 0 {
		summary += fmt.Sprintf("; %d of those on a fallback", fellBack)
	}
	if slow > 0 {
		summary += fmt.Sprintf("; %d of those too slowly", slow)
	}
	multicast := result.Multicast
	summary += fmt.Sprintf(".\nMulticast: %s (%s).", multicast.Outcome.Words(), text.Line(multicast.Detail))
	switch {
	case failed > 0, multicast.Outcome == probe.Failed:
		return status.Unhealthy, summary
	case fellBack+slow > 0:
		return status.Warning, summary
	}
	return status.Healthy, summary
}
