package nvswitch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// harmful are the ranges of SXids that break traffic whatever their label says.
var harmful = [][2]int{
	{10003, 10003}, {12020, 12020}, {22003, 22003}, {22011, 22011}, {23001, 23017},
	{11004, 11004}, {12028, 12028}, {19084, 19084},
}

func classify(e kmsg.Event) check.Code {
	if e.Kind != kmsg.SXid || e.Continues() {
		return ""
	}
	listed := slices.ContainsFunc(harmful, func(r [2]int) bool { return r[0] <= e.Number && e.Number <= r[1] })
	if listed || strings.HasPrefix(strings.ToLower(e.Detail), "fatal") {
		return switchFatal.Code
	}
	return ""
}

// countSwitches compares the switches with those declared or known, and returns those to know from now on.
func countSwitches(h board.Hardware, declared int, known []string) ([]check.Observation, []string) {
	gone := slices.DeleteFunc(slices.Clone(known), func(address string) bool {
		return slices.Contains(h.Switches, address) || slices.Contains(h.PassedThrough, address)
	})
	if len(gone) == 0 || len(h.Switches) >= len(known) {
		known, gone = h.Switches, nil
	}
	expected := cmp.Or(declared, len(known))
	switch {
	case h.Bridged: // its switches are not on PCI, and cannot be counted
	case len(h.Switches) < expected && (len(known) > 0 || h.Driver.Switches <= 0): // some nodes show them only through the driver
		o := check.Observation{
			Code: switchMissing.Code, Message: fmt.Sprintf("%d of %d NVSwitches are on PCI", len(h.Switches), expected),
			Evidence: []string{"present: " + cmp.Or(strings.Join(h.Switches, ", "), "none")},
		}
		if len(gone) > 0 {
			o.Evidence = append(o.Evidence, "missing: "+strings.Join(gone, ", "))
		}
		return []check.Observation{o}, known
	case h.Driver.Switches >= 0 && h.Driver.Switches < expected:
		return []check.Observation{{
			Code: switchMissing.Code, Rule: check.HoldFor(check.Stuck),
			Message:  fmt.Sprintf("the driver has taken on %d of %d NVSwitches", h.Driver.Switches, expected),
			Evidence: []string{"entries in /proc/driver/nvidia-nvswitch/devices"},
		}}, known
	}
	return nil, known
}
