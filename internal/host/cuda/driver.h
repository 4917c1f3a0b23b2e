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
#endif

#define DRIVER_CALLS(X) \
	X(cuInit, (unsigned flags), (flags)) \
	X(cuDeviceGetByPCIBusId, (CUdevice *device, const char *address), (device, address)) \
	X(cuDeviceCanAccessPeer, (int *can, CUdevice device, CUdevice peer), (can, device, peer)) \
	X(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), (context, device)) \
	X(cuCtxSetCurrent, (CUcontext context), (context)) \
	X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), (peer, flags)) \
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

#ifdef DRIVER_PROTOTYPES
#define DECLARE(name, parameters, arguments) CUresult name parameters;
DRIVER_CALLS(DECLARE)
#else
#define WRAP(name, parameters, arguments) \
	static CUresult (*name##_pointer) parameters; \
	static CUresult call_##name parameters { return name##_pointer arguments; }
DRIVER_CALLS(WRAP)

// load_driver returns NULL, or what is missing: "" for the library itself, or the name of a call.
static const char *load_driver(const char *path) {
	void *library = dlopen(path, RTLD_NOW);
	if (!library) return "";
#define FIND(name, parameters, arguments) if (!(name##_pointer = dlsym(library, #name))) return #name;
	DRIVER_CALLS(FIND)
	return NULL;
}
#endif
