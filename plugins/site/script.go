package site

import (
	"cmp"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/internal/text"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

const (
	// firstRunWait is how long the node's verdict waits for a script that has not run in this boot. It is
	// just under the default interval, since only a poll ends the wait.
	firstRunWait = 25 * time.Second
	// savedText is how much of a message is saved, so that those of all scripts fit in a check's memory.
	savedText = 150
)

// savedResult stands in for a result from when the agent starts until the script has run again. Its texts are bytes,
// whose size in JSON does not depend on what they say.
type savedResult struct {
	Table    uint32         `json:"table"`
	Severity check.Severity `json:"severity,omitempty"`
	Message  []byte         `json:"message,omitempty"`
	Broken   []byte         `json:"broken,omitempty"`
}

func save(table uint32, r facts.ScriptResult) savedResult {
	short := func(s string) []byte { return []byte(strings.ToValidUTF8(s[:min(len(s), savedText)], "")) }
	verdict := cmp.Or(r.Verdict, &facts.ScriptVerdict{})
	return savedResult{
		Table:    table,
		Severity: verdict.Severity,
		Message:  short(verdict.Message),
		Broken:   short(r.Broken),
	}
}

func (s savedResult) restore() facts.ScriptResult {
	verdict := &facts.ScriptVerdict{Severity: s.Severity, Message: string(s.Message)}
	return facts.ScriptResult{Verdict: verdict, Broken: string(s.Broken)}
}

// scriptID changes with a script's command, and with the meaning of its exit codes.
func scriptID(table *site.Script) uint32 {
	return fingerprint(append([]string{string(table.ExitCodes), string(table.Severity)}, table.Command...)...)
}

// observeScript adds the findings of one [scripts.NAME] table to a report, and returns what is to be saved.
func (h *History) observeScript(
	table *site.Script, latest facts.Fact[facts.ScriptResult], saved savedResult,
	now check.Uptime, report *check.Report,
) savedResult {
	result := latest.Value
	before := saved.restore()
	switch {
	case latest.OK():
		result.Verdict = cmp.Or(result.Verdict, before.Verdict)
		saved = save(scriptID(table), result)
	case saved.Table == scriptID(table):
		result = before
	default:
		// A fault stands until a run passes, even if the table has changed since.
		result.Verdict = before.Verdict
		h.observeFirstRun(table, now, report)
	}
	if verdict := result.Verdict; verdict.Severity != "" {
		o := scriptObservation(table, scriptFails, verdict.Message)
		o.Severity = verdict.Severity
		o.Evidence = verdict.Evidence
		o.NextStep = text.Line(table.NextStep)
		report.Observations = append(report.Observations, o)
	}
	if result.Broken != "" {
		o := scriptObservation(table, scriptBroken, "the script "+table.Name+" gives no answer: "+result.Broken)
		o.Evidence = []string{text.Line("its program is " + table.Command[0])}
		report.Observations = append(report.Observations, o)
	}
	return saved
}

// observeFirstRun holds back the node's verdict for a while. After that the script is only listed as pending.
func (h *History) observeFirstRun(table *site.Script, now check.Uptime, report *check.Report) {
	if h.firstAsked == nil {
		h.firstAsked = map[string]check.Uptime{}
	}
	since := cmp.Or(h.firstAsked[table.Name], now)
	h.firstAsked[table.Name] = since
	unfinished := "the script " + table.Name + " has not finished its first run"
	if now.Sub(since) < firstRunWait {
		report.Gaps = append(report.Gaps, check.Gap{
			Source:   source.Script,
			Entities: []check.Entity{check.Entity(table.Name)},
			Reason:   unfinished,
			Waiting:  true,
		})
		return
	}
	o := scriptObservation(table, scriptBroken, unfinished)
	o.Rule = check.HoldFor(check.Exactly(table.Timeout))
	report.Observations = append(report.Observations, o)
}

func scriptObservation(table *site.Script, c check.Condition, message string) check.Observation {
	return check.Observation{
		Code: c.Code, Entity: check.Entity(table.Name), Kind: check.EntityDevice, Message: text.Line(message),
	}
}
