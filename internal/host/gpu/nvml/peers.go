package nvml

import (
	"math/bits"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// readPeers asks once for each pair, since the driver's answer is for both directions. It asks only about GPUs that
// have a good handle: go-nvml panics on any other.
func readPeers(all []*device, round int) {
	good := slices.DeleteFunc(slices.Clone(all), func(d *device) bool { return d.Err != gpu.OK })
	unchanged := pathsUnchanged(good, round)
	for _, d := range good {
		d.Peers = map[string]gpu.Path{}
	}
	for i, d := range good {
		for _, peer := range good[i+1:] {
			path, known := d.known.Peers[peer.Address]
			if !unchanged || !known {
				path, known = d.pathTo(peer)
			}
			if known {
				d.Peers[peer.Address] = path
				peer.Peers[d.Address] = path
			}
		}
	}
}

// pathsUnchanged samples the paths, since each question takes the lock of all GPUs. It asks every GPU about one
// partner, so a GPU that has lost its peers is noticed at once. The partners change with each round, so that on a
// board of eight a fault of a single pair is noticed within seven.
func pathsUnchanged(good []*device, round int) bool {
	for _, d := range good {
		if !d.steady || d.LinksUp() != d.known.LinksUp() || d.Fabric != d.known.Fabric || d.MIG != d.known.MIG {
			return false
		}
	}
	if len(good) < 2 {
		return true
	}
	// XOR with one number pairs the indexes off, and each other number pairs them differently.
	pairings := 1<<bits.Len(uint(len(good)-1)) - 1
	for i, d := range good {
		partner := i ^ (1 + round%pairings)
		if partner < i || partner >= len(good) {
			continue
		}
		if path, _ := d.pathTo(good[partner]); path != d.known.Peers[good[partner].Address] {
			return false
		}
	}
	return true
}

func (d *device) pathTo(peer *device) (gpu.Path, bool) {
	can := func(capability nvml.GpuP2PCapsIndex) (yes, known bool) {
		status := d.call(Call{Symbol: getP2P, Peer: peer.index, Capability: int(capability)})
		known = status.Return == gpu.OK
		return known && nvml.GpuP2PStatus(status.Number) == nvml.P2P_STATUS_OK, known
	}
	linked, known := can(nvml.P2P_CAPS_INDEX_NVLINK)
	if !known {
		return "", false
	}
	if linked {
		return gpu.NVLink, true
	}
	if reads, _ := can(nvml.P2P_CAPS_INDEX_READ); reads {
		return gpu.PCIe, true
	}
	return gpu.Host, true
}
