package board

import (
	"maps"
	"slices"
	"strconv"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
)

// Latch observes a kernel event.
func Latch(m kmsg.Match, entity check.Entity, message string) check.Observation {
	return check.Observation{Code: m.Code, Entity: entity, Message: message, Evidence: []string{m.Line}, At: m.At, Rule: check.Latch()}
}

// GPUOf names the GPU that a kernel event is about, and returns false for one that is not ours to judge.
func (h Hardware) GPUOf(m kmsg.Match, devices []check.Device) (check.Entity, bool) {
	device, known := Find(devices, m.Address)
	if !known {
		device.Entity = check.Node
	}
	return device.Entity, !slices.Contains(h.Excused, m.Address)
}

// Counters turns counts by number into a metric with that label.
func Counters(name, help, label string, counts map[int]int) []check.Metric {
	var metrics []check.Metric
	for _, number := range slices.Sorted(maps.Keys(counts)) {
		metrics = append(metrics, check.Metric{
			Name: name, Help: help, Labels: map[string]string{label: strconv.Itoa(number)}, Value: float64(counts[number]),
		})
	}
	return metrics
}
