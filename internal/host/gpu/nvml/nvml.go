// Package nvml reads all GPUs through NVML. Only the short-lived reader loads the library: a call can hang for good,
// and a loaded library outlives a driver upgrade.
package nvml

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// Read takes a snapshot with the library at path, or the system's. Once ctx ends it stops at the next GPU.
func Read(ctx context.Context, path string) (gpu.Reading, error) {
	lib := load(path)
	defer lib.close()
	return read(ctx, lib)
}

func read(ctx context.Context, lib library) (gpu.Reading, error) {
	count, ret := start(lib)
	if ret != gpu.OK {
		return gpu.Reading{Init: ret}, nil
	}
	devices := make([]*device, count)
	for i := range devices {
		if ctx.Err() != nil {
			return gpu.Reading{}, context.Cause(ctx)
		}
		d := open(lib, i)
		if d.Err == gpu.OK {
			d.readIdentity()
			d.readProduct()
			d.readModes()
			d.readFabric()
			d.readLinks()
			d.readMemory()
			d.readThermal()
			d.readPCIe()
		}
		devices[i] = d
	}
	var s gpu.Reading
	for _, d := range devices {
		d.readPeers(devices)
		s.GPUs = append(s.GPUs, d.GPU)
	}
	return s, nil
}

// start starts NVML and counts the GPUs.
func start(lib library) (int, gpu.Return) {
	result := lib.call(Call{Symbol: initialize})
	if result.Return == gpu.OK {
		result = lib.call(Call{Symbol: getCount})
	}
	return int(result.Number), result.Return
}

type device struct {
	lib   library
	index int
	gpu.GPU
}

// open gets a GPU's handle and address. If it sets Err, no other call may be made on that GPU.
func open(lib library, index int) *device {
	d := &device{lib: lib, index: index}
	result := d.call(Call{Symbol: getHandle})
	if result.Return == gpu.OK {
		result = d.call(Call{Symbol: getPCI})
	}
	d.Err = result.Return
	if d.Err == gpu.OK {
		d.Address = address(result.PCI)
	}
	return d
}

func (d *device) call(c Call) Result {
	c.GPU = d.index
	return d.lib.call(c)
}

// absent are the results that only say that the hardware or driver has no such thing.
var absent = []gpu.Return{gpu.NotSupported, gpu.InvalidArgument, gpu.NoFunction, gpu.StructVersion, gpu.Deprecated}

// ok reports whether a call gave a value, and keeps the first result that means trouble.
func (d *device) ok(r Result) bool {
	if d.Err == gpu.OK && !slices.Contains(absent, r.Return) {
		d.Err = r.Return
	}
	return r.Return == gpu.OK
}

// okApart is ok for a call that only one check needs. Its failure is kept apart in failed, so that the other checks
// can still use the GPU, unless it says what is wrong with the whole GPU.
func (d *device) okApart(r Result, failed *gpu.Return) bool {
	if r.Return == gpu.Lost || r.Return == gpu.ResetRequired {
		return d.ok(r)
	}
	if *failed == gpu.OK && !slices.Contains(absent, r.Return) {
		*failed = r.Return
	}
	return r.Return == gpu.OK
}

func address(pci PCIInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

// readIdentity does not fail the GPU for its serial number, which many a good one lacks. It does for the minor
// number, without which the guards would search for jobs on another GPU's device file.
func (d *device) readIdentity() {
	if uuid := d.call(Call{Symbol: getUUID}); d.ok(uuid) {
		d.UUID = uuid.Text
	}
	if serial := d.call(Call{Symbol: getSerial}); serial.Return == gpu.OK {
		d.Serial = serial.Text
	}
	d.Slot = d.numberOrZero(getModuleID)
	if minor := d.call(Call{Symbol: getMinor}); d.ok(minor) {
		d.Minor = int(minor.Number)
	}
}

// readProduct never fails the GPU, since no check judges what it reads.
func (d *device) readProduct() {
	value := func(symbol Symbol) Result {
		if result := d.call(Call{Symbol: symbol}); result.Return == gpu.OK {
			return result
		}
		return Result{}
	}
	d.Product = gpu.Product{
		Model: value(getName).Text, VBIOS: value(getVBIOS).Text, Memory: value(getMemorySize).Number,
	}
	switch mode := d.call(Call{Symbol: getECCMode}); {
	case mode.Return == gpu.NotSupported:
		d.Product.ECC = "not supported"
	case mode.Return != gpu.OK:
	case nvml.EnableState(mode.Number) == nvml.FEATURE_ENABLED:
		d.Product.ECC = "on"
	default:
		d.Product.ECC = "off"
	}
}

func (d *device) numberOrZero(symbol Symbol) int {
	if result := d.call(Call{Symbol: symbol}); result.Return == gpu.OK {
		return int(result.Number)
	}
	return 0
}

func (d *device) readModes() {
	if mode := d.call(Call{Symbol: getPersistence}); d.ok(mode) {
		d.Persistent = new(nvml.EnableState(mode.Number) == nvml.FEATURE_ENABLED)
	}
	mig := d.call(Call{Symbol: getMIG})
	d.MIG = d.ok(mig) && mig.Number == nvml.DEVICE_MIG_ENABLE
	const action = nvml.FI_DEV_GET_GPU_RECOVERY_ACTION
	d.Recovery = gpu.RecoveryAction(d.newerField(action, d.ok))
}

// fabricCalls are the forms of the call, newest first.
var fabricCalls = []Call{{Symbol: getFabricV, Version: 3}, {Symbol: getFabricV, Version: 2}, {Symbol: getFabric}}

func (d *device) readFabric() {
	for _, c := range fabricCalls {
		if result := d.call(c); d.ok(result) {
			d.Fabric = fabric(result.Fabric)
			return
		}
	}
}

func fabric(info FabricInfo) gpu.Fabric {
	f := gpu.Fabric{State: gpu.FabricState(info.State), Mask: info.Mask, Summary: int(info.Summary)}
	if f.State == gpu.Completed {
		f.Status = gpu.Return(info.Status)
	}
	if f.Joined() {
		f.Clique = info.Clique
	}
	if strings.Trim(info.Cluster, "0") != "" {
		f.Cluster = info.Cluster
	}
	return f
}
