package proc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// device matches what keeps a GPU from being reset, under whatever root a container sees it.
var device = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/dev/nvidia(\d+|ctl|-uvm|-uvm-tools|-modeset|-nvlink|-nvswitch\w+)( \(deleted\))?$`)
})

// Holders searches all open files. One process that cannot be searched is an error, since it may be a job.
// The other processes are still searched.
func (s System) Holders() ([]Holder, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var holders []Holder
	var unreadable error
	inKernel := kernelThreads()
	for _, p := range all {
		if inKernel[p.PID] {
			continue
		}
		devices, err := openDevices(p.PID)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
			unreadable = cmp.Or(unreadable, fmt.Errorf("cannot list the open files of pid %d: %w", p.PID, err))
		}
		if len(devices) == 0 {
			continue
		}
		if process, alive := describe(p); alive {
			holders = append(holders, Holder{process, s.Owner(p.PID).Unit, devices})
		}
	}
	return holders, unreadable
}

// kernelThreads lists the children of kthreadd. They are most of a large node's processes, and none is a job.
// In a container pid 2 is an ordinary process, and the list is empty.
func kernelThreads() map[int]bool {
	const kthreadd, kernelThreadFlag = 2, 0x200000
	p, err := procfs.NewProc(kthreadd)
	if err != nil {
		return nil
	}
	if stat, err := p.Stat(); err != nil || stat.Flags&kernelThreadFlag == 0 {
		return nil
	}
	children, _ := os.ReadFile("/proc/2/task/2/children")
	threads := map[int]bool{}
	for child := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(child)
		threads[pid] = true
	}
	return threads
}

// openDevices lists the NVIDIA devices that a process has open. Once its main thread has exited, only the other
// threads show its files, and one of those may be stuck in the driver.
func openDevices(pid int) ([]string, error) {
	dir := "/proc/" + strconv.Itoa(pid)
	devices, files, err := devicesIn(dir + "/fd/")
	if files > 0 || err != nil {
		return devices, err
	}
	threads, _ := os.ReadDir(dir + "/task")
	for _, thread := range threads {
		if devices, files, err = devicesIn(dir + "/task/" + thread.Name() + "/fd/"); files > 0 {
			return devices, err
		}
	}
	return nil, nil
}

// devicesIn does not use procfs, which passes over links that it may not read. It reads each link relative to the
// folder, which spares the kernel most of its work.
func devicesIn(name string) (devices []string, files int, _ error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	links, err := dir.Readdirnames(0)
	var buffer [unix.PathMax]byte
	for _, link := range links {
		n, linkErr := unix.Readlinkat(fd, link, buffer[:])
		if errors.Is(linkErr, fs.ErrPermission) {
			return nil, len(links), linkErr
		}
		if linkErr != nil || !bytes.Contains(buffer[:n], []byte("/dev/nvidia")) {
			continue
		}
		if file := device().FindString(string(buffer[:n])); file != "" && mayBeDevice(name+link) {
			devices = append(devices, strings.TrimSuffix(file, " (deleted)"))
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices), len(links), err
}

// mayBeDevice is false for a file or folder that only has a device's name.
func mayBeDevice(link string) bool {
	info, err := os.Stat(link)
	return !errors.Is(err, fs.ErrNotExist) && (err != nil || info.Mode()&fs.ModeCharDevice != 0)
}
