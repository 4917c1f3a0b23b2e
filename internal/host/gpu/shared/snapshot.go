// Package shared holds what all processes on the node share: one snapshot of the GPUs, and the lock that allows one
// user of the driver at a time. NVML itself is called only in a short-lived child.
package shared

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// Snapshot is one read of all GPUs.
type Snapshot struct {
	Started check.Uptime `json:"started"`
	// Repeated is when the snapshot last stood in for a read that would have booted an idle GPU.
	Repeated check.Uptime `json:"repeated,omitempty"`
	// Surveyed is when the facts that do not change were last read, and not copied from the snapshot before.
	Surveyed check.Uptime `json:"surveyed,omitempty"`
	// Round is that of the reader's order.
	Round int `json:"round,omitempty"`
	// Failure is why the reader gave no answer. HungSince is set if that was a timeout, to the start of
	// the first of the reads that have timed out in a row.
	Failure   string       `json:"failure,omitempty"`
	HungSince check.Uptime `json:"hung_since,omitempty"`
	// Init is the result of starting NVML.
	Init gpu.Return `json:"init,omitempty"`
	GPUs []gpu.GPU  `json:"gpus,omitempty"`
}

// AsOf is the moment for which the snapshot is the best that may be had. The rate of a counter goes by Started.
func (s Snapshot) AsOf() check.Uptime { return max(s.Started, s.Repeated) }

// Problem is why the snapshot says nothing about the GPUs, or empty.
func (s Snapshot) Problem() string {
	if s.Init != gpu.OK {
		return "NVML did not start: " + s.Init.String()
	}
	return s.Failure
}

// Good returns the GPUs that s read without an error, and then the entries of earlier for every other address.
func (s Snapshot) Good(earlier []gpu.GPU) []gpu.GPU {
	good := slices.DeleteFunc(slices.Clone(s.GPUs), func(g gpu.GPU) bool { return g.Err != gpu.OK })
	for _, old := range earlier {
		if !slices.ContainsFunc(good, func(g gpu.GPU) bool { return g.Address == old.Address }) {
			good = append(good, old)
		}
	}
	return good
}

// LastGood returns the latest good read of each GPU that s lacks, given the snapshot and the list before it.
func (s Snapshot) LastGood(previous Snapshot, earlier []gpu.GPU) []gpu.GPU {
	return s.Good(previous.Good(earlier))[len(s.Good(nil)):]
}
