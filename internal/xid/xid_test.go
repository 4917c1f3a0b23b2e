package xid_test

import (
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/xid"
)

func TestTheCatalogueHasEachNumberOnce(t *testing.T) {
	rows := map[int]int{}
	for _, row := range xid.Catalogue {
		for _, number := range row.Numbers {
			rows[number]++
		}
	}
	const last = 176
	for number := 1; number <= last; number++ {
		if rows[number] != 1 {
			t.Errorf("Xid %d has %d rows", number, rows[number])
		}
	}
}

func TestWhatEachNumberRaises(t *testing.T) {
	for want, numbers := range map[check.Code][]int{
		"": {
			8, 11, 13, 14, 25, 31, 32, 37, 38, 39, 40, 41, 43, 44, 45, 60, 66, 67, 68, 69, 70, 71, 72, 75, 76, 77, 80,
			82, 83, 84, 85, 86, 88, 89, 92, 93, 96, 105, 106, 107, 108, 121, 126, 135, 137, 139, 141, 152, 153, 157,
			160, 161, 162, 163, 171, 172, 174, 176,
		},
		xid.ResetRequired:  {46, 62, 109, 110, 119, 120, 136, 143, 155, 156, 158, 159, 173},
		xid.MemoryError:    {48, 95, 140},
		xid.MemoryFailed:   {64},
		xid.RemapPending:   {63},
		xid.GPULost:        {79},
		xid.RebootRequired: {151},
		xid.Unrecognised:   {0, 1, 54, 61, 78, 138, 142, 164, 170, 175, 177, 999},
	} {
		for _, number := range numbers {
			if got := xid.Overrides(nil).Lookup(number).Code("any text"); got != want {
				t.Errorf("Xid %d raises %q, want %q", number, got, want)
			}
		}
	}
}

func TestXid109IsLeftToADriverThatHasRecoveryActions(t *testing.T) {
	for _, c := range []struct {
		driver    string
		overrides xid.Overrides
		want      check.Code
	}{
		{"", nil, xid.ResetRequired},
		{"560.35.05", nil, xid.ResetRequired},
		{"565.57.01", nil, ""},
		{"1000.1", nil, ""},
		{"580.95.05", xid.Overrides{109: "reset"}, xid.ResetRequired},
		{"535.261.03", xid.Overrides{109: "ignore"}, ""},
	} {
		if got := c.overrides.Lookup(109).CodeUnder(c.driver, ""); got != c.want {
			t.Errorf("driver %q with %v: got %q, want %q", c.driver, c.overrides, got, c.want)
		}
	}
}

func TestLinesThatAreDecoded(t *testing.T) {
	for _, c := range []struct {
		number int
		detail string
		want   check.Code
	}{
		{74, "NVLink: fatal error detected on link 3(0x10000, 0x0, 0x0)", xid.LinkFatal},
		{74, "NVLink: non-fatal error detected on link 3(0x0, 0x4)", ""},
		{74, "NVLink: MINION Link 2 did not train", xid.Unrecognised},
		{94, "Contained: SM (0x1). RST: No, D-RST: No", xid.Contained},
		{94, "Ch 00000008", xid.Contained},
		{94, "Contained: SM (0x1). RST: Yes, D-RST: No", xid.ResetRequired},
		{94, "Contained: SM (0x1). RST: No, D-RST: Yes", xid.ResetRequired},
		{144, "SAW_MVB Fatal XC0 i0 Link 00 (0x00000021 0x00000002)", xid.LinkFatal},
		{145, "RLW_SRC_TRACK Nonfatal XC1 i0 Link 10 (0x00000007 0x00000004)", ""},
		{149, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 00 (0x025001c6 0x00000000)", xid.LinkFatal},
		{149, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 00 (0x026001c6 0x00000000)", ""},
		{149, "NETIR_LINK_DOWN Fatal XC0 i0 Link 00 (0x028001c6 0x00000000)", ""},
		{146, "TLW_RX Fatal XC0 i0 Link 00 (0x026001c6 0x00000000)", xid.LinkFatal},
		{150, "MSE Degraded Fatal XC0 i0 Link -1 (0x00000000)", xid.LinkFatal},
		{147, "TREX Fatal, in a form that no driver has yet", xid.LinkFatal},
		{147, "a form with no label", xid.Unrecognised},
		{154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", ""},
		{154, "GPU recovery action changed from 0x0 (None) to 0x5 (Recover IMEX Domain)", ""},
		{154, "GPU recovery action changed from 0x0 (None) to 0x6 (Bus Reset)", xid.ResetRequired},
		{154, "GPU recovery action changed from 0x0 (None) to 0x7 (System Reboot)", xid.RebootRequired},
		{154, "GPU recovery action changed from 0x0 (None) to 0x8 (Something New)", xid.Unrecognised},
	} {
		if got := xid.Overrides(nil).Lookup(c.number).Code(c.detail); got != c.want {
			t.Errorf("Xid %d, %s: raises %q, want %q", c.number, c.detail, got, c.want)
		}
	}
}

func TestAnOverrideThatAgreesWithTheTableKeepsItsCode(t *testing.T) {
	site := xid.Overrides{48: "reset", 79: "reboot", 63: "reset", 149: "ignore"}
	for number, want := range map[int]check.Code{48: xid.MemoryError, 79: xid.GPULost, 63: xid.ResetRequired, 149: ""} {
		if got := site.Lookup(number).Code("NETIR Fatal XC0 i0 Link 00"); got != want {
			t.Errorf("Xid %d raises %q, want %q", number, got, want)
		}
	}
}
