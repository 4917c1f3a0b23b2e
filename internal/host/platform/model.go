package platform

import (
	"bufio"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/sysfs"
)

// DeviceID is a GPU's PCI device id as sysfs gives it, such as 0x2330. It is empty if it cannot be read.
type DeviceID string

// Model is what a board of one GPU model is built with. The zero Model is one that the table lacks.
type Model struct {
	Name string
	// Links is how many NVLinks each GPU has up. Switches is how many an 8-GPU board has on PCI.
	Links, Switches int
}

var models = map[DeviceID]Model{
	"0x20b0": {"A100 SXM", 12, 6},
	"0x20b2": {"A100 SXM", 12, 6},
	"0x20f3": {"A800 SXM", 8, 6},
	"0x2330": {"H100 SXM", 18, 4},
	"0x2335": {"H200", 18, 4},
	"0x2324": {"H800", 8, 4},
	"0x2329": {"H20", 18, 4},
	"0x232c": {"H20", 18, 4},
	"0x2901": {"B200", 18, 0},
	"0x3182": {"B300", 18, 0},
}

// Model looks the id up in the table of boards.
func (id DeviceID) Model() Model { return models[id] }

// OnTray reports whether the GPU is a GB200 or GB300, whose fabric spans a rack.
func (id DeviceID) OnTray() bool { return id == "0x2941" || id == "0x31c2" }

// IsGuest reports whether the node is a virtual machine. x86 has a CPU flag for that, and Arm only the firmware's word.
func IsGuest(files fs.FS) bool {
	if product := sysfs.Text(files, "sys/class/dmi/id/product_name"); strings.Contains(product, "Virtual Machine") {
		return true
	}
	return hasCPUFlag(files, "hypervisor")
}

// IsConfidential reports whether the kernel runs as a guest of Intel's TDX or AMD's SEV-SNP. The CPU flag sev_snp does
// not tell that, since hosts have it too.
func IsConfidential(files fs.FS) bool {
	return hasCPUFlag(files, "tdx_guest") || sysfs.Exists(files, "sys/devices/platform/sev-guest")
}

func hasCPUFlag(files fs.FS, flag string) bool {
	file, err := files.Open("proc/cpuinfo")
	if err != nil {
		return false
	}
	defer file.Close()
	// The first CPU is enough. The kernel makes the text of each only as it is read.
	const firstCPU = 8 << 10
	for lines := bufio.NewScanner(io.LimitReader(file, firstCPU)); lines.Scan(); {
		if words := strings.Fields(lines.Text()); len(words) > 0 && words[0] == "flags" {
			return slices.Contains(words, flag)
		}
	}
	return false
}
