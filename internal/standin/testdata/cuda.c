// Stands in for libcuda.so.1. It really copies, and keeps the driver's rules: a context must be current, a copy is
// queued until something waits for it, a peer copy without peer access quietly goes through the host, a handle opens
// only in another process, and a fatal error ruins the process.
//
// The file cuda-faults has lines "FROM TO HOW FAULT": two GPUs or *; one of p2p, ipc, host or *; and a CUDA error,
// corrupt, slow or hang. A copy to or from the host has the same GPU at both ends. Time is reckoned, not measured.
#include "standin.h"
#include <sys/mman.h>
#define DRIVER_PROTOTYPES
#include "../../host/cuda/driver.h"

struct CUctx_st { int gpu, peers; };
struct CUevent_st { CUcontext context; double at; };
struct buffer { char *memory; size_t size; int gpu, fd, imported; };
struct handle { int pid, fd, gpu; size_t size; };
enum { HOST = -1, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };

static struct CUctx_st contexts[8];
static struct buffer buffers[64];
static struct { char *to; const char *from; size_t size; char fault[16]; } queued;
static __thread CUcontext current;
static int started, ruined;
static double milliseconds;

#define READY if (ruined) return ruined; if (!started) return NOT_INITIALIZED
#define IN_CONTEXT READY; if (!current) return INVALID_CONTEXT

static struct buffer *find(const void *memory, size_t size) {
	for (struct buffer *b = buffers; b < buffers + 64; b++)
		if (b->memory == memory && size <= b->size) return b;
	return NULL;
}

static CUresult map(void **memory, size_t size, int gpu, int fd, int imported) {
	size_t used = size;
	for (struct buffer *b = buffers; b < buffers + 64; b++) used += b->memory && b->gpu == gpu && !b->imported ? b->size : 0;
	struct buffer *free_slot = find(NULL, 0);
	if (!free_slot || (gpu != HOST && used > 256 << 20)) return OUT_OF_MEMORY;
	*memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	*free_slot = (struct buffer){*memory, size, gpu, fd, imported};
	return 0;
}

static CUresult allocate(void **memory, size_t size, int gpu) {
	IN_CONTEXT;
	int fd = memfd_create("buffer", 0);
	return ftruncate(fd, size) ? OUT_OF_MEMORY : map(memory, size, gpu, fd, 0);
}

static int matches(const char *word, int gpu) { return *word == '*' || atoi(word) == gpu; }

static CUresult enqueue(void *to, const void *from, size_t size, const char *how, double gbps) {
	IN_CONTEXT;
	struct buffer *target = find(to, size), *source = find(from, size);
	if (!target || !source || queued.size) return INVALID_VALUE;
	int a = source->gpu == HOST ? target->gpu : source->gpu, b = target->gpu == HOST ? a : target->gpu;
	char fa[16], fb[16], fhow[16], fault[16];
	FILE *faults = fopen(path_of("cuda-faults"), "r");
	queued = (typeof(queued)){to, from, size, ""};
	while (faults && fscanf(faults, "%15s %15s %15s %15s", fa, fb, fhow, fault) == 4)
		if (matches(fa, a) && matches(fb, b) && (*fhow == '*' || !strcmp(fhow, how))) strcpy(queued.fault, fault);
	if (faults) fclose(faults);
	milliseconds += size / gbps / 1e6 * (strcmp(queued.fault, "slow") ? 1 : 10);
	return 0;
}

CUresult cuEventSynchronize(CUevent event) {
	READY;
	size_t size = queued.size;
	int error = atoi(queued.fault);
	queued.size = 0;
	if (size && !strcmp(queued.fault, "hang")) {
		signal(SIGTERM, SIG_IGN);
		for (;;) pause();
	}
	if (error == 702 || error == 716 || error == 719) ruined = error;
	if (!size || error) return size ? error : 0;
	memcpy(queued.to, queued.from, size);
	if (!strcmp(queued.fault, "corrupt")) queued.to[size - 1]++;
	return 0;
}

CUresult cuInit(unsigned flags) {
	if (setting("fabric", 3) == 1 || setting("fabric", 3) == 2) return 802;
	started = !setting("cuda-init", 0);
	return setting("cuda-init", 0);
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *address) {
	READY;
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	for (*device = 0; *device < setting("gpus", 8); ++*device) {
		char uuid[16];
		snprintf(uuid, sizeof uuid, "GPU-%02x", 0xa0 + *device);
		if (strtoul(address + 5, NULL, 16) == buses[*device] && (!visible || strstr(visible, uuid))) return 0;
	}
	return INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	READY;
	*context = &contexts[device];
	contexts[device].gpu = device;
	return gpu_setting(device, "cuda-context", 0);
}

CUresult cuCtxSetCurrent(CUcontext context) {
	READY;
	current = context;
	return 0;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
	READY;
	*can = device != peer && gpu_setting(device, "cuda-peers", 1) && gpu_setting(peer, "cuda-peers", 1);
	return 0;
}

static CUresult enable(int peer) {
	int can;
	cuDeviceCanAccessPeer(&can, current->gpu, peer);
	if (!can) return 217;
	if (current->peers & 1 << peer) return 704;
	current->peers |= 1 << peer;
	return 0;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	IN_CONTEXT;
	return flags ? INVALID_VALUE : enable(peer->gpu);
}

CUresult cuMemAlloc_v2(CUdeviceptr *buffer, size_t size) { return allocate((void **)buffer, size, current ? current->gpu : 0); }
CUresult cuMemHostAlloc(void **buffer, size_t size, unsigned flags) { return flags & 1 ? allocate(buffer, size, HOST) : INVALID_VALUE; }
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream s) { return enqueue((void *)to, from, size, "host", 50); }
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream s) { return enqueue(to, (void *)from, size, "host", 50); }
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream s) { return enqueue((void *)to, (void *)from, size, "ipc", 360); }

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext, size_t size, CUstream s) {
	int direct = fromContext->peers & 1 << toContext->gpu;
	return enqueue((void *)to, (void *)from, size, direct ? "p2p" : "host", direct ? 370 : 25);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr buffer) {
	IN_CONTEXT;
	struct buffer *b = find((void *)buffer, 1);
	if (!b || b->gpu != current->gpu) return INVALID_VALUE;
	memcpy(handle, &(struct handle){getpid(), b->fd, b->gpu, b->size}, sizeof(struct handle));
	return 0;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *buffer, CUipcMemHandle opaque, unsigned flags) {
	IN_CONTEXT;
	struct handle h;
	char path[64];
	memcpy(&h, &opaque, sizeof h);
	if (h.pid == getpid()) return INVALID_CONTEXT;
	if (h.gpu != current->gpu && (!(flags & 1) || enable(h.gpu) == 217)) return 217;
	snprintf(path, sizeof path, "/proc/%d/fd/%d", h.pid, h.fd);
	int fd = open(path, O_RDWR);
	return fd < 0 ? INVALID_HANDLE : map((void **)buffer, h.size, h.gpu, fd, 1);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr buffer) {
	IN_CONTEXT;
	struct buffer *b = find((void *)buffer, 1);
	if (!b || !b->imported) return INVALID_VALUE;
	munmap(b->memory, b->size);
	close(b->fd);
	*b = (struct buffer){0};
	return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
	IN_CONTEXT;
	*event = calloc(1, sizeof **event);
	(*event)->context = current;
	return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
	IN_CONTEXT;
	event->at = milliseconds;
	return event->context == current ? 0 : INVALID_HANDLE;
}

CUresult cuEventElapsedTime(float *elapsed, CUevent start, CUevent end) {
	READY;
	*elapsed = end->at - start->at;
	return queued.size ? 600 : 0;
}
