package pci_test

import (
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/fabricwarden/fabricwarden/internal/host/pci"
)

func TestErrorsPerMinuteAreDCGMs(t *testing.T) {
	for generation, want := range map[int]uint64{3: 8, 4: 16, 5: 31} {
		if got := pci.ModeOf(generation, 16).ErrorsPerMinute(); got != want {
			t.Errorf("Gen%d x16: got %d, want %d", generation, got, want)
		}
	}
}

func TestPath(t *testing.T) {
	const device = "0000:1b:00.0"
	for above, want := range map[string]string{
		"pci0000:15":              "[{ 0000:1b:00.0}]",
		"pci0000:15/0000:15:01.0": "[{0000:15:01.0 0000:1b:00.0}]",
		"pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:01.0": "[{0000:17:01.0 0000:1b:00.0} " +
			"{0000:15:01.0 0000:16:00.0}]",
		"pci0000:00/0000:00:0e.0/pci10000:e0/10000:e0:06.0": "[{10000:e0:06.0 0000:1b:00.0}]",
	} {
		link := &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../../devices/" + above + "/" + device)}
		if got := fmt.Sprint(pci.Path(fstest.MapFS{"sys/bus/pci/devices/" + device: link}, device)); got != want {
			t.Errorf("%s: got %s, want %s", above, got, want)
		}
	}
}
