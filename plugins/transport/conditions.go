package transport

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// noFabric are the causes for which links are not trained or cannot carry traffic.
var noFabric = []check.Code{
	"FABRIC_MANAGER_NOT_RUNNING", "FABRIC_MANAGER_START_STUCK", "FABRIC_MANAGER_FLAPPING", "FM_UNRESPONSIVE",
	"FABRIC_MANAGER_NOT_INSTALLED", "FABRIC_MANAGER_MASKED", "FABRIC_MANAGER_CONFIG_FAILED",
	"FM_NOT_STARTED", "FM_REGISTRATION_STUCK", "FM_FABRIC_ERROR", "NVSWITCH_MISSING", "NVSWITCH_FATAL_ERROR",
	"NVLINK_FATAL_ERROR", "GPU_LOST", "GPU_RESET_REQUIRED", "NODE_REBOOT_REQUIRED",
}

const resetStep = "Once no job uses the GPUs, run `fabricwarden repair`. If it returns, send `fabricwarden report` to the vendor."

var (
	linkDown = check.Condition{
		Code: "NVLINK_DOWN", Severity: check.Fatal, Rule: check.HoldFor(check.Stuck), Remedy: check.FabricReset, CausedBy: noFabric,
		Meaning:  "A GPU has fewer NVLinks up than it should. Collectives run slowly or fail.",
		Evidence: "Fewer active links than were declared or seen before, or than its peers on the same switches have.",
		NextStep: "See which with `nvidia-smi nvlink -s`. " + resetStep,
	}
	p2pUnavailable = check.Condition{
		Code: "P2P_UNAVAILABLE", Severity: check.Fatal, Rule: check.HoldFor(check.Stuck), Remedy: check.FabricReset,
		CausedBy: slices.Concat(noFabric, []check.Code{"NVLINK_DOWN"}),
		Meaning:  "GPUs whose links are up cannot reach each other over NVLink. NCCL falls back to PCIe, many times slower.",
		Evidence: "NVML reads NVLink peer access as unsupported.",
		NextStep: "See the pairs with `nvidia-smi topo -p2p n`. " + resetStep,
	}
	linkFatal = check.Condition{
		Code: "NVLINK_FATAL_ERROR", Severity: check.Fatal, Rule: check.Latch(), Remedy: check.FabricReset,
		CausedBy: []check.Code{"GPU_LOST"},
		Meaning:  "A GPU reported a fatal error on an NVLink.",
		Evidence: "Xid 74, or one of 144 to 150, that the driver labels fatal.",
		NextStep: resetStep,
	}
)

// Conditions are all that the plugin reports.
var Conditions = []check.Condition{linkDown, p2pUnavailable, linkFatal}
