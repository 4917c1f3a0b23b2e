package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const demoHelp = `Play a scenario on a simulated node. It needs no root, GPU or systemd, and touches nothing on this
machine. With no argument it plays the tour and names the others; "demo list" describes them.

A FILE is a scenario of your own, played in simulated time. The command exits 1 at the first line that does
not hold, and names it. Write ./NAME for a file that has the name of a built-in scenario.
A file is UTF-8 text of up to 1 MiB and 10000 lines, whose waits add up to at most 43200 polls (360h by default).
# starts a comment.

Setting up, and time:
  board KIND              first, if not h100: a100, b200, gb200, gh200, pcie, guest, operator, none, ...
  config TOML             add a setting, and reload
  start, stop, reboot     the agent; reboot starts it again
  power-cycle             a reboot that leaves the agent stopped
  wait 90s                let time pass
  when TEXT => LINE[; LINE]   once, as the agent begins the step whose log line has TEXT
  pause, resume, clear [CODE], repair [STRATEGY [GPU]], slurm-sync   an operator's commands
  silence 48h|end CODE [ENTITY]
  say TEXT, status        print

The node:
  fm ACTION, persistenced ACTION, unit NAME ACTION   start, stop, kill, freeze, fails-saying TEXT, ...
  gpu N|all ACTION        links N, returns N, recovery-action N, needs reboot, load 95, pcie width 4, ...
  adapter NAME at ADDRESS|leaves|unplugged, port NAME/1 up|down|init|rate N|flaps N, pci ADDRESS runs 8.0 x4
  script PATH exits N TEXT|takes 5s, slow-file PATH 1h
  driver ACTION           hangs, answers, unload, load VERSION, returns N, takes 5s
  kernel TEXT, fmlog TEXT   a line in the kernel's or Fabric Manager's log
  start-process NAME UNIT DEVICE, hang-process NAME, end-process NAME, file PATH TEXT, remove PATH
  reset-gpus, step-clock 1h, state-dir in-memory|on-disk
  smi hangs|refuses|works, dpkg running|done, disk full|free|wiped, crash N
  systemd away|hangs|stopping|back, journald away|hangs|back, kernel-storm N TEXT, cuda absent|fails|works

What must hold:
  expect VERDICT [CODE@entity...]   the verdict and all findings
  raised CODE..., state STATE, check NAME VERDICT, shows TEXT   the journal and the status
  did ACTION, ...|nothing   all that the agent has done since the last did or forget
  once ACTION, never ACTION, forget   it has done this, or has not; start counting anew
  told PROGRAM TEXT       the program was last given this on its standard input
  running UNIT, refuses-jobs, proved-or-refuses-jobs, targets refuses, slurm-drained

docs/scenarios.md has every line.`

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo [SCENARIO|FILE]", Short: "Watch the real agent and plugins on a simulated node",
		Args: cobra.MaximumNArgs(1), Long: demoHelp, ValidArgsFunction: completeScenarios,
		Example: "  fabricwarden demo\n  fabricwarden demo list\n  fabricwarden demo 18\n" +
			"  printf 'start\\nfm kill\\nrefuses-jobs\\n' >case.txt && fabricwarden demo case.txt",
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// The simulation's goroutines only hand work to each other, which is quickest on one thread.
		runtime.GOMAXPROCS(1)
		if len(args) == 0 {
			return playTour(cmd)
		}
		if args[0] == "list" {
			listScenarios(cmd)
			return nil
		}
		if scenario, builtIn := demo.Find(args[0]); builtIn {
			return playBuiltIn(cmd, scenario)
		}
		return playFile(cmd, args[0])
	}
	return cmd
}

func completeScenarios(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var completions []string
	for _, s := range demo.Scenarios() {
		completions = append(completions, cobra.CompletionWithDesc(s.Name, s.Title))
	}
	return completions, cobra.ShellCompDirectiveDefault
}

func listScenarios(cmd *cobra.Command) {
	var rows [][]string
	for _, s := range demo.Scenarios() {
		rows = append(rows, []string{s.Name, s.Title})
	}
	screen(cmd).Table(rows, nil)
}

func playTour(cmd *cobra.Command) error {
	tour, _ := demo.Find(demo.Tour)
	if err := playBuiltIn(cmd, tour); err != nil {
		return err
	}
	var names []string
	for _, s := range demo.Scenarios() {
		names = append(names, s.Name)
	}
	screen(cmd).Line("\nMore scenarios, for `fabricwarden demo NAME`:\n", strings.Join(names, " "))
	return nil
}

// playBuiltIn slows the story down if a person is watching.
func playBuiltIn(cmd *cobra.Command, scenario demo.Scenario) error {
	out, isFile := cmd.OutOrStdout().(*os.File)
	return demo.Show(scenario, screen(cmd), isFile && term.IsTerminal(int(out.Fd())))
}

func playFile(cmd *cobra.Command, path string) error {
	scenario, err := demo.Read(path)
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(path, "/.") {
		listScenarios(cmd)
		return fmt.Errorf("there is no scenario %q, and no such file; those above are all", path)
	}
	if err != nil {
		return err
	}
	if err := demo.Show(scenario, screen(cmd), false); err != nil {
		return err
	}
	screen(cmd).Line(text.Line(path + ": every line holds"))
	return nil
}
