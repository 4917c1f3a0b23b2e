package kmsg

// maxNumbers and maxSeries bound the counters of each kind: by number, and by device and number.
const (
	maxNumbers = 24
	maxSeries  = 192
)

// Series is one number on one device.
type Series struct {
	Address string
	Number  int
}

// counts is how often each Xid and SXid was seen, harmless ones too.
type counts struct {
	byNumber map[Kind]map[int]int
	bySeries map[Kind]map[Series]int
}

func newCounts() counts {
	return counts{map[Kind]map[int]int{Xid: {}, SXid: {}}, map[Kind]map[Series]int{Xid: {}, SXid: {}}}
}

func (c counts) count(e Event) {
	addBounded(c.byNumber[e.Kind], e.Number, 1, maxNumbers)
	addBounded(c.bySeries[e.Kind], Series{e.Address, e.Number}, 1, maxSeries)
}

func (c counts) merge(other counts) {
	for kind := range other.byNumber {
		for number, times := range other.byNumber[kind] {
			addBounded(c.byNumber[kind], number, times, maxNumbers)
		}
		for series, times := range other.bySeries[kind] {
			addBounded(c.bySeries[kind], series, times, maxSeries)
		}
	}
}

func addBounded[K comparable](counts map[K]int, key K, times, limit int) {
	if counts[key] > 0 || len(counts) < limit {
		counts[key] += times
	}
}
