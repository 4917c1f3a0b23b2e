package site

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	// quotedLines is how many lines after a script's first are evidence.
	quotedLines = 8
	// savedText is how much of a message is saved, so that those of all scripts fit in a check's memory.
	savedText = 150
)

// verdict is what a script says of the node. Its severity is empty if all is well.
type verdict struct {
	severity check.Severity
	message  string
	evidence []string
}

// result is what is known after a run. A broken run leaves the verdict of the run before.
type result struct {
	// verdict is nil until a run has given one.
	verdict *verdict
	broken  string
}

func (r result) passed() bool { return r.broken == "" && r.verdict != nil && r.verdict.severity == "" }

// then is the result after another run.
func (r result) then(table *site.Script, exit command.Exit, err error) result {
	if err != nil {
		return result{r.verdict, text.Line(err.Error())}
	}
	lines := saidLines(exit, table.ExitCodes)
	status := fmt.Sprintf("%s exited with %d", table.Command[0], exit.Code)
	v := verdict{severity: table.Severity, message: status, evidence: []string{text.Line(status)}}
	if len(lines) > 0 {
		v.message, v.evidence = lines[0], append(v.evidence, lines[1:]...)
	}
	const nagiosWarning, nagiosCritical = 1, 2
	switch {
	case exit.Code == 0:
		v = verdict{}
	case table.ExitCodes == site.Simple || exit.Code == nagiosCritical:
	case exit.Code == nagiosWarning:
		v.severity = check.Warning
	default:
		why := fmt.Sprint("it exited with ", exit.Code)
		if len(lines) > 0 {
			why += ": " + lines[0]
		}
		return result{r.verdict, text.Line(why)}
	}
	return result{verdict: &v}
}

// saidLines returns the first lines that are not blank, those of the standard output before those of the errors.
func saidLines(exit command.Exit, convention site.ExitCodes) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(exit.Stdout, "\ufeff") + "\n" + exit.Stderr) {
		if convention == site.Nagios {
			line, _, _ = strings.Cut(line, "|") // what follows is data for graphs
		}
		if line = text.Line(line); line != "" && len(lines) <= quotedLines {
			lines = append(lines, line)
		}
	}
	return lines
}

// savedResult stands in for a result from when the agent starts until the script has run again. Its texts are bytes,
// whose size in JSON does not depend on what they say.
type savedResult struct {
	Table    uint32         `json:"table"`
	Severity check.Severity `json:"severity,omitempty"`
	Message  []byte         `json:"message,omitempty"`
	Broken   []byte         `json:"broken,omitempty"`
}

func (r result) save(table uint32) savedResult {
	v := cmp.Or(r.verdict, &verdict{})
	short := func(s string) []byte { return []byte(strings.ToValidUTF8(s[:min(len(s), savedText)], "")) }
	return savedResult{table, v.severity, short(v.message), short(r.broken)}
}

func (s savedResult) restore() result {
	return result{&verdict{severity: s.Severity, message: string(s.Message)}, string(s.Broken)}
}
