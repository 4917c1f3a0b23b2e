package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// ProcessLists says which processes have a compute or graphics context on each GPU, according to NVML.
// A process that only has a device file open is not listed, so the lists cannot show that a reset is possible.
type ProcessLists struct {
	// Init is the result of starting NVML.
	Init Return `json:"init,omitempty"`
	// GPUs is keyed by PCI address. A GPU that NVML cannot open is missing.
	GPUs map[string]ProcessList `json:"gpus,omitempty"`
}

// ProcessList is the list of one GPU. If Err is set, it may be incomplete.
type ProcessList struct {
	// PIDs may be those of the host, which mean nothing inside a container.
	PIDs []int  `json:"pids,omitempty"`
	Err  Return `json:"error,omitempty"`
}

// DeviceFile is the GPU's own file in /dev.
func (g GPU) DeviceFile() string { return fmt.Sprint(devicePrefix, g.Minor) }

const devicePrefix = "/dev/nvidia"

// HeldBy reports whether a process has the GPU's device file open.
func (g GPU) HeldBy(h proc.Holder) bool { return slices.Contains(h.Devices, g.DeviceFile()) }

// DeviceFiles lists the files of single GPUs that a process has open.
func DeviceFiles(h proc.Holder) []string {
	return slices.DeleteFunc(slices.Clone(h.Devices), func(file string) bool {
		_, err := strconv.ParseUint(strings.TrimPrefix(file, devicePrefix), 10, 32)
		return err != nil
	})
}

// IsDaemon tells the programs that hold every GPU open and run nothing on one, wherever they are started from.
func IsDaemon(id proc.Identity) bool {
	return slices.ContainsFunc([]string{fm.Daemon, "nvidia-persistenced", "nvidia-imex", "nv-hostengine"}, id.Runs)
}

// InUse says what a process holds. It names GPUs where it can, since /dev/nvidia3 is not always gpu3.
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
