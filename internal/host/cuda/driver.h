// The part of CUDA's driver API that the probe calls, loaded at run time so that no toolkit is needed.
// Each name is the versioned symbol that drivers since 470 export for it.
#include <dlfcn.h>
#include <stddef.h>

#ifndef CUDA_VERSION // with NVIDIA's cuda.h included first, the compiler checks the table below against it
typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUevent_st *CUevent;
typedef struct CUstream_st *CUstream;
typedef struct { char reserved[64]; } CUipcMemHandle;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef int CUdevice_attribute, CUmulticastGranularity_flags;
typedef struct { int type, id; } CUmemLocation;
typedef struct { CUmemLocation location; int flags; } CUmemAccessDesc;
typedef struct { unsigned numDevices; size_t size; unsigned long long handleTypes, flags; } CUmulticastObjectProp;
typedef struct {
	int type, requestedHandleTypes;
	CUmemLocation location;
	void *win32HandleMetaData;
	unsigned char allocFlags[8];
} CUmemAllocationProp;
#endif
_Static_assert(sizeof(CUmulticastObjectProp) == 32 && offsetof(CUmulticastObjectProp, handleTypes) == 16, "layout");
_Static_assert(sizeof(CUmemAllocationProp) == 32 && offsetof(CUmemAllocationProp, location) == 8, "layout");
_Static_assert(sizeof(CUmemAccessDesc) == 12 && offsetof(CUmemAccessDesc, flags) == 8, "layout");

#define DRIVER_CALLS(X) \
	X(cuInit, (unsigned flags), (flags)) \
	X(cuDeviceGetByPCIBusId, (CUdevice *device, const char *address), (device, address)) \
	X(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer), (can, device, peer)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), (context, device)) \
	X(cuCtxSetCurrent, (CUcontext context), (context)) \
	X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), (peer, flags)) \
	X(cuCtxDisablePeerAccess, (CUcontext peer), (peer)) \
	X(cuMemAlloc_v2, (CUdeviceptr *buffer, size_t size), (buffer, size)) \
	X(cuMemHostAlloc, (void **buffer, size_t size, unsigned flags), (buffer, size, flags)) \
	X(cuMemcpyHtoDAsync_v2, (CUdeviceptr to, const void *from, size_t size, CUstream stream), (to, from, size, stream)) \
	X(cuMemcpyDtoHAsync_v2, (void *to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream)) \
	X(cuMemcpyDtoDAsync_v2, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream)) \
	X(cuMemcpyPeerAsync, (CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext, size_t size, CUstream stream), \
		(to, toContext, from, fromContext, size, stream)) \
	X(cuIpcGetMemHandle, (CUipcMemHandle *handle, CUdeviceptr buffer), (handle, buffer)) \
	X(cuIpcOpenMemHandle_v2, (CUdeviceptr *buffer, CUipcMemHandle handle, unsigned flags), (buffer, handle, flags)) \
	X(cuIpcCloseMemHandle, (CUdeviceptr buffer), (buffer)) \
	X(cuEventCreate, (CUevent *event, unsigned flags), (event, flags)) \
	X(cuEventRecord, (CUevent event, CUstream stream), (event, stream)) \
	X(cuEventSynchronize, (CUevent event), (event)) \
	X(cuEventElapsedTime, (float *milliseconds, CUevent start, CUevent end), (milliseconds, start, end))

// The probe works without these, and so a library may lack them. Driver 470 has no multicast.
#define MEMORY_CALLS(X) \
	X(cuMemGetInfo_v2, (size_t *free, size_t *total), (free, total))

#define MULTICAST_CALLS(X) \
	X(cuDeviceGetAttribute, (int *value, CUdevice_attribute attribute, CUdevice device), (value, attribute, device)) \
	X(cuMulticastGetGranularity, (size_t *size, const CUmulticastObjectProp *team, CUmulticastGranularity_flags option), \
		(size, team, option)) \
	X(cuMulticastCreate, (CUmemGenericAllocationHandle *object, const CUmulticastObjectProp *team), (object, team)) \
	X(cuMulticastAddDevice, (CUmemGenericAllocationHandle object, CUdevice device), (object, device)) \
	X(cuMulticastBindMem, (CUmemGenericAllocationHandle object, size_t offset, CUmemGenericAllocationHandle memory, \
		size_t memoryOffset, size_t size, unsigned long long flags), (object, offset, memory, memoryOffset, size, flags)) \
	X(cuMulticastUnbind, (CUmemGenericAllocationHandle object, CUdevice device, size_t offset, size_t size), \
		(object, device, offset, size)) \
	X(cuMemCreate, (CUmemGenericAllocationHandle *memory, size_t size, const CUmemAllocationProp *kind, \
		unsigned long long flags), (memory, size, kind, flags)) \
	X(cuMemRelease, (CUmemGenericAllocationHandle handle), (handle)) \
	X(cuMemAddressReserve, (CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags), \
		(address, size, alignment, wanted, flags)) \
	X(cuMemAddressFree, (CUdeviceptr address, size_t size), (address, size)) \
	X(cuMemMap, (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, \
		unsigned long long flags), (address, size, offset, handle, flags)) \
	X(cuMemUnmap, (CUdeviceptr address, size_t size), (address, size)) \
	X(cuMemSetAccess, (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count), \
		(address, size, access, count))

#ifdef DRIVER_PROTOTYPES
#define DECLARE(name, parameters, arguments) CUresult name parameters;
DRIVER_CALLS(DECLARE)
MEMORY_CALLS(DECLARE)
MULTICAST_CALLS(DECLARE)
#else
// The pointers are weak, so that every file which includes this one shares them.
#define WRAP(name, parameters, arguments) \
	__attribute__((weak)) CUresult (*name##_pointer) parameters; \
	static inline CUresult call_##name parameters { return name##_pointer arguments; }
DRIVER_CALLS(WRAP)
MEMORY_CALLS(WRAP)
MULTICAST_CALLS(WRAP)

// Each of these returns NULL, or the name of a call that the library lacks.
#define FIND(name, parameters, arguments) if (!(name##_pointer = dlsym(library, #name))) return #name;
static inline const char *find_driver_calls(void *library) { DRIVER_CALLS(FIND) return NULL; }
static inline const char *find_memory_calls(void *library) { MEMORY_CALLS(FIND) return NULL; }
static inline const char *find_multicast_calls(void *library) { MULTICAST_CALLS(FIND) return NULL; }
#endif
