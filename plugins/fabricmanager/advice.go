package fabricmanager

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
)

// startAgain is the way to start Fabric Manager that is safe on any node.
const startAgain = "`fabricwarden repair --strategy fabric-reset`"

// startCommand is a bare start where that is safe, or where no reset would be allowed once the versions match.
func (m *memory) startCommand(f facts) string {
	if f.mismatched() {
		f.installed = f.hardware.Driver.Version
	}
	if f.running() || (m.mayHaveConfigured(f) && vetoes(f) == nil) {
		return startAgain
	}
	return fmt.Sprintf("`systemctl reset-failed %[1]s; systemctl start %[1]s`", f.unit.Name)
}

func nextStep(o check.Observation) string {
	i := slices.IndexFunc(Conditions, func(c check.Condition) bool { return c.Code == o.Code })
	return cmp.Or(o.NextStep, Conditions[i].NextStep)
}

// withoutRepair is the next step where the agent may not reset the fabric.
func withoutRepair(o check.Observation, f facts) string {
	switch {
	case !strings.Contains(nextStep(o), "`fabricwarden repair"):
		return o.NextStep
	case f.config.Shared():
		return "See why with `journalctl -b -u nvidia-fabricmanager`. A hypervisor owns these GPUs, so the agent " +
			"does not reset them: stop the guests, and restart Fabric Manager as your platform prescribes."
	}
	return "Fabric Manager is not run by its unit here, so the agent cannot restart it. " +
		"Drain the node and reboot it."
}

// nameLocalThings puts this node's unit and files in the next steps, in place of the usual ones.
func nameLocalThings(found []check.Observation, f facts) {
	local := strings.NewReplacer(
		" nvidia-fabricmanager`", " "+strings.TrimSuffix(f.unit.Name, ".service")+"`",
		usualLog, cmp.Or(f.config.LogFile, usualLog), usualConfig, cmp.Or(f.config.File, usualConfig),
	)
	for i, o := range found {
		if step := local.Replace(nextStep(o)); step != nextStep(o) {
			found[i].NextStep = step
		}
	}
}

const (
	usualLog    = "/var/log/fabricmanager.log"
	usualConfig = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
)
