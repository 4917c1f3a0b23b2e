// Stands in for NVIDIA's kernel driver, so that the real libnvidia-ml and nvidia-smi see a board of H100s. It is loaded
// with LD_PRELOAD, and built against the headers of the open kernel modules of the library's own version.
//
// This file has the device files and the ioctls, and controls.h has what the GPUs answer. The settings have the names
// that nvml.c gives them, so one folder describes the same board to both.
#include "standin.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <class/cl0080.h>
#include <class/cl2080.h>
#include <class/cl2081.h>
#include <nv-ioctl.h>
#include <nv_escape.h>
#include <nvos.h>

#include "controls.h"

enum { NVIDIA_MAJOR = 195, CONTROL_MINOR = 255, CLIENT_HANDLE = 0xc1d00001, MAX_OBJECTS = 4096 };

// minor_of returns the minor number of one of the driver's device files, or -1 for any other path.
static int minor_of(const char *path) {
	int minor;
	if (!strcmp(path, "/dev/nvidiactl")) return CONTROL_MINOR;
	return sscanf(path, "/dev/nvidia%d", &minor) == 1 && minor < gpu_count() ? minor : -1;
}

int open(const char *path, int flags, ...) {
	va_list rest;
	va_start(rest, flags);
	int mode = va_arg(rest, int);
	va_end(rest);
	int minor = minor_of(path);
	if (minor < 0) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
	if (minor != CONTROL_MINOR) note_opened(minor);
	return syscall(SYS_openat, AT_FDCWD, "/dev/null", flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

// The library is built for an old glibc, in which stat has this name.
int __xstat(int version, const char *path, struct stat *status) {
	if (minor_of(path) < 0) return syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
	*status = (struct stat){.st_mode = S_IFCHR | 0666, .st_rdev = makedev(NVIDIA_MAJOR, minor_of(path))};
	return 0;
}

int __xstat64(int version, const char *path, struct stat *status) __attribute__((alias("__xstat")));

// These files tell the library that the module is loaded, and that it need not make the device files.
FILE *fopen(const char *path, const char *mode) {
	static char modules[] = "nvidia 1 0 - Live 0x0\n";
	static char parameters[] = "ModifyDeviceFiles: 0\n";
	if (!strcmp(path, "/proc/modules")) return fmemopen(modules, strlen(modules), "r");
	if (!strcmp(path, "/proc/driver/nvidia/params")) return fmemopen(parameters, strlen(parameters), "r");
	FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
	return next(path, mode);
}

// objects holds the GPU of each handle that this process has allocated.
static struct {
	NvHandle handle;
	int gpu;
} objects[MAX_OBJECTS];
static int object_count;

static int gpu_of_handle(NvHandle handle) {
	for (int i = object_count - 1; i >= 0; i--)
		if (objects[i].handle == handle) return objects[i].gpu;
	return NO_GPU;
}

// A GPU's firmware takes part in each allocation on that GPU.
static NV_STATUS allocate(NvHandle parent, NvHandle *handle, NvU32 class, void *parameters) {
	if (class == NV01_ROOT || class == NV01_ROOT_CLIENT) {
		*handle = CLIENT_HANDLE;
		return NV_OK;
	}
	if (class != NV01_DEVICE_0 && class != NV20_SUBDEVICE_0 && class != NV2081_BINAPI) return NV_ERR_NOT_SUPPORTED;
	if (object_count == MAX_OBJECTS) return NV_ERR_INSUFFICIENT_RESOURCES;
	int gpu = class == NV01_DEVICE_0 ? (int)((NV0080_ALLOC_PARAMETERS *)parameters)->deviceId : gpu_of_handle(parent);
	objects[object_count].handle = *handle;
	objects[object_count++].gpu = gpu;
	return status_for(gpu_setting(gpu, "error", 0));
}

// If the file "calls" exists, each ioctl adds a line to it, with its number and that of its control.
static void count_call(unsigned number, void *argument) {
	int file = open(path_of("calls"), O_WRONLY | O_APPEND, 0);
	if (file < 0) return;
	dprintf(file, "%#x %#x\n", number, number == NV_ESC_RM_CONTROL ? ((NVOS54_PARAMETERS *)argument)->cmd : 0);
	close(file);
}

int ioctl(int file, unsigned long request, ...) {
	va_list rest;
	va_start(rest, request);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	if (_IOC_TYPE(request) != NV_IOCTL_MAGIC) return syscall(SYS_ioctl, file, request, argument);

	count_call(_IOC_NR(request), argument);
	switch (_IOC_NR(request)) {
	case NV_ESC_CHECK_VERSION_STR:
		((nv_ioctl_rm_api_version_t *)argument)->reply = NV_RM_API_VERSION_REPLY_RECOGNIZED;
		break;
	case NV_ESC_CARD_INFO:
		for (int gpu = 0; gpu < gpu_count(); gpu++)
			((nv_ioctl_card_info_t *)argument)[gpu] = (nv_ioctl_card_info_t){
				.valid = NV_TRUE,
				.pci_info = {.bus = buses[gpu], .vendor_id = NVIDIA_VENDOR, .device_id = H100_DEVICE},
				.gpu_id = id_of(gpu),
				.minor_number = gpu,
			};
		break;
	case NV_ESC_RM_ALLOC:
		// The size tells the two forms apart.
		if (_IOC_SIZE(request) == sizeof(NVOS64_PARAMETERS)) {
			NVOS64_PARAMETERS *p = argument;
			p->status = allocate(p->hObjectParent, &p->hObjectNew, p->hClass, p->pAllocParms);
		} else {
			NVOS21_PARAMETERS *p = argument;
			p->status = allocate(p->hObjectParent, &p->hObjectNew, p->hClass, p->pAllocParms);
		}
		break;
	case NV_ESC_RM_CONTROL: {
		NVOS54_PARAMETERS *p = argument;
		p->status = control(gpu_of_handle(p->hObject), p->cmd, p->params);
		break;
	}
	}
	return 0;
}
