package nvml

import (
	"cmp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// readLinks makes as few calls as it can. For each question about a link, the driver fetches the status of all links
// from the firmware, and holds the lock of all GPUs meanwhile. So a steady read asks each link only for its state.
func (d *device) readLinks() {
	if !d.mayHaveLinks() {
		return
	}
	// NVML's count of links leaves out one that the driver has disabled, so every index is tried.
	slots := nvml.NVLINK_MAX_LINKS
	if d.steady && d.known.LinkSlots > 0 {
		slots = d.known.LinkSlots
	}
	for index := range slots {
		state := d.call(Call{Symbol: getLinkState, Link: index})
		if state.Return == gpu.InvalidArgument {
			break
		}
		d.LinkSlots = index + 1
		if d.ok(state) {
			up := nvml.EnableState(state.Number) == nvml.FEATURE_ENABLED || d.sleeps(index)
			d.Links = append(d.Links, d.describeLink(index, up))
		}
		if d.Err != gpu.OK {
			return
		}
	}
	d.readLinkErrors()
}

// mayHaveLinks spares a steady read the question about each link of a GPU that had none, and still counts none.
func (d *device) mayHaveLinks() bool {
	if !d.steady || len(d.known.Links) > 0 {
		return true
	}
	return d.fields(0, nvml.FI_DEV_NVLINK_LINK_COUNT)[nvml.FI_DEV_NVLINK_LINK_COUNT] > 0
}

// sleeps asks about a link that is not active, since only this field tells one that saves power from one that is down.
// The field cannot replace the call for a link's state: it answers "not supported" after any error, even a timeout.
func (d *device) sleeps(index int) bool {
	return d.fields(index, nvml.FI_DEV_NVLINK_GET_STATE)[nvml.FI_DEV_NVLINK_GET_STATE] == nvml.NVLINK_STATE_SLEEP
}

// describeLink adds the speed and the peer, which cannot change while a link stays up.
func (d *device) describeLink(index int, up bool) gpu.Link {
	link := gpu.Link{Index: index, Up: up, Errors: map[gpu.Counter]uint64{}}
	if !up {
		return link
	}
	var known gpu.Link
	if i := slices.IndexFunc(d.known.Links, func(l gpu.Link) bool { return l.Index == index }); i >= 0 {
		known = d.known.Links[i]
	}
	if d.steady && known.Up {
		link.Speed = known.Speed
		link.Peer = known.Peer
		return link
	}
	// NVML may give no speed for a link that sleeps.
	speed := d.fields(index, nvml.FI_DEV_NVLINK_GET_SPEED)[nvml.FI_DEV_NVLINK_GET_SPEED]
	link.Speed = cmp.Or(int(speed), known.Speed)
	link.Peer = d.remoteGPU(index)
	return link
}

// readLinkErrors asks for the counters of all links together, which costs the driver no more than one of them.
func (d *device) readLinkErrors() {
	var calls []Call
	errorsOf := map[int]map[gpu.Counter]uint64{}
	for _, link := range d.Links {
		if !link.Up {
			continue
		}
		errorsOf[link.Index] = link.Errors
		for _, counter := range gpu.Counters {
			calls = append(calls, Call{Symbol: getFields, GPU: d.index, Link: link.Index, Field: int(counter)})
		}
	}
	if len(calls) == 0 {
		return
	}
	for i, result := range d.lib.fields(calls) {
		if count, isInteger := result.integer(); isInteger && result.Return == gpu.OK {
			errorsOf[calls[i].Link][gpu.Counter(calls[i].Field)] = count
		}
	}
}

// remoteGPU is the address of the GPU at the other end of a link, or empty.
func (d *device) remoteGPU(link int) string {
	kind := d.call(Call{Symbol: getLinkRemoteType, Link: link})
	if kind.Return != gpu.OK || nvml.IntNvLinkDeviceType(kind.Number) != nvml.NVLINK_DEVICE_TYPE_GPU {
		return ""
	}
	remote := d.call(Call{Symbol: getLinkRemotePCI, Link: link})
	if remote.Return != gpu.OK {
		return ""
	}
	return address(remote.PCI)
}
