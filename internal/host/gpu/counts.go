package gpu

import "fmt"

// Count is one counter of errors, under a name for people.
type Count struct {
	Name  string
	Total uint64
}

// Counts lists every counter of errors that was read from the GPU.
func (g GPU) Counts() []Count {
	var counts []Count
	if m := g.Memory; m.Supported && m.Err == OK {
		counts = []Count{
			{"corrected memory errors", m.Corrected}, {"uncorrectable memory errors", m.Uncorrectable},
			{"uncorrectable memory errors in its life", m.Lifetime},
			{"remapped rows", m.RemappedRows}, {"retired pages", m.RetiredPages},
		}
	}
	if g.PCIe.Replays != nil {
		counts = append(counts, Count{"PCIe replays", *g.PCIe.Replays})
	}
	for _, link := range g.Links {
		for _, counter := range Counters {
			if total, read := link.Errors[counter]; read {
				counts = append(counts, Count{fmt.Sprintf("NVLink %d %s", link.Index, counter.Name()), total})
			}
		}
	}
	return counts
}
