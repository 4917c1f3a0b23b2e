package platform

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	pciDevices    = "sys/bus/pci/devices"
	nvidiaVendor  = "0x10de"
	classDisplay  = "0x03"
	classNVSwitch = "0x0680"
)

// Bus is what is on PCI. Addresses are sorted, and in the kernel's form: 0000:1b:00.0.
type Bus struct {
	GPUs, Switches []string
	// PassedThrough are GPUs and switches that belong to a virtual machine.
	PassedThrough []string
	// IDs holds the device id of each GPU, by address.
	IDs map[string]DeviceID
}

// Scanner lists NVIDIA's devices. A node has hundreds of others, so it asks each what it is only when the
// set of addresses has changed. It reads only what the kernel has cached, so a dead device cannot stall it.
type Scanner struct {
	addresses      []string
	gpus, switches []string
	ids            map[string]DeviceID
}

// Scan reads which devices are present, and which driver each of NVIDIA's is bound to.
func (s *Scanner) Scan(files fs.FS) (Bus, error) {
	entries, err := fs.ReadDir(files, pciDevices)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Bus{}, fmt.Errorf("cannot list PCI devices: %w", err)
	}
	same := func(e fs.DirEntry, address string) bool { return e.Name() == address }
	if !slices.EqualFunc(entries, s.addresses, same) {
		s.identify(files, entries)
	}
	bus := Bus{IDs: s.ids}
	passedThrough := func(address string) bool {
		if !PassedThrough(files, address) {
			return false
		}
		bus.PassedThrough = append(bus.PassedThrough, address)
		return true
	}
	bus.GPUs = slices.DeleteFunc(slices.Clone(s.gpus), passedThrough)
	bus.Switches = slices.DeleteFunc(slices.Clone(s.switches), passedThrough)
	slices.Sort(bus.PassedThrough)
	return bus, nil
}

// PassedThrough reports whether a device belongs to a virtual machine.
func PassedThrough(files fs.FS, address string) bool {
	driver, _ := fs.ReadLink(files, pciDevices+"/"+address+"/driver")
	return strings.Contains(path.Base(driver), "vfio") || path.Base(driver) == "pci-stub"
}

// IsPrimary reports whether the firmware chose a GPU for the console.
func IsPrimary(files fs.FS, address string) bool {
	return read(files, pciDevices+"/"+address+"/boot_vga") == "1"
}

// Hosting names a sign that the node runs virtual machines or keeps devices for them, or returns "".
func Hosting(files fs.FS) string {
	if bus, _ := new(Scanner).Scan(files); len(bus.PassedThrough) > 0 {
		return bus.PassedThrough[0] + " is passed through"
	}
	if ModuleLoaded(files, "nvidia_vgpu_vfio") {
		return "the GPUs are in vGPU mode"
	}
	for _, name := range []string{"kvm_intel", "kvm_amd"} {
		if users := read(files, "sys/module/"+name+"/refcnt"); users != "" && users != "0" {
			return name + " is in use"
		}
	}
	return ""
}

// HasSwitches reports whether the board shows NVSwitches of its own in any way. It keeps nothing, and so is slow.
func HasSwitches(files fs.FS) bool {
	bus, _ := new(Scanner).Scan(files)
	return len(bus.Switches) > 0 || ReadDriver(files).Switches > 0 || Bridges{}.Present(files)
}

// identify leaves out of s.addresses a device that could not be read, so that the next scan tries again.
func (s *Scanner) identify(files fs.FS, entries []fs.DirEntry) {
	*s = Scanner{ids: map[string]DeviceID{}}
	for _, entry := range entries {
		address, dir := entry.Name(), path.Join(pciDevices, entry.Name())
		kind := read(files, dir+"/vendor")
		if kind == nvidiaVendor && !exists(files, dir+"/physfn") {
			kind = read(files, dir+"/class")
			switch {
			case strings.HasPrefix(kind, classDisplay):
				s.gpus = append(s.gpus, address)
				s.ids[address] = DeviceID(read(files, dir+"/device"))
			case strings.HasPrefix(kind, classNVSwitch):
				s.switches = append(s.switches, address)
			}
		}
		if kind != "" {
			s.addresses = append(s.addresses, address)
		}
	}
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
