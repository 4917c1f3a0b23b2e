package fabricmanager

import (
	"fmt"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// vetoes forbids the repairs that could not work on this node, or would leave it without a Fabric Manager.
func vetoes(v view) []check.Veto {
	if v.config.Shared() {
		reason := "Fabric Manager is in FABRIC_MODE " + v.config.Mode + ", where a hypervisor owns the GPUs"
		return []check.Veto{
			{Remedy: check.FabricReset, Reason: reason, Unsupported: true},
			{Remedy: check.GPUReset, Reason: reason, Unsupported: true},
			{Remedy: check.Reboot, Reason: reason, Unsupported: true},
		}
	}
	reason := whyNoReset(v)
	if reason == "" {
		return nil
	}
	// While the mode is in doubt the node may be a hypervisor, so nothing stronger is tried either.
	inDoubt := v.ours() && v.unit.Load == unit.Loaded && v.config.Doubt != ""
	return []check.Veto{{Remedy: check.FabricReset, Reason: reason, Unsupported: !inDoubt}}
}

func whyNoReset(v view) string {
	switch {
	case !v.ours():
		return "Fabric Manager is not run by " + v.unit.Name
	case v.unit.Load != unit.Loaded:
		return fmt.Sprintf("%s is %s", v.unit.Name, v.unit.Load)
	case v.config.Doubt != "":
		return "Fabric Manager's configuration is unknown, and so is its FABRIC_MODE: " + v.config.Doubt
	case v.installed == "" || v.hardware.Driver.Version == "":
		return "the versions of Fabric Manager and the driver cannot both be read"
	case v.mismatched():
		driver := v.hardware.Driver.Version
		return fmt.Sprintf("Fabric Manager %s would not start again with driver %s", v.installed, driver)
	}
	return ""
}
