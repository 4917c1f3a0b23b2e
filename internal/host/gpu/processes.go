package gpu

import "fmt"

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
func (g GPU) DeviceFile() string { return fmt.Sprint(DevicePrefix, g.Minor) }

// DevicePrefix begins the name of each GPU's file.
const DevicePrefix = "/dev/nvidia"
