package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/diagnose"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

func (a *app) diagnose() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diagnose FILE...", Short: "Find the causes in saved logs, with no agent, root or GPU",
		Args: cobra.MinimumNArgs(1), Annotations: exitsWithVerdict,
		Long: "Read the logs of one node: dmesg in any form, journalctl, syslog, /dev/kmsg, fabricmanager.log,\n" +
			"nvidia-bug-report.log or a `fabricwarden report`, gzipped or not. The FILE - is the standard input.\n\n" +
			"It exits 0 for healthy, 1 for warning, 2 for unhealthy, " +
			"and 3 if a file cannot be read or has no line that it knows.",
		Example: "  sudo dmesg -T | fabricwarden diagnose -\n  fabricwarden diagnose nvidia-bug-report.log.gz",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		c, err := a.lenient()
		if err != nil {
			return err
		}
		logs := diagnose.New(c.Xids)
		for _, name := range names {
			logs.Read(name, func() (io.ReadCloser, error) {
				if name == "-" {
					return io.NopCloser(cmd.InOrStdin()), nil
				}
				return os.Open(name)
			})
		}
		result := logs.Result()
		if *asJSON {
			err = printJSON(cmd, result)
		} else {
			showDiagnosis(screen(cmd), result)
		}
		return cmp.Or(err, exitFor(result.Verdict))
	}
	return cmd
}

func showDiagnosis(out render.Screen, r diagnose.Result) {
	lead := "no fault in these logs"
	switch {
	case len(r.Findings) > 0:
		lead = fmt.Sprintf("%s %s", r.Findings[0].Code, r.Findings[0].Message)
	case r.Verdict != status.Healthy && len(r.Notes) > 0:
		lead = r.Notes[0]
	}
	if len(r.Findings) > 1 {
		lead += fmt.Sprintf(" (and %d more)", len(r.Findings)-1)
	}
	out.Line(out.PaintVerdict(r.Verdict), ": ", text.Line(lead))
	for _, f := range r.Findings {
		showCause(out, f)
	}
	if len(r.Events) > 0 {
		out.Line("\nErrors that call for nothing")
	}
	for _, e := range r.Events {
		name := map[check.EventKind]string{check.EventXid: "Xid", check.EventSXid: "SXid"}[e.Kind]
		words := fmt.Sprintf("%s: %s; %s", e.Entity, e.Summary, howOften(e.Occurrences))
		out.Field(fmt.Sprint(name, " ", e.Number), words)
		if len(e.Jobs) > 0 {
			out.Field("", "in "+status.DescribeJobs(e.Jobs))
		}
	}
	out.Line()
	for _, f := range r.Files {
		out.Field("read", fmt.Sprintf("%s: %s, of which %d are NVIDIA's", f.Name, text.Count(f.Lines, "line"), f.Known))
	}
	for _, note := range slices.DeleteFunc(r.Notes, func(note string) bool { return note == lead }) {
		out.Field("note", note)
	}
	for _, limit := range r.Limits {
		out.Field("limits", limit)
	}
	if len(r.Findings) > 0 {
		out.Field("limits", "The next steps are for the node. Where no agent runs, drain it and reboot it "+
			"in place of `fabricwarden repair`, and send nvidia-bug-report.log.gz in place of `fabricwarden report`.")
	}
}

func showCause(out render.Screen, f diagnose.Finding) {
	out.Line()
	out.Line(out.PaintCode(f.Code, f.Severity), " ", text.Line(fmt.Sprintf("on %s, %s", f.Entity, f.Severity)))
	out.Field("when", howOften(f.Occurrences))
	out.FindingFields(status.Finding{
		Message: f.Message, Device: f.Device, Jobs: f.Jobs, Evidence: f.Evidence, Symptoms: f.Symptoms,
		NextStep: f.NextStep,
	})
	if f.Note != "" {
		out.Field("note", f.Note)
	}
}

func howOften(o diagnose.Occurrences) string {
	switch {
	case o.First == "" && o.Last == "":
		return text.Count(o.Count, "time") + ", with no time in the log"
	case o.Count == 1:
		return "once, at " + o.First
	}
	return fmt.Sprintf("%d times, first at %s, last at %s", o.Count, o.First, o.Last)
}
