package site_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	tables "github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/site"
)

func healthy() *facts.Snapshot {
	script := tables.NewScript("disk")
	script.Command = []string{"/opt/disk"}
	rule := tables.NewLogRule("mce")
	rule.Count = 2
	s := checktest.Board()
	s.Settings.Site = tables.Checks{Scripts: []*tables.Script{script}, LogRules: []*tables.LogRule{rule}}
	ran(s, facts.ScriptResult{Verdict: &facts.ScriptVerdict{}})
	return s
}

func ran(s *facts.Snapshot, result facts.ScriptResult) {
	s.Scripts = map[string]facts.Fact[facts.ScriptResult]{"disk": {Value: result}}
}

func matched(s *facts.Snapshot, ages ...time.Duration) {
	var lines []kmsg.Event
	for _, age := range ages {
		lines = append(lines, kmsg.Event{Line: "mce: [Hardware Error]", At: checktest.Now.Add(-age)})
	}
	s.Kernel.Value.Matches = map[string][]kmsg.Event{"mce": lines}
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, site.Define, healthy, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "a script has found a fault",
			Change: func(s *facts.Snapshot) {
				ran(s, facts.ScriptResult{Verdict: &facts.ScriptVerdict{Severity: check.Fatal, Message: "full"}})
			},
			Want: "SITE_SCRIPT disk",
		},
		{
			Name: "a script gives no answer",
			Change: func(s *facts.Snapshot) {
				ran(s, facts.ScriptResult{Broken: "it exited with 3"})
			},
			Want: "SITE_SCRIPT_BROKEN disk",
		},
		{
			Name: "the saved result stands until the script has run",
			Change: func(s *facts.Snapshot) {
				s.Scripts["disk"] = facts.Fact[facts.ScriptResult]{Err: facts.ErrPending}
			},
		},
		{
			Name: "a changed script is waited for",
			Change: func(s *facts.Snapshot) {
				s.Settings.Site.Scripts[0].Command = []string{"/opt/other"}
				s.Scripts["disk"] = facts.Fact[facts.ScriptResult]{Err: facts.ErrPending}
			},
			Want: "waiting script disk",
		},
		{
			Name: "a rule has matched as often as it must",
			Change: func(s *facts.Snapshot) {
				matched(s, time.Minute, time.Second)
			},
			Want: "SITE_LOG_RULE mce",
		},
		{
			Name: "one line is too few",
			Change: func(s *facts.Snapshot) {
				matched(s, time.Second)
			},
		},
		{
			Name: "one of two lines is older than the window",
			Change: func(s *facts.Snapshot) {
				matched(s, 2*time.Hour, time.Second)
			},
		},
		{
			Name: "the kernel log cannot be read",
			Change: func(s *facts.Snapshot) {
				s.Kernel.Err = errors.New("permission denied")
			},
			Want: "gap kernel-log",
		},
	})
}
