package shared_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/standin"
)

// readAfter changes the stand-in's settings, and runs the reader.
func readAfter(t *testing.T, dir *shared.Files, read shared.Read, settings string, order gpu.Order) []gpu.GPU {
	t.Helper()
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.WriteFile(filepath.Join(string(dir.Dir), name), []byte(value), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	read.NotBefore = clock.System{}.Now()
	if err := dir.Refresh(t.Context(), shared.Plan{Read: read, Order: order}); err != nil {
		t.Fatal(err)
	}
	return dir.Latest().GPUs
}

func TestASteadyReadSeesEveryFaultThatAWholeOneDoes(t *testing.T) {
	for _, c := range []struct{ before, change string }{
		{"", ""},
		{"", "gpu2.up=17"},
		{"gpu2.up=17 bridged=1", "gpu2.up=18"},
		{"gpu2.links=0", "gpu2.links=18"},
		{"gpu2.links=16", "gpu2.links=18"},
		{"", "gpu5.p2p=0"},
		{"gpu5.p2p=0", "gpu5.p2p=1"},
		{"", "errors=7 replays=3 gpu1.ecc=2 remap-pending=1 sram-worn=1 slowed=0x80 load=90 pcie-width=4"},
		{"", "gpu3.error=15 fabric=2 recovery=1 persistence=0"},
		{"gpu3.error=15", "gpu3.error=0"},
		{"pcie-error=999 memory-error=999 old-ecc=4", "pcie-error=0 memory-error=0"},
	} {
		dir, read := board(t, standin.NVML, c.before)
		known := readAfter(t, dir, read, "", gpu.Order{})
		steady := readAfter(t, dir, read, c.change, gpu.Order{Known: known, Steady: true})
		whole := readAfter(t, dir, read, "", gpu.Order{})
		if diff := cmp.Diff(whole, steady); diff != "" {
			t.Errorf("%q and then %q (-whole +steady):\n%s", c.before, c.change, diff)
		}
	}
}

func TestOnlyASteadyReadKeepsWhatDoesNotChange(t *testing.T) {
	dir, read := board(t, standin.NVML, "gpus=2")
	known := readAfter(t, dir, read, "", gpu.Order{})
	known[1].UUID = "GPU-that-was-replaced"
	steady := readAfter(t, dir, read, "speed=25000", gpu.Order{Known: known, Steady: true})
	whole := readAfter(t, dir, read, "", gpu.Order{Known: known})
	asleep := readAfter(t, dir, read, "asleep=1", gpu.Order{Known: whole})
	got := []int{steady[0].Links[0].Speed, steady[1].Links[0].Speed, whole[0].Links[0].Speed, asleep[0].Links[0].Speed}
	if diff := cmp.Diff([]int{26562, 25000, 25000, 25000}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheSteadyRoundsCoverEveryPair(t *testing.T) {
	dir, read := board(t, standin.NVML, "")
	known := readAfter(t, dir, read, "", gpu.Order{})
	// The board now differs from what is known in one pair alone.
	known[2].Peers[known[7].Address] = gpu.PCIe
	noticed := 0
	for round := range 7 {
		gpus := readAfter(t, dir, read, "", gpu.Order{Known: known, Steady: true, Round: round})
		if gpus[2].Peers[gpus[7].Address] == gpu.NVLink {
			noticed++
		}
	}
	if noticed != 1 {
		t.Errorf("%d of seven rounds asked about the pair", noticed)
	}
}

func TestTheReaderWaitsForAGPUThatItHasBooted(t *testing.T) {
	for _, c := range []struct {
		settings string
		settle   time.Duration
		want     gpu.FabricState
	}{
		{"persistence=0 registers-after=300", time.Minute, gpu.Completed},
		{"persistence=0 fabric=2", time.Millisecond, gpu.InProgress},
		// To wait for these would end in the reader's timeout.
		{"persistence=1 fabric=2", time.Hour, gpu.InProgress},
		{"persistence=0 fabric=2 mig=1", time.Hour, gpu.InProgress},
	} {
		dir, read := board(t, standin.NVML, "gpus=2")
		gpus := readAfter(t, dir, read, c.settings, gpu.Order{Settle: c.settle})
		if len(gpus) != 2 || gpus[1].Fabric.State != c.want {
			t.Errorf("%s: got %+v", c.settings, dir.Latest())
		}
	}
}

func TestATimeoutIsNotReadAsLinksThatAreDown(t *testing.T) {
	dir, read := board(t, standin.OldNVML, "gpus=1")
	if g := readAfter(t, dir, read, "link-error=10", gpu.Order{})[0]; g.Err != gpu.UnknownError || g.Address == "" {
		t.Errorf("got %+v", g)
	}
}
