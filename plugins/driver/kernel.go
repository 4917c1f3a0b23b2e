package driver

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
)

// moduleLoad marks the kernel's message for a load of the driver. It is no condition.
const moduleLoad check.Code = "MODULE_LOAD"

const xidRecoveryAction = 154

var xids = map[int]check.Code{79: gpuLost.Code, 119: resetRequired.Code, 120: resetRequired.Code}

// newAction takes the number from an Xid 154, whose labels vary between drivers.
var newAction = regexp.MustCompile(`\bto +0x([[:xdigit:]]{1,4})\b`)

func classify(e kmsg.Event) check.Code {
	switch {
	case e.Kind == kmsg.ModuleLoaded:
		return moduleLoad
	case e.Kind == kmsg.OffBus:
		return gpuLost.Code
	case e.Kind != kmsg.Xid:
		return ""
	}
	if parts := newAction.FindStringSubmatch(e.Detail); e.Number == xidRecoveryAction && parts != nil {
		action, _ := strconv.ParseInt(parts[1], 16, 32)
		return needs(gpu.RecoveryAction(action))
	}
	return xids[e.Number]
}

func needs(action gpu.RecoveryAction) check.Code {
	switch {
	case action.NeedsReboot():
		return rebootRequired.Code
	case action.NeedsReset():
		return resetRequired.Code
	}
	return ""
}

var troubles = map[check.Code]string{
	gpuLost.Code: "has fallen off the bus", resetRequired.Code: "needs a reset", rebootRequired.Code: "needs the node to be rebooted",
}

func describe(e kmsg.Match) string {
	message := fmt.Sprintf("the GPU at %s %s", e.Address, troubles[e.Code])
	if e.Kind == kmsg.Xid {
		message += fmt.Sprintf(" (Xid %d)", e.Number)
	}
	return message
}
