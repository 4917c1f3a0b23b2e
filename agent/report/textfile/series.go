package textfile

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/fabricwarden/fabricwarden/check"
)

// series holds the metrics by their names. A client_golang registry would do the same at twice the cost.
type series map[string]*dto.MetricFamily

func (s series) append(m check.Metric) {
	metric, kind := &dto.Metric{}, dto.MetricType_GAUGE
	if strings.HasSuffix(m.Name, "_total") {
		metric.Counter, kind = &dto.Counter{Value: new(m.Value)}, dto.MetricType_COUNTER
	} else {
		metric.Gauge = &dto.Gauge{Value: new(m.Value)}
	}
	for name, value := range m.Labels {
		// node_exporter drops the whole file for one value that is not UTF-8.
		metric.Label = append(metric.Label, &dto.LabelPair{Name: &name, Value: new(strings.ToValidUTF8(value, "?"))})
	}
	slices.SortFunc(metric.Label, func(a, b *dto.LabelPair) int { return cmp.Compare(a.GetName(), b.GetName()) })
	if s[m.Name] == nil {
		s[m.Name] = &dto.MetricFamily{Name: new("fabricwarden_" + m.Name), Help: new(m.Help), Type: new(kind)}
	}
	s[m.Name].Metric = append(s[m.Name].Metric, metric)
}

// write sorts the series, and leaves out any that is there twice, for which node_exporter would drop the file.
func (s series) write(w io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		family := s[name]
		slices.SortStableFunc(family.Metric, byLabels)
		family.Metric = slices.CompactFunc(family.Metric, func(a, b *dto.Metric) bool { return byLabels(a, b) == 0 })
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

func byLabels(a, b *dto.Metric) int {
	return slices.CompareFunc(a.GetLabel(), b.GetLabel(), func(a, b *dto.LabelPair) int {
		return cmp.Compare(a.GetValue(), b.GetValue())
	})
}
