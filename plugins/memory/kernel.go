package memory

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// recentLine is the age up to which an Xid 63 is reported before NVML has been read for it.
const recentLine = time.Minute

func evaluateKernel(f facts, h *history, events []kmsg.Event, xids xid.Overrides) []check.Observation {
	var found []check.Observation
	for _, e := range events {
		if e.Address != f.Address || e.Code == xid.Contained {
			continue
		}
		o := latch(e, f.Name, xids)
		if e.Code == remapPending.Code {
			found = append(found, h.remapLine(f, e, o)...)
		} else {
			found = append(found, o)
		}
	}
	// An Xid 64 may be too old to latch, but a GPU that then stops answering is no case for a reset.
	unread := f.reading.Complete() && slices.Contains(f.reading.Unread, f.Name)
	if e, failed := f.logged[memoryFailed.Code]; failed && unread {
		found = append(found, f.observe(memoryFailed, fmt.Sprintf("it cannot be read since its Xid %d", e.Number)))
	}
	return found
}

func latch(e kmsg.Event, gpu check.Entity, xids xid.Overrides) check.Observation {
	return board.Latch(e, gpu, fmt.Sprintf("the GPU at %s %s%s", e.Address, troubles[e.Code], board.XidNote(e, xids)))
}

// FromLog is what the check makes of a saved log.
func FromLog(log board.SavedLog) []check.Observation {
	return log.Latches(Conditions, func(e kmsg.Event) check.Observation {
		return latch(e, log.GPUs[e.Address], log.Xids)
	})
}

// remapLine latches an Xid 63 only if NVML does not show the remap. Where it does, its flag also tells of a reset
// by hand.
func (h *history) remapLine(f facts, e kmsg.Event, o check.Observation) []check.Observation {
	o.Routine = true
	switch {
	case e.Seq < h.RemapRead:
	case !f.reading.Waiting && (f.reading.Started > e.At || !f.reading.Complete()):
		h.RemapRead, h.RemapShown = e.Seq+1, f.Memory.RemapPending || f.Memory.RetirePending
	case e.At > f.lastReset && f.now.Sub(e.At) < recentLine:
		o.Rule = check.Now()
		return []check.Observation{o}
	default:
		return nil
	}
	if h.RemapShown {
		return nil
	}
	return []check.Observation{o}
}
