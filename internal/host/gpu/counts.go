package gpu

import "fmt"

// Count is one counter of errors, under a name for people.
type Count struct {
	Name  string
	Total uint64
	// PerMinute is how fast it may rise on healthy hardware. It is zero for errors that are not corrected.
	PerMinute uint64
}

// Healthy hardware corrects errors. These limits, for a minute, are DCGM's for an NVLink and for a PCIe link under
// test. Memory gets the limit of an NVLink; a failing GPU has been seen at over a hundred times that.
const (
	correctedLinkErrors   = 100 * 60
	correctedMemoryErrors = 100 * 60
	CorrectedPCIeErrors   = 80
)

// Counts lists every counter of errors that was read from the GPU.
func (g GPU) Counts() []Count {
	var counts []Count
	if m := g.Memory; m.Supported && m.Err == OK {
		counts = []Count{
			{"corrected memory errors", m.Corrected, correctedMemoryErrors},
			{"uncorrectable memory errors", m.Uncorrectable, 0},
			{"uncorrectable memory errors in its life", m.Lifetime, 0},
			{"remapped rows", m.RemappedRows, 0},
			{"retired pages", m.RetiredPages, 0},
		}
	}
	if g.PCIe.Replays != nil {
		counts = append(counts, Count{"PCIe replays", *g.PCIe.Replays, CorrectedPCIeErrors})
	}
	for _, link := range g.Links {
		for _, counter := range Counters {
			total, read := link.Errors[counter]
			if !read {
				continue
			}
			count := Count{Name: fmt.Sprintf("NVLink %d %s", link.Index, counter.Name()), Total: total}
			// A packet with a wrong CRC is replayed. The other counters mean that data or the link itself was lost.
			if counter == CRCErrors || counter == Replays {
				count.PerMinute = correctedLinkErrors
			}
			counts = append(counts, count)
		}
	}
	return counts
}
