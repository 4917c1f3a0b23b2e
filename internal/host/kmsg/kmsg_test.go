package kmsg_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

type ring []string

func (r *ring) Drain(each func([]byte)) error {
	for _, record := range *r {
		each([]byte(record))
	}
	*r = nil
	return nil
}

func (*ring) Follow(context.Context, func()) {}

func follow(r *ring) *kmsg.Log {
	return kmsg.NewLog(r, clock.System{}, func(e kmsg.Event) check.Code { return check.Code(fmt.Sprint(e.Kind, ":", e.Number)) })
}

var records = map[string]string{
	"4,1,5,-;NVRM: Xid (PCI:0000:91:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n SUBSYSTEM=pci\n": "1:79 0000:91:00.0 GPU has fallen off the bus.",
	"4,1,5,-,caller=T9;NVRM: Xid (0000:3B:00): 79, GPU has fallen off the bus.":                                              "1:79 0000:3b:00.0 GPU has fallen off the bus.",
	"12,1,5,-;NVRM: Xid (PCI:0019:01:00 GPU-I:05): 119, pid=7, name=a b, Timeout":                                            "1:119 0019:01:00.0 Timeout",
	"4,1,5,-;nvidia-nvswitch3: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48":                                               "2:20034 0000:06:00.0 Fatal, Link 48",
	"4,1,5,-;NVRM: GPU 0000:1b:00.0: GPU has fallen off the bus.":                                                            "3:0 0000:1b:00.0 ",
	"4,1,5,-;NVRM: GPU at PCI:0000:1b:00: GPU-5eed":                                                                          "",
	"30,1,5,-;NVRM: Xid (PCI:0000:91:00): 79, from a daemon's facility":                                                      "",
	"5,1,5,-;audit: name=\"NVRM: Xid (PCI:0000:91:00): 79, a file of a user's\"":                                             "",
	"4;NVRM: Xid (PCI:0000:91:00): 79, a broken header":                                                                      "",
}

func TestRecords(t *testing.T) {
	for record, want := range records {
		var got string
		matches, _, _ := follow(&ring{record}).Read(0)
		for _, m := range matches {
			got += fmt.Sprint(m.Code, " ", m.Address, " ", m.Detail)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", record, got, want)
		}
	}
}

func xid(seq, bus, number int) string {
	return fmt.Sprintf("4,%d,5,-;NVRM: Xid (PCI:0000:%02x:00): %d, trouble", seq, bus%256, number)
}

func TestTheCursorSkipsWhatWasDeliveredAndALostLookLosesNothing(t *testing.T) {
	log := follow(&ring{xid(7, 1, 79), xid(9, 2, 79)})
	for range 2 {
		if matches, cursor, _ := log.Read(8); len(matches) != 1 || matches[0].Seq != 9 || cursor != 10 {
			t.Errorf("got %v and cursor %d", matches, cursor)
		}
	}
}

func TestABurstLeavesLittleBehind(t *testing.T) {
	var burst ring
	for i := range 100_000 {
		burst = append(burst, xid(i, i, i))
	}
	log := follow(&burst)
	if matches, _, _ := log.Read(0); len(matches) != 128 || len(log.Counts(kmsg.Xid)) != 24 {
		t.Errorf("%d events and %d counters are kept", len(matches), len(log.Counts(kmsg.Xid)))
	}
}

func FuzzRecords(f *testing.F) {
	for record := range records {
		f.Add(record, "4,2,6,-;NVRM: fallen off the bus \xff\x1b")
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		matches, _, _ := follow(&ring{first, second}).Read(0)
		for _, m := range matches {
			if m.Line != text.Line(m.Line) || m.At <= 0 || (m.Address == "" && m.Kind != kmsg.ModuleLoaded) {
				t.Errorf("%+v", m)
			}
		}
	})
}
