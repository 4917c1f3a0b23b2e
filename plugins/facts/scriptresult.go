package facts

import (
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// quotedLines is how many lines after a script's first are evidence.
const quotedLines = 8

// The exit codes of a Nagios plugin that has found a fault. Any higher code says that it cannot tell.
const (
	nagiosWarning  = 1
	nagiosCritical = 2
)

// ScriptVerdict is what a script says of the node. Its severity is empty if all is well.
type ScriptVerdict struct {
	Severity check.Severity
	Message  string
	Evidence []string
}

// ScriptResult is what is known after a run of a script.
type ScriptResult struct {
	// Verdict is nil until a run has given one. A broken run leaves the verdict of the run before.
	Verdict *ScriptVerdict
	// Broken is why the latest run gave no verdict, or empty.
	Broken string
}

func (r ScriptResult) passed() bool {
	return r.Broken == "" && r.Verdict != nil && r.Verdict.Severity == ""
}

// then returns the result after another run.
func (r ScriptResult) then(table *site.Script, exit command.Exit, err error) ScriptResult {
	if err != nil {
		return ScriptResult{Verdict: r.Verdict, Broken: text.Line(err.Error())}
	}
	if exit.Code == 0 {
		return ScriptResult{Verdict: &ScriptVerdict{}}
	}
	lines := saidLines(exit, table.ExitCodes)
	severity := table.Severity
	switch {
	case table.ExitCodes == site.Simple, exit.Code == nagiosCritical:
	case exit.Code == nagiosWarning:
		severity = check.Warning
	default:
		why := fmt.Sprint("it exited with ", exit.Code)
		if len(lines) > 0 {
			why += ": " + lines[0]
		}
		return ScriptResult{Verdict: r.Verdict, Broken: text.Line(why)}
	}
	status := fmt.Sprintf("%s exited with %d", table.Command[0], exit.Code)
	verdict := &ScriptVerdict{Severity: severity, Message: status, Evidence: []string{text.Line(status)}}
	if len(lines) > 0 {
		verdict.Message = lines[0]
		verdict.Evidence = append(verdict.Evidence, lines[1:]...)
	}
	return ScriptResult{Verdict: verdict}
}

// saidLines returns the first lines that are not blank, those of the standard output before those of the errors.
func saidLines(exit command.Exit, convention site.ExitCodes) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(exit.Stdout, "\ufeff") + "\n" + exit.Stderr) {
		if convention == site.Nagios {
			line, _, _ = strings.Cut(line, "|") // What follows the bar is data for graphs.
		}
		if line = text.Line(line); line != "" && len(lines) <= quotedLines {
			lines = append(lines, line)
		}
	}
	return lines
}
