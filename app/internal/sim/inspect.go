package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// Unit returns the true state of a unit, even while systemd cannot be asked.
func (n *Node) Unit(name string) unit.State {
	return read(n, func() unit.State { return n.state(name) })
}

// Busy names a process that would keep the probe off the GPU at an address, or off any if that is empty.
// It returns "" if there is none.
func (n *Node) Busy(address string) string {
	return read(n, func() string {
		for _, h := range n.sortedProcs() {
			holds := func(c *card) bool { return c.Address == address && h.Holds(c.DeviceFile()) }
			if isJob(h) && (address == "" || slices.ContainsFunc(n.gpus, holds)) {
				return fmt.Sprintf("%s is in use by pid %d (%s)", h.Devices[0], h.PID, h.Name)
			}
		}
		return ""
	})
}

// CannotCopy says why bytes would not cross NVLink to the GPU at an address, or to each that answers if that is
// empty. It returns "" if they would.
func (n *Node) CannotCopy(address string) string {
	return read(n, func() string {
		if n.cuda == "fails" {
			return "cuInit: CUDA error 999"
		}
		for _, c := range n.gpus {
			if c.wired > 0 && c.Err == gpu.OK && !c.MIG && !c.onFabric() && cmp.Or(address, c.Address) == c.Address {
				return "the GPU at " + c.Address + " fell back from NVLink to host_staged"
			}
		}
		return ""
	})
}

// HasCUDA reports whether libcuda is installed.
func (n *Node) HasCUDA() bool { return read(n, func() bool { return n.cuda != "absent" }) }
