// Command generate writes the files of the package that are made from the code: the man page, the shell
// completions, the journal catalog and the licence texts. Its arguments are the binary's folder and the version.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/report/journal"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app"
)

func main() {
	dir := os.Args[1]
	version := os.Args[2]
	root := app.Root()
	epoch, _ := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	date := time.Unix(epoch, 0).UTC()
	var bash, zsh, fish bytes.Buffer
	linked, err := licenses(filepath.Join(dir, "fabricwarden"))
	err = errors.Join(err,
		root.GenBashCompletionV2(&bash, true),
		root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, true),
	)
	for name, content := range map[string][]byte{
		"completion.bash": bash.Bytes(), "completion.zsh": zsh.Bytes(), "completion.fish": fish.Bytes(),
		"fabricwarden.1.gz": compress(manPage(root, version, date)), "fabricwarden.catalog": []byte(catalog()),
		"changelog.gz": compress(changelog(version, date)), "third-party-licenses.txt": linked,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func changelog(version string, date time.Time) string {
	return fmt.Sprintf("fabricwarden (%s) unstable; urgency=medium\n\n"+
		"  * Built from the repository, whose history lists the changes.\n\n"+
		" -- fabricwarden maintainers <maintainers@fabricwarden.example>  %s\n", version, date.Format(time.RFC1123Z))
}

func compress(content string) []byte {
	var out bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&out, gzip.BestCompression)
	_, _ = io.WriteString(zip, content)
	_ = zip.Close()
	return out.Bytes()
}

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'", "\n\n", "\n.IP\n")

func manPage(root *cobra.Command, version string, date time.Time) string {
	var b strings.Builder
	fmt.Fprintf(&b, ".TH FABRICWARDEN 1 %s \"fabricwarden %s\"\n.SH NAME\nfabricwarden \\- %s\n",
		date.Format(time.DateOnly), version, root.Short)
	fmt.Fprintf(&b, ".SH SYNOPSIS\n.B fabricwarden\n"+
		"[\\fB\\-\\-config\\fR \\fIFILE\\fR] \\fICOMMAND\\fR [\\fIflags\\fR]\n"+
		".SH DESCRIPTION\n%s\n.SH COMMANDS\n", roff.Replace(root.Long))
	var describe func(*cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if cmd.Hidden {
				continue
			}
			name := strings.TrimPrefix(parent.CommandPath()+" "+cmd.Use, "fabricwarden ")
			help := strings.TrimSpace(cmd.Short + ".\n" + cmd.Long)
			fmt.Fprintf(&b, ".TP\n.B %s\n%s\n", roff.Replace(name), roff.Replace(help))
			if flags := cmd.LocalNonPersistentFlags().FlagUsagesWrapped(70); flags != "" {
				fmt.Fprintf(&b, ".IP\n.nf\n%s.fi\n", roff.Replace(flags))
			}
			describe(cmd)
		}
	}
	describe(root)
	b.WriteString(".SH FILES\n")
	for _, file := range [][2]string{
		{"/etc/fabricwarden/config.toml", "The configuration, with conf.d/*.toml after it. All of it is optional."},
		{"/var/lib/fabricwarden/", "The saved state, and the evidence from before each GPU reset."},
		{"/run/fabricwarden/", "Sockets, the GPU lock and the latest snapshot."},
		{"/var/lib/prometheus/node-exporter/fabricwarden.prom", "The metrics."},
		{"/usr/share/fabricwarden/", "Files for Prometheus, Grafana, Slurm, Kubernetes and apt."},
	} {
		fmt.Fprintf(&b, ".TP\n.I %s\n%s\n", roff.Replace(file[0]), file[1])
	}
	return b.String()
}

func catalog() string {
	entries := map[status.Event][2]string{
		status.FindingRaised: {
			"@FABRICWARDEN_CODE@ on @FABRICWARDEN_ENTITY@",
			"The @FABRICWARDEN_CHECK@ check has confirmed a @FABRICWARDEN_SEVERITY@ finding.\n" +
				"`fabricwarden status` has the evidence, and\n" +
				"`fabricwarden explain @FABRICWARDEN_CODE@` the meaning and the next step.",
		},
		status.FindingCleared: {
			"@FABRICWARDEN_CODE@ on @FABRICWARDEN_ENTITY@ is over",
			"The finding no longer stands on its own. Others may: see `fabricwarden status`.",
		},
		status.VerdictChanged: {
			"The node is @FABRICWARDEN_TO@",
			"It was @FABRICWARDEN_FROM@. Jobs can run on a node that is healthy, warning or\n" +
				"not_applicable. Unknown means that a check is unavailable; pending, that a fault\n" +
				"is seen and may yet pass.",
		},
		status.StateChanged: {
			"Recovery is @FABRICWARDEN_TO@",
			"It was @FABRICWARDEN_FROM@. In the failed state the agent has given up, and\n" +
				"waits for `fabricwarden repair` or `fabricwarden clear`.",
		},
		status.Action: {
			"The agent or an operator has acted",
			"A repair was started, refused or ended, a finding was silenced, the agent was\n" +
				"paused, resumed or cleared, or a GPU was swapped. `fabricwarden history` shows\n" +
				"what led to it.",
		},
	}
	var b strings.Builder
	for _, event := range status.Events {
		fmt.Fprintf(&b, "-- %s\nSubject: %s\nDefined-By: fabricwarden\nDocumentation: man:fabricwarden(1)\n\n%s\n\n",
			journal.MessageIDs[event], entries[event][0], entries[event][1])
	}
	return b.String()
}
