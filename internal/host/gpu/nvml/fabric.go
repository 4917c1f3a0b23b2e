package nvml

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// fabricPoll is how often a GPU that is joining the fabric is asked whether it has finished.
const fabricPoll = 250 * time.Millisecond

// awaitFabric keeps the GPUs open until those that were just booted have joined the fabric, or the time is up. Such a
// GPU reads In Progress, with no links, for ten seconds or more. A reader that exited then would shut it down again,
// and so would every later one.
func awaitFabric(ctx context.Context, devices []*device, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for slices.ContainsFunc(devices, (*device).joining) && time.Now().Before(deadline) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(fabricPoll):
		}
		for _, d := range devices {
			if d.joining() {
				d.readFabric()
			}
		}
	}
}

// joining leaves out a GPU in MIG mode, which need never join.
func (d *device) joining() bool {
	return d.Err == gpu.OK && d.ShutsDownWhenIdle() && d.Fabric.Waiting() && !d.MIG
}

// fabricCalls are the forms of the call, newest first.
var fabricCalls = []Call{{Symbol: getFabricV, Version: 3}, {Symbol: getFabricV, Version: 2}, {Symbol: getFabric}}

func (d *device) readFabric() {
	for _, c := range fabricCalls {
		if result := d.call(c); d.ok(result) {
			d.Fabric = fabric(result.Fabric)
			return
		}
	}
}

func fabric(info FabricInfo) gpu.Fabric {
	f := gpu.Fabric{State: gpu.FabricState(info.State), Mask: info.Mask, Summary: int(info.Summary)}
	if f.State == gpu.Completed {
		f.Status = gpu.Return(info.Status)
	}
	if f.Joined() {
		f.Clique = info.Clique
	}
	if strings.Trim(info.Cluster, "0") != "" {
		f.Cluster = info.Cluster
	}
	return f
}
