package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

func TestTheRungsOfAFinding(t *testing.T) {
	const fabric, reboot = "fabric-reset on node, ", "reboot on node, "
	for _, c := range []struct {
		entity  check.Entity
		finding status.Finding
		want    string
	}{
		{"dcgm.service", status.Finding{Remedy: check.StartUnit}, "start-unit on dcgm.service, "},
		{"fm.service", status.Finding{Remedy: check.StartUnit}, "start-unit on fm.service, " + fabric + reboot},
		{"fm.service", status.Finding{Remedy: check.Operator}, ""},
		{check.Node, status.Finding{Remedy: check.StartUnit}, ""},
		{"gpu1", status.Finding{Remedy: check.FabricReset}, fabric + reboot},
		{"gpu1", status.Finding{Remedy: check.GPUReset}, "gpu-reset on gpu1, " + reboot},
		{"gpu1", status.Finding{Remedy: check.Operator, Cure: check.CureBusReset}, "gpu-reset on gpu1, " + reboot},
		{"gpu1", status.Finding{Remedy: check.Operator, Cure: check.CureReboot}, reboot},
		{"gpu1", status.Finding{Remedy: check.Reboot}, reboot},
		{"gpu1", status.Finding{Remedy: check.Replace}, ""},
		{"gpu9", status.Finding{Remedy: check.GPUReset}, reboot},
	} {
		f := c.finding
		f.Key = status.Key{Code: "BAD", Entity: c.entity}
		f.Severity = check.Fatal
		in := recovery.Input{
			Units:   []check.ResetUnit{{Name: "fm.service", Role: check.RoleFabric}},
			Devices: []check.Device{{Entity: "gpu1"}},
		}
		in.Findings = []status.Finding{f}
		m := recovery.New(recovery.State{}, recovery.Settings{Allow: recovery.Names()})

		var got strings.Builder
		var ruledOut []check.Remedy
		for {
			rung, found := m.ForRequest(recovery.Request{}, in, ruledOut)
			if !found {
				break
			}
			fmt.Fprintf(&got, "%s on %s, ", rung.Strategy, rung.Target)
			ruledOut = append(ruledOut, rung.Strategy)
		}
		if got.String() != c.want {
			t.Errorf("%+v: got %q, want %q", f, got.String(), c.want)
		}
	}
}
