// Package platform finds NVIDIA's hardware and driver in /sys and /proc, without calling the driver.
package platform

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"syscall"
)

const (
	pciDevices    = "sys/bus/pci/devices"
	module        = "sys/module/nvidia"
	procVersion   = "proc/driver/nvidia/version"
	procSwitches  = "proc/driver/nvidia-nvswitch/devices"
	operatorRoot  = "run/nvidia/driver"
	nvidiaVendor  = "0x10de"
	classDisplay  = "0x03"
	classNVSwitch = "0x0680"
)

// Bus is what is on PCI. Addresses are sorted, and in the kernel's form: 0000:1b:00.0.
type Bus struct {
	GPUs, Switches []string
	// PassedThrough are GPUs and switches that belong to a virtual machine.
	PassedThrough []string
}

// ScanBus lists NVIDIA's devices. It reads only what the kernel has cached, so a dead device cannot stall it.
func ScanBus(files fs.FS) (Bus, error) {
	entries, err := fs.ReadDir(files, pciDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Bus{}, fmt.Errorf("cannot list PCI devices: %w", err)
	}
	var bus Bus
	for _, entry := range entries {
		address, dir := entry.Name(), path.Join(pciDevices, entry.Name())
		if read(files, dir+"/vendor") != nvidiaVendor || exists(files, dir+"/physfn") {
			continue
		}
		class, uevent := read(files, dir+"/class"), read(files, dir+"/uevent")
		isGPU, isSwitch := strings.HasPrefix(class, classDisplay), strings.HasPrefix(class, classNVSwitch)
		switch {
		case !isGPU && !isSwitch:
		case strings.Contains(uevent, "vfio") || strings.Contains(uevent, "DRIVER=pci-stub"):
			bus.PassedThrough = append(bus.PassedThrough, address)
		case isGPU:
			bus.GPUs = append(bus.GPUs, address)
		default:
			bus.Switches = append(bus.Switches, address)
		}
	}
	return bus, nil
}

// Bridges finds the adapters through which a B200 or B300 board manages its switches, which are not on PCI.
// Reading an adapter's VPD is slow, so it remembers each answer.
type Bridges map[string]bool

// Present reports whether there is such an adapter.
func (b Bridges) Present(files fs.FS) bool {
	adapters, _ := fs.Glob(files, "sys/class/infiniband/*")
	for _, adapter := range adapters {
		if _, known := b[adapter]; !known {
			if vpd, err := fs.ReadFile(files, adapter+"/device/vpd"); err == nil {
				b[adapter] = bytes.Contains(vpd, []byte("SW_MNG"))
			}
		}
		if b[adapter] {
			return true
		}
	}
	return false
}

// Driver is the state of the kernel module.
type Driver struct {
	Loaded  bool
	Version string
	// Instance changes each time that the module is loaded.
	Instance string
	// Switches is how many the driver has taken on, or -1 if it does not say.
	Switches int
	// InContainer says that the GPU operator provides the driver. Library is then the NVML that matches it.
	InContainer bool
	Library     string
}

// Version matches a driver version, which has two parts or three.
var Version = regexp.MustCompile(`\b\d{3,}\.\d+(?:\.\d+)?\b`)

// ReadDriver looks at the module.
func ReadDriver(files fs.FS) Driver {
	driver := Driver{Switches: -1, Version: Version.FindString(read(files, module+"/version"))}
	if driver.Version == "" {
		driver.Version = Version.FindString(read(files, procVersion))
	}
	driver.Loaded, driver.Instance = driver.Version != "", driver.Version
	if info, err := fs.Stat(files, module); err == nil {
		driver.Loaded = true
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			driver.Instance += fmt.Sprintf("/%d", stat.Ino)
		}
	}
	if switches, err := fs.ReadDir(files, procSwitches); err == nil {
		driver.Switches = len(switches)
	}
	if entries, _ := fs.ReadDir(files, operatorRoot); len(entries) > 0 {
		driver.InContainer = true
		for _, dir := range []string{"usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib64"} {
			if library := path.Join(operatorRoot, dir, "libnvidia-ml.so.1"); exists(files, library) {
				driver.Library = "/" + library
			}
		}
	}
	return driver
}

// ModuleLoaded reports whether a kernel module is loaded.
func ModuleLoaded(files fs.FS, name string) bool { return exists(files, "sys/module/"+name) }

var address = regexp.MustCompile(`^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2})(\.[0-7])?$`)

// Address converts a PCI address as NVML, an Xid line or lspci prints it to the kernel's form.
func Address(s string) (string, bool) {
	parts := address.FindStringSubmatch(strings.ToLower(strings.TrimSpace(s)))
	if parts == nil {
		return "", false
	}
	if parts[3] == "" {
		parts[3] = ".0"
	}
	return fmt.Sprintf("%04s:%s%s", strings.TrimLeft(parts[1], "0"), parts[2], parts[3]), true
}

// BootID changes at each boot.
func BootID(files fs.FS) string { return read(files, "proc/sys/kernel/random/boot_id") }

func read(files fs.FS, name string) string {
	content, _ := fs.ReadFile(files, name)
	return strings.TrimSpace(string(content))
}

func exists(files fs.FS, name string) bool {
	_, err := fs.Stat(files, name)
	return err == nil
}
