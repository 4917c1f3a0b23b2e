package hardware

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/e2e/hardware/recording"
)

const pciDevices = "sys/bus/pci/devices"

// missingSysfs returns the files, with their content, that a host has for these GPUs and a sandbox such as gVisor
// lacks. Without them the product rightly finds no GPU or no driver, and calls neither NVML nor CUDA.
// It tests only whether paths exist, so it cannot hide a mistake in how the product reads them.
func missingSysfs(root fs.FS, query recording.Query) map[string]string {
	exists := func(name string) bool {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	missing := map[string]string{}
	for _, g := range query.GPUs {
		if dir := path.Join(pciDevices, g.Address()); !exists(dir) {
			missing[dir+"/vendor"] = "0x10de"
			missing[dir+"/class"] = "0x030200"
		}
	}
	if !exists("sys/module/nvidia") && !exists("proc/driver/nvidia/version") {
		missing["sys/module/nvidia/version"] = query.Driver
	}
	return missing
}

// unlistedGPUs returns the GPUs that are on PCI and not in nvidia-smi. A container sees all of its host's PCI
// devices but gets only some GPUs, and the product would take the others for lost.
func unlistedGPUs(root fs.FS, query recording.Query) []string {
	var unlisted []string
	devices, _ := fs.ReadDir(root, pciDevices)
	for _, device := range devices {
		starts := func(file, prefix string) bool {
			content, _ := fs.ReadFile(root, path.Join(pciDevices, device.Name(), file))
			return strings.HasPrefix(string(content), prefix)
		}
		listed := slices.ContainsFunc(query.GPUs, func(g recording.QueriedGPU) bool {
			return g.Address() == device.Name()
		})
		if starts("vendor", "0x10de") && starts("class", "0x03") && !listed {
			unlisted = append(unlisted, device.Name())
		}
	}
	return unlisted
}
