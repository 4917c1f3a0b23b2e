package kmsg

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabricwarden/fabricwarden/internal/host/journal"
)

func TestJournalEntriesOfEveryShape(t *testing.T) {
	const output = `
{"_SOURCE_MONOTONIC_TIMESTAMP":"1","SYSLOG_FACILITY":"0","SYSLOG_IDENTIFIER":"kernel","MESSAGE":"NVRM: Xid"}
{"_SOURCE_MONOTONIC_TIMESTAMP":"2","SYSLOG_FACILITY":"1","SYSLOG_IDENTIFIER":"NVRM","MESSAGE":"Xid"}
{"_SOURCE_MONOTONIC_TIMESTAMP":"3","SYSLOG_FACILITY":"3","SYSLOG_IDENTIFIER":"NVRM","MESSAGE":"Xid"}
{"_SOURCE_MONOTONIC_TIMESTAMP":"4","SYSLOG_FACILITY":"0","MESSAGE":[78,255]}
{"_SOURCE_MONOTONIC_TIMESTAMP":"5","SYSLOG_FACILITY":"0","MESSAGE":null}
{"__MONOTONIC_TIMESTAMP":"6","MESSAGE_ID":"` + missedID + `","MESSAGE":"Missed 9 kernel messages"}
`
	var got []Entry
	err := journal.Decode(strings.NewReader(output), func(r journal.Record) bool {
		got = append(got, entryOf(r))
		return true
	})
	want := []Entry{
		{Stamp: 1, Line: "NVRM: Xid"}, {Stamp: 2, Line: "NVRM: Xid"}, {Stamp: 3},
		{Stamp: 4, Line: "N\xff"}, {Stamp: 5}, {Stamp: 6, Overrun: true},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
