package pcie

import (
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

var (
	degraded = check.Condition{
		Code: "PCIE_LINK_DEGRADED", Severity: check.Warning, Rule: check.HoldFor(check.Stuck), Remedy: check.Operator,
		CausedBy: []check.Code{"GPU_LOST"},
		Sources:  source.Of(source.NVML, source.PCIeLinks),
		Meaning: "The PCIe link of a GPU or an RDMA adapter, or one above it, is narrower or slower than " +
			"both its ends can be. Every job that uses the device waits for it.",
		Evidence: "NVML for a GPU's own link, and sysfs for the others. An idle GPU lowers its link, so it is judged " +
			"only under load, and the finding stands while it is idle. " +
			"A link above several devices is reported once. " +
			"In a virtual machine, a GPU is compared with the best seen on it and on the others of its model.",
		NextStep: "Compare LnkCap with LnkSta in `lspci -vv -s ADDRESS`. Power-cycle the node when it is free, " +
			"and if the link stays so, have the card, its riser or its cable reseated. If it is built that way, " +
			"add the address to ignore under [checks.pcie], and run `systemctl reload fabricwarden`.",
	}
	errorsRising = check.Condition{
		Code: "PCIE_ERRORS_RISING", Severity: check.Warning, Rule: check.Repeat(1, time.Hour), Remedy: check.Operator,
		CausedBy: []check.Code{"GPU_LOST"},
		Sources:  source.Of(source.NVML, source.PCIeLinks),
		Meaning:  "A PCIe link to a GPU or an RDMA adapter is losing packets. The device is often lost next.",
		Evidence: "Replays or corrected AER errors rise faster than one bit in 10^12 explains " +
			"(31 a minute on Gen5 x16), or there is a new uncorrected AER error. " +
			"Totals never count, nor what a reset causes.",
		NextStep: "See the kinds of error with `dmesg | grep AER` and `lspci -vv -s ADDRESS`. " +
			"If they keep coming, have the card, its riser or its cable reseated.",
	}
)

// Conditions are all that the plugin reports.
var Conditions = []check.Condition{degraded, errorsRising}
