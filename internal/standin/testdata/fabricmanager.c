// Stands in for nv-fabricmanager: it checks the driver's version, configures the fabric, and forks.
// What is on disk, /etc/board/fm-version and /etc/board/fm-fails, outlasts a reboot.
#include "standin.h"

static void log_line(const char *level, const char *text) {
	char stamp[32];
	time_t now = time(NULL);
	strftime(stamp, sizeof stamp, "%b %d %Y %H:%M:%S", localtime(&now));
	FILE *log = fopen("/var/log/fabricmanager.log", "a");
	fprintf(log, "[%s] [%s] [tid %d] %s\n", stamp, level, getpid(), text);
	fclose(log);
}

static void write_number(const char *path, int number) {
	FILE *file = fopen(path, "w");
	fprintf(file, "%d\n", number);
	fclose(file);
}

int main(int argc, char **argv) {
	char own[32] = "580.95.05", driver[32] = "none", failure[256];
	read_text("/etc/board/fm-version", own, sizeof own);
	if (argc > 1 && strcmp(argv[1], "--version") == 0) return printf("Fabric Manager version is : %s\n", own) < 0;

	FILE *actions = fopen(path_of("actions"), "a");
	fputs("fm start\n", actions);
	fclose(actions);
	read_text("/sys/module/nvidia/version", driver, sizeof driver);
	if (strcmp(own, driver) != 0) {
		fprintf(stderr, "fabric manager NVIDIA GPU driver interface version %s don't match with driver version %s. "
			"Please update with matching NVIDIA driver package.\n", own, driver);
		return 1;
	}
	if (read_text("/etc/board/fm-fails", failure, sizeof failure)) {
		log_line("ERROR", failure);
		return 1;
	}
	open("/dev/nvidiactl", O_RDONLY);
	log_line("INFO", "Successfully configured all the available NVSwitches to route GPU NVLink traffic.");
	write_number(path_of("fabric"), 3);
	int child = fork();
	if (child == 0) {
		setsid();
		for (;;) pause();
	}
	write_number("/run/nv-fabricmanager.pid", child);
	return 0;
}
