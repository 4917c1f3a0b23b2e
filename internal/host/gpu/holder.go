package gpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// HeldBy reports whether a process has the GPU's device file open.
func (g GPU) HeldBy(h proc.Holder) bool {
	return slices.Contains(h.Devices, fmt.Sprintf("/dev/nvidia%d", g.Minor))
}

// InUse says what a process holds, by the GPUs' names where it can: the number of a device file is not always the GPU's.
func (s Snapshot) InUse(h proc.Holder, devices []check.Device) string {
	var held []string
	for _, d := range devices {
		if slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.Address == d.Address && g.HeldBy(h) }) {
			held = append(held, string(d.Entity))
		}
	}
	if held == nil {
		held = h.Devices
	}
	verb := "is"
	if len(held) > 1 {
		verb = "are"
	}
	reason := fmt.Sprintf("%s %s in use by pid %d (%s)", strings.Join(held, ", "), verb, h.PID, h.Name)
	if h.Unit != "" {
		reason += " in " + h.Unit
	}
	return reason
}
