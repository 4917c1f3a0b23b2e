package cuda

// #include "driver.h"
import "C"

import "slices"

const (
	virtualMemorySupported = 102 // CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
	multicastSupported     = 132 // CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED
	minimumGranularity     = 0   // CU_MULTICAST_GRANULARITY_MINIMUM
	fileDescriptor         = 1   // CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, which is what NCCL asks for
	pinned                 = 1   // CU_MEM_ALLOCATION_TYPE_PINNED
	onDevice               = 1   // CU_MEM_LOCATION_TYPE_DEVICE
	readWrite              = 3   // CU_MEM_ACCESS_FLAGS_PROT_READWRITE
)

// team is one multicast object, and the calls that undo what has been done to it.
type team struct {
	*session
	object C.CUmemGenericAllocationHandle
	bytes  C.size_t
	undos  []func()
}

// multicast sets up a team as NCCL does. Fabric Manager takes part in the bind, so that is what fails on a fabric whose
// state is stale. No byte is sent, since only a kernel can write to a multicast address.
func (s *session) multicast(addresses []string) {
	if missing := C.find_multicast_calls(s.library); missing != nil {
		s.failure = unavailable("this driver's CUDA has no " + C.GoString(missing))
		return
	}
	var devices []*device
	for _, address := range addresses {
		d := s.open(address)
		s.requireAttribute(d, multicastSupported)
		s.requireAttribute(d, virtualMemorySupported)
		devices = append(devices, d)
	}
	t := &team{session: s}
	t.create(devices)
	for _, d := range devices {
		t.bind(d)
	}
	t.mapOn(devices)
	for _, undo := range slices.Backward(t.undos) {
		undo()
	}
	switch f := s.failure; {
	case f == nil:
	case f.Code == outOfMemory:
		s.failure = unavailable("no multicast slot is free: " + f.Message)
	case f.Code == notSupported:
		s.failure = unavailable(f.Message)
	}
}

func (s *session) requireAttribute(d *device, attribute C.CUdevice_attribute) {
	var value C.int
	s.call("cuDeviceGetAttribute", func() C.CUresult { return C.call_cuDeviceGetAttribute(&value, attribute, d.id) })
	if s.failure == nil && value == 0 {
		s.failure = unavailable("CUDA offers no multicast on these GPUs")
	}
}

// onDone notes how to undo the last call, if that worked.
func (t *team) onDone(name string, call func() C.CUresult) {
	if t.failure == nil {
		t.undos = append(t.undos, func() { t.undo(name, call) })
	}
}

// create adds every device before any memory is bound, since a bind blocks until the team is complete.
func (t *team) create(devices []*device) {
	wanted := C.CUmulticastObjectProp{numDevices: C.uint(len(devices)), size: 1, handleTypes: fileDescriptor}
	var granularity C.size_t
	t.call("cuMulticastGetGranularity", func() C.CUresult {
		return C.call_cuMulticastGetGranularity(&granularity, &wanted, minimumGranularity)
	})
	wanted.size = granularity
	var object C.CUmemGenericAllocationHandle
	t.call("cuMulticastCreate", func() C.CUresult { return C.call_cuMulticastCreate(&object, &wanted) })
	t.onDone("cuMemRelease", func() C.CUresult { return C.call_cuMemRelease(object) })
	t.object = object
	t.bytes = granularity
	for _, d := range devices {
		t.call("cuMulticastAddDevice", func() C.CUresult { return C.call_cuMulticastAddDevice(object, d.id) })
	}
}

func location(d *device) C.CUmemLocation { return C.CUmemLocation{_type: onDevice, id: d.id} }

func (t *team) bind(d *device) {
	kind := C.CUmemAllocationProp{_type: pinned, requestedHandleTypes: fileDescriptor, location: location(d)}
	var memory C.CUmemGenericAllocationHandle
	t.use(d)
	t.call("cuMemCreate", func() C.CUresult { return C.call_cuMemCreate(&memory, t.bytes, &kind, 0) })
	t.onDone("cuMemRelease", func() C.CUresult { return C.call_cuMemRelease(memory) })
	t.call("cuMulticastBindMem", func() C.CUresult {
		return C.call_cuMulticastBindMem(t.object, 0, memory, 0, t.bytes, 0)
	})
	t.onDone("cuMulticastUnbind", func() C.CUresult { return C.call_cuMulticastUnbind(t.object, d.id, 0, t.bytes) })
}

func (t *team) mapOn(devices []*device) {
	var address C.CUdeviceptr
	t.call("cuMemAddressReserve", func() C.CUresult {
		return C.call_cuMemAddressReserve(&address, t.bytes, t.bytes, 0, 0)
	})
	t.onDone("cuMemAddressFree", func() C.CUresult { return C.call_cuMemAddressFree(address, t.bytes) })
	t.call("cuMemMap", func() C.CUresult { return C.call_cuMemMap(address, t.bytes, 0, t.object, 0) })
	t.onDone("cuMemUnmap", func() C.CUresult { return C.call_cuMemUnmap(address, t.bytes) })
	for _, d := range devices {
		access := C.CUmemAccessDesc{location: location(d), flags: readWrite}
		t.call("cuMemSetAccess", func() C.CUresult { return C.call_cuMemSetAccess(address, t.bytes, &access, 1) })
	}
}
