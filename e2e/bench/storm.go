//go:build e2e

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

const (
	stormLines = 50_000
	harmless   = "NVRM: Xid (PCI:0000:3a:00): 13, pid=4242, name=python, Graphics Exception: ESR 0x404600=0x2\n"
	fatal      = "NVRM: Xid (PCI:0000:%s:00): 119, Timeout waiting for RPC from GSP!\n"
)

// victims holds, by its place in the storm, the PCI bus of each fatal line.
var victims = map[int]string{stormLines / 10: "1b", stormLines / 2: "61", stormLines * 9 / 10: "db"}

// storm hides three fatal lines, each for another GPU, among harmless Xids. The last storm comes as fast as the
// kernel takes it, and has a baseline: a reader that only counts records, with the agent stopped.
func storm() {
	const fullSpeed = math.MaxInt
	for _, perSecond := range []int{1_000, 10_000, fullSpeed} {
		took := writeStorm(perSecond)
		time.Sleep(time.Minute)
		found, saysLost := findings()
		fmt.Printf("a storm of %d lines in %s: %d of %d fatal lines found; KERNEL_LOG_LOST raised: %t\n",
			stormLines, took.Round(100*time.Millisecond), found, len(victims), saysLost)
		run("fabricwarden", "clear")
	}

	run("systemctl", "stop", "fabricwarden")
	defer run("systemctl", "start", "fabricwarden")
	fd, err := syscall.Open("/dev/kmsg", syscall.O_RDONLY, 0)
	must(err)
	_, err = syscall.Seek(fd, 0, io.SeekEnd)
	must(err)
	var records atomic.Int64
	go func() {
		for buffer := make([]byte, 8192); ; {
			if n, err := syscall.Read(fd, buffer); err == nil && bytes.Contains(buffer[:n], []byte("NVRM")) {
				records.Add(1)
			}
		}
	}()
	writeStorm(fullSpeed)
	time.Sleep(quiet)
	fmt.Printf("at that speed a bare reader gets %d of the %d lines\n", records.Load(), stormLines)
}

func writeStorm(perSecond int) time.Duration {
	kmsg, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
	must(err)
	defer kmsg.Close()
	began := time.Now()
	for i := range stormLines {
		if i%100 == 0 {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		}
		line := harmless
		if bus, due := victims[i]; due {
			line = fmt.Sprintf(fatal, bus)
		}
		_, err := kmsg.WriteString(line)
		must(err)
	}
	return time.Since(began)
}

// findings counts the GPUs that need a reset, and says whether the agent reports that it has missed lines.
func findings() (resets int, saysLost bool) {
	var s status.Status
	out, _ := exec.Command("fabricwarden", "status", "--json").Output() // its exit code is the verdict
	must(json.Unmarshal(out, &s))
	for _, f := range s.Findings {
		if f.Code == xid.ResetRequired {
			resets++
		}
		saysLost = saysLost || f.Code == board.LogLost.Code
	}
	return resets, saysLost
}
