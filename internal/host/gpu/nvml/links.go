package nvml

import (
	"cmp"
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// linkAsleep is the value of the link state field for a link that saves power.
const linkAsleep = 2

// field is a field id and its scope, which is the link for a link's fields.
type field struct{ id, scope int }

// fields reads many fields in one call, and leaves out each that has no value.
func (d *device) fields(wanted ...field) map[field]uint64 {
	values := make([]nvml.FieldValue, len(wanted))
	for i, f := range wanted {
		values[i] = nvml.FieldValue{FieldId: uint32(f.id), ScopeId: uint32(f.scope)}
	}
	if !d.has("nvmlDeviceGetFieldValues") || d.handle.GetFieldValues(values) != nvml.SUCCESS {
		return nil
	}
	found := map[field]uint64{}
	for i, v := range values {
		switch kind := nvml.ValueType(v.ValueType); {
		case nvml.Return(v.NvmlReturn) != nvml.SUCCESS:
		case kind == nvml.VALUE_TYPE_UNSIGNED_INT, kind == nvml.VALUE_TYPE_SIGNED_INT:
			found[wanted[i]] = uint64(binary.NativeEndian.Uint32(v.Value[:]))
		case kind == nvml.VALUE_TYPE_UNSIGNED_SHORT:
			found[wanted[i]] = uint64(binary.NativeEndian.Uint16(v.Value[:]))
		case kind != nvml.VALUE_TYPE_DOUBLE:
			found[wanted[i]] = binary.NativeEndian.Uint64(v.Value[:])
		}
	}
	return found
}

func (d *device) readLinks() {
	count := field{nvml.FI_DEV_NVLINK_LINK_COUNT, 0}
	for index := range int(min(cmp.Or(d.fields(count)[count], nvml.NVLINK_MAX_LINKS), nvml.NVLINK_MAX_LINKS)) {
		if state, ret := d.handle.GetNvLinkState(index); d.ok(ret) {
			d.Links = append(d.Links, d.readLink(index, state == nvml.FEATURE_ENABLED))
		}
	}
}

func (d *device) readLink(index int, active bool) gpu.Link {
	state := field{nvml.FI_DEV_NVLINK_GET_STATE, index}
	wanted := []field{state}
	for _, counter := range gpu.Counters {
		wanted = append(wanted, field{int(counter), index})
	}
	values := d.fields(wanted...)
	link := gpu.Link{Index: index, Up: active || values[state] == linkAsleep, Errors: map[gpu.Counter]uint64{}}
	if !link.Up {
		return link
	}
	for _, counter := range gpu.Counters {
		if value, ok := values[field{int(counter), index}]; ok {
			link.Errors[counter] = value
		}
	}
	if d.has("nvmlDeviceGetNvLinkVersion") {
		version, _ := d.handle.GetNvLinkVersion(index)
		link.Version = int(version)
	}
	if d.has("nvmlDeviceGetNvLinkRemoteDeviceType") && d.has("nvmlDeviceGetNvLinkRemotePciInfo_v2") {
		if kind, ret := d.handle.GetNvLinkRemoteDeviceType(index); ret == nvml.SUCCESS && kind == nvml.NVLINK_DEVICE_TYPE_GPU {
			if pci, ret := d.handle.GetNvLinkRemotePciInfo(index); ret == nvml.SUCCESS {
				link.Peer = address(pci)
			}
		}
	}
	return link
}

// readPeers asks only about GPUs that have a good handle: go-nvml panics on any other.
func (d *device) readPeers(all []*device) {
	if d.Err != gpu.OK || !d.has("nvmlDeviceGetP2PStatus") {
		return
	}
	d.Peers = map[string]gpu.Path{}
	for _, peer := range all {
		if peer == d || peer.Err != gpu.OK {
			continue
		}
		if path, known := d.pathTo(peer); known {
			d.Peers[peer.Address] = path
		}
	}
}

func (d *device) pathTo(peer *device) (gpu.Path, bool) {
	status, ret := d.handle.GetP2PStatus(peer.handle, nvml.P2P_CAPS_INDEX_NVLINK)
	if ret != nvml.SUCCESS {
		return "", false
	}
	if status == nvml.P2P_STATUS_OK {
		return gpu.NVLink, true
	}
	if status, ret = d.handle.GetP2PStatus(peer.handle, nvml.P2P_CAPS_INDEX_READ); ret == nvml.SUCCESS && status == nvml.P2P_STATUS_OK {
		return gpu.PCIe, true
	}
	return gpu.Host, true
}
