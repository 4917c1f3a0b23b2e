package hardware

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/probe"
)

func TestWhichRunsOfAcceptPass(t *testing.T) {
	for name, c := range map[string]struct {
		part   part
		hidden bool
		want   string
	}{
		"no multicast on this board": {part{"multicast", "one GPU", probe.NotApplicable}, false, ""},
		"multicast did not run":      {part{"multicast", "no slot is free", probe.NotRun}, false, "multicast: not run"},
		"no kernel log":              {part{"xids", "cannot read the kernel log", probe.NotRun}, false, ""},
		"an Xid":                     {part{"xids", "in the kernel log", probe.Failed}, false, "xids: failed"},
		"hidden GPUs":                {part{"board", "ignored", probe.Failed}, true, ""},
		"a missing GPU":              {part{"board", "missing", probe.Failed}, false, "board: failed"},
		"bad memory":                 {part{"memory", "differs", probe.Failed}, true, "memory: failed"},
	} {
		parts := []part{c.part}
		for _, name := range acceptedParts {
			parts = append(parts, part{Name: name, Result: probe.Passed})
		}
		got := strings.Join(acceptProblems(parts, []*regexp.Regexp{kernelLog}, c.hidden), "; ")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := acceptProblems(nil, nil, false); len(got) != len(acceptedParts) {
		t.Errorf("with no parts at all, got %q", got)
	}
}
