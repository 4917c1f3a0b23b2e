// The state of a stand-in board is small files in $STANDIN_DIR, by default /run/board, each holding one number.
// A GPU's own file, such as gpu3.fabric, comes before the file for all of them, such as fabric.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const unsigned buses[] = {0x1b, 0x3a, 0x4c, 0x61, 0x91, 0xba, 0xcb, 0xdb};

// These lie above the kernel's highest pid.
enum { FIRST_COMPUTE_PID = 5000000, FIRST_GRAPHICS_PID = 6000000 };

static const char *path_of(const char *name) {
	static char path[512];
	const char *dir = getenv("STANDIN_DIR");
	snprintf(path, sizeof path, "%s/%s", dir ? dir : "/run/board", name);
	return path;
}

static int read_text(const char *path, char *text, size_t size) {
	int fd = open(path, O_RDONLY);
	if (fd < 0) return 0;
	ssize_t n = read(fd, text, size - 1);
	close(fd);
	if (n <= 0) return 0;
	text[n] = 0;
	text[strcspn(text, "\n")] = 0;
	return 1;
}

static long setting(const char *name, long otherwise) {
	char text[32];
	return read_text(path_of(name), text, sizeof text) ? strtol(text, NULL, 0) : otherwise;
}

static long gpu_setting(int gpu, const char *name, long otherwise) {
	char own[64];
	snprintf(own, sizeof own, "gpu%d.%s", gpu, name);
	return setting(own, setting(name, otherwise));
}

// A call that is stuck in the driver hears no signal. SIGKILL still works here, which it may not there.
static void hang_while(const char *name) {
	while (setting(name, 0)) usleep(100 * 1000);
}

// fabric_state is 3 for Completed and 2 for In Progress. A GPU that was shut down while idle registers anew when a
// process opens it, which takes as many milliseconds as the setting registers-after says.
static long fabric_state(int gpu) {
	static long opened;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	long milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
	if (!opened) opened = milliseconds;
	return milliseconds - opened < gpu_setting(gpu, "registers-after", 0) ? 2 : gpu_setting(gpu, "fabric", 3);
}

// If the file "opened" exists, each open of a GPU adds a line with its number.
static void note_opened(int gpu) {
	int file = open(path_of("opened"), O_WRONLY | O_APPEND, 0);
	if (file < 0) return;
	dprintf(file, "%d\n", gpu);
	close(file);
}
