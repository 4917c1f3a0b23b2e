package textfile

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabricwarden/fabricwarden/check"
)

// series is a prometheus.Collector that holds the metrics of one status, by their name and labels.
type series map[string]prometheus.Metric

// append leaves out a series that is already there or is not valid, because one such series would make the registry
// refuse the whole file. A metric whose name ends in _total is a counter, and any other is a gauge.
func (s series) append(m check.Metric) {
	valid := prometheus.Labels{}
	for name, value := range m.Labels {
		valid[name] = strings.ToValidUTF8(value, "?")
	}
	identity := fmt.Sprintf("%s%q", m.Name, valid) // fmt prints a map in the order of its keys
	if _, taken := s[identity]; taken {
		return
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(m.Name, "_total") {
		kind = prometheus.CounterValue
	}
	description := prometheus.NewDesc("fabricwarden_"+m.Name, m.Help, nil, valid)
	if metric, err := prometheus.NewConstMetric(description, kind, m.Value); err == nil {
		s[identity] = metric
	}
}

// Describe sends nothing. That makes this an unchecked collector, whose metrics need not be known in advance.
func (series) Describe(chan<- *prometheus.Desc) {}

// Collect sends every series.
func (s series) Collect(metrics chan<- prometheus.Metric) {
	for _, metric := range s {
		metrics <- metric
	}
}
