package platform

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/sysfs"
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
	driver := BoundTo(files, address)
	return strings.Contains(driver, "vfio") || driver == "pci-stub"
}

// BoundTo names the driver of a device, or returns "".
func BoundTo(files fs.FS, address string) string {
	driver, _ := fs.ReadLink(files, DeviceDir(address)+"/driver")
	_, name := path.Split(driver)
	return name
}

// DeviceDir is the folder of a device.
func DeviceDir(address string) string { return pciDevices + "/" + address }

// IsPrimary reports whether the firmware chose a GPU for the console.
func IsPrimary(files fs.FS, address string) bool {
	return sysfs.Text(files, pciDevices+"/"+address+"/boot_vga") == "1"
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
		if users := sysfs.Text(files, "sys/module/"+name+"/refcnt"); users != "" && users != "0" {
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
		address := entry.Name()
		dir := path.Join(pciDevices, entry.Name())
		kind := sysfs.Text(files, dir+"/vendor")
		if kind == nvidiaVendor && !sysfs.Exists(files, dir+"/physfn") {
			kind = sysfs.Text(files, dir+"/class")
			switch {
			case strings.HasPrefix(kind, classDisplay):
				s.gpus = append(s.gpus, address)
				s.ids[address] = DeviceID(sysfs.Text(files, dir+"/device"))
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
			if manages, err := ManagesSwitches(files, adapter+"/device"); err == nil {
				b[adapter] = manages
			}
		}
		if b[adapter] {
			return true
		}
	}
	return false
}

// ManagesSwitches reports whether the device in a folder is such an adapter.
func ManagesSwitches(files fs.FS, deviceDir string) (bool, error) {
	vpd, err := fs.ReadFile(files, deviceDir+"/vpd")
	return bytes.Contains(vpd, []byte("SW_MNG")), err
}
