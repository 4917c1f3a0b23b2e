// Package nvml reads all GPUs through NVML. Only the short-lived reader calls it: a call can hang for good,
// and a loaded library outlives a driver upgrade.
package nvml

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

type reader struct {
	lib     nvml.Interface
	symbols map[string]bool
}

// has must guard every call that some driver lacks, since a missing symbol ends the process.
func (r reader) has(symbol string) bool {
	found, asked := r.symbols[symbol]
	if !asked {
		found = r.lib.Extensions().LookupSymbol(symbol) == nil
		r.symbols[symbol] = found
	}
	return found
}

// Read takes a snapshot with the given library, or the system's. Once ctx ends it stops at the next GPU.
func Read(ctx context.Context, library string) (gpu.Snapshot, error) {
	// Starting NVML would load the module, and an upgrade may have unloaded it since the plugin looked.
	if root := os.DirFS("/"); !platform.ReadDriver(root).Loaded {
		if bus, _ := new(platform.Scanner).Scan(root); len(bus.GPUs) > 0 {
			return gpu.Snapshot{Init: gpu.NoDriver}, nil
		}
	}
	r := reader{nvml.New(nvml.WithLibraryPath(library)), map[string]bool{}}
	if ret := r.lib.Init(); ret != nvml.SUCCESS {
		return gpu.Snapshot{Init: gpu.Return(ret)}, nil
	}
	defer func() { _ = r.lib.Shutdown() }()
	count, ret := r.lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return gpu.Snapshot{Init: gpu.Return(ret)}, nil
	}
	devices := make([]*device, count)
	for i := range devices {
		if ctx.Err() != nil {
			return gpu.Snapshot{}, context.Cause(ctx)
		}
		devices[i] = r.open(i)
	}
	var s gpu.Snapshot
	for _, d := range devices {
		d.readPeers(devices)
		s.GPUs = append(s.GPUs, d.GPU)
	}
	return s, nil
}

type device struct {
	reader
	handle nvml.Device
	gpu.GPU
}

// absent are the results that only say that the hardware or driver has no such thing.
var absent = []gpu.Return{gpu.NotSupported, gpu.InvalidArgument, gpu.NoFunction, gpu.StructVersion}

// ok reports whether a call gave a value, and keeps the first result that means trouble.
func (d *device) ok(ret nvml.Return) bool {
	if d.Err == gpu.OK && !slices.Contains(absent, gpu.Return(ret)) {
		d.Err = gpu.Return(ret)
	}
	return ret == nvml.SUCCESS
}

func (r reader) open(index int) *device {
	handle, ret := r.lib.DeviceGetHandleByIndex(index)
	d := &device{reader: r, handle: handle}
	var pci nvml.PciInfo
	if ret == nvml.SUCCESS {
		pci, ret = handle.GetPciInfo()
	}
	if ret != nvml.SUCCESS {
		d.Err = gpu.Return(ret)
		return d
	}
	d.Address = address(pci)
	d.readIdentity()
	d.readModes()
	d.readFabric()
	d.readLinks()
	return d
}

func address(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

// readIdentity lets no label fail the GPU: a serial number is unreadable on many a good one.
func (d *device) readIdentity() {
	if uuid, ret := d.handle.GetUUID(); d.ok(ret) {
		d.UUID = uuid
	}
	if d.has("nvmlDeviceGetSerial") {
		d.Serial, _ = d.handle.GetSerial()
	}
	if d.has("nvmlDeviceGetModuleId") {
		d.Slot, _ = d.handle.GetModuleId()
	}
	if d.has("nvmlDeviceGetMinorNumber") {
		d.Minor, _ = d.handle.GetMinorNumber()
	}
}

func (d *device) readModes() {
	if mode, ret := d.handle.GetPersistenceMode(); d.ok(ret) {
		d.Persistent = new(mode == nvml.FEATURE_ENABLED)
	}
	if d.has("nvmlDeviceGetMigMode") {
		current, _, ret := d.handle.GetMigMode()
		d.MIG = d.ok(ret) && current == nvml.DEVICE_MIG_ENABLE
	}
	action := field{nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, 0}
	d.Recovery = gpu.RecoveryAction(d.fields(action)[action])
}

// readFabric tries the newest form of the call first.
func (d *device) readFabric() {
	if d.has("nvmlDeviceGetGpuFabricInfoV") {
		if f, ret := d.handle.GetGpuFabricInfoV().V3(); d.ok(ret) {
			d.Fabric = fabric(f.State, f.Status, f.ClusterUuid)
			d.Fabric.Mask, d.Fabric.Summary = f.HealthMask, int(f.HealthSummary)
			return
		}
		if f, ret := d.handle.GetGpuFabricInfoV().V2(); d.ok(ret) {
			d.Fabric = fabric(f.State, f.Status, f.ClusterUuid)
			d.Fabric.Mask = f.HealthMask
			return
		}
	}
	if d.has("nvmlDeviceGetGpuFabricInfo") {
		if f, ret := d.handle.GetGpuFabricInfo(); d.ok(ret) {
			d.Fabric = fabric(f.State, f.Status, f.ClusterUuid)
		}
	}
}

func fabric(state uint8, status uint32, cluster [16]uint8) gpu.Fabric {
	f := gpu.Fabric{State: gpu.FabricState(state)}
	if f.State == gpu.Completed {
		f.Status = gpu.Return(status)
	}
	if cluster != [16]uint8{} {
		f.Cluster = hex.EncodeToString(cluster[:])
	}
	return f
}
