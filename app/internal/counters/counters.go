// Package counters lists the node's counters of errors under names for people.
package counters

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/internal/host/pci"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/rdma"
)

// Counter is one counter of one device.
type Counter struct {
	Device check.Entity
	Name   string
}

// Count is its value.
type Count struct {
	Counter
	Total uint64
	// PerMinute is how fast it may rise on healthy hardware.
	PerMinute uint64
}

// OfGPUs lists what NVML has counted, and the kernel on the PCIe links above the GPUs.
func OfGPUs(files fs.FS, gpus []board.GPU) []Count {
	var counts []Count
	var listed []string
	for _, g := range gpus {
		for _, c := range g.Counts() {
			counts = append(counts, Count{Counter{g.Name, c.Name}, c.Total, c.PerMinute})
		}
		for _, link := range pci.Path(files, g.Address) {
			for _, end := range []string{link.Below, link.Port} {
				aer, counted := pci.ReadAER(files, platform.DeviceDir(end))
				if !counted || slices.Contains(listed, end) {
					continue
				}
				listed = append(listed, end)
				counts = append(counts,
					Count{Counter{g.Name, "corrected AER errors at " + end}, aer.Corrected, gpu.CorrectedPCIeErrors},
					Count{Counter{g.Name, "uncorrected AER errors at " + end}, aer.Uncorrected, 0})
			}
		}
	}
	return counts
}

// OfPorts lists the counters of the RDMA ports. It asks the adapters' firmware, so it gives up when ctx ends.
func OfPorts(ctx context.Context, files fs.FS) ([]Count, error) {
	read := make(chan []Count, 1)
	adapters, err := infiniband.List(files)
	go func() {
		var counts []Count
		for _, a := range adapters {
			counts = append(counts, ofAdapter(files, a)...)
		}
		read <- counts
	}()
	const timeout = 10 * time.Second
	select {
	case counts := <-read:
		return counts, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(timeout):
		return nil, errors.New("an RDMA adapter does not answer")
	}
}

func ofAdapter(files fs.FS, a infiniband.Adapter) (counts []Count) {
	for _, port := range a.Ports(files) {
		device := check.Entity(fmt.Sprint(a.Name, "/", port.Number))
		totals := a.Counters(files, port.Number, rdma.Counters())
		for _, name := range slices.Sorted(maps.Keys(totals)) {
			counter := Counter{device, path.Base(string(name))}
			counts = append(counts, Count{counter, totals[name], rdma.HarmlessPerMinute(name)})
		}
	}
	return counts
}
