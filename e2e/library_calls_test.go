//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/reader"
)

// driverCalls counts the ioctls of one run of the reader.
type driverCalls struct{ all, lockingAllGPUs int }

// locksAllGPUs reads from the driver's own tables which controls take the lock of all GPUs. Those that NVIDIA does
// not publish go straight to one GPU's firmware.
func (l realLibrary) locksAllGPUs(t *testing.T) map[uint64]bool {
	t.Helper()
	const noLock, oneGPUOnly, routedToFirmware = 0x1, 0x40, 0x200
	row := regexp.MustCompile(`flags=\*/\s*(0x\w+)u,\s*/\*accessRight=\*/\w+,\s*/\*methodId=\*/\s*(0x\w+)u`)
	locks := map[uint64]bool{}
	tables, _ := filepath.Glob(l.source + "/src/nvidia/generated/g_*_nvoc.c")
	for _, name := range tables {
		table, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range row.FindAllStringSubmatch(string(table), -1) {
			flags, _ := strconv.ParseUint(found[1], 0, 32)
			control, _ := strconv.ParseUint(found[2], 0, 32)
			locks[control] = flags&(noLock|oneGPUOnly|routedToFirmware) == 0
		}
	}
	return locks
}

// count runs the reader on a healthy board.
func (l realLibrary) count(t *testing.T, binary string, order gpu.Order) (driverCalls, gpu.Reading) {
	t.Helper()
	board := newBoard(t, "calls=")
	input, _ := json.Marshal(order)
	cmd := l.command(board, binary, reader.Command, "--order")
	cmd.Stdin = bytes.NewReader(input)
	var reading gpu.Reading
	out, err := cmd.Output()
	if err != nil || json.Unmarshal(out, &reading) != nil || len(reading.GPUs) != 8 {
		t.Fatalf("%v: %s", err, out)
	}
	log, err := os.ReadFile(board + "/calls")
	if err != nil {
		t.Fatal(err)
	}
	var calls driverCalls
	locks := l.locksAllGPUs(t)
	for line := range strings.Lines(string(log)) {
		var ioctl, control uint64
		if _, err := fmt.Sscan(line, &ioctl, &control); err != nil {
			t.Fatal(err)
		}
		calls.all++
		if locks[control] {
			calls.lockingAllGPUs++
		}
	}
	return calls, reading
}

func (l realLibrary) wholeAndSteady(t *testing.T) (whole, steady driverCalls) {
	t.Helper()
	binary := unpack(t, os.Getenv("FABRICWARDEN_DEB"))
	whole, reading := l.count(t, binary, gpu.Order{})
	steady, _ = l.count(t, binary, gpu.Order{Known: reading.GPUs, Steady: true})
	return whole, steady
}

func (l realLibrary) testCalls(t *testing.T) {
	// Fewer calls under the lock than there are links would mean that the tables were not understood.
	const most, mostLocking, links = 800, 200, 8 * 18
	_, steady := l.wholeAndSteady(t)
	if steady.all > most || steady.lockingAllGPUs > mostLocking || steady.lockingAllGPUs < links {
		t.Errorf("a steady poll makes %+v calls", steady)
	}
}

func TestBenchCalls(t *testing.T) {
	parts(t, "calls")
	for _, s := range []series{driver535, driver550} {
		l := s.overStandIn(t)
		whole, steady := l.wholeAndSteady(t)
		t.Logf("driver %s: a steady poll %+v / a read of everything %+v = %.2f",
			l.version, steady, whole, float64(steady.all)/float64(whole.all))
	}
}
