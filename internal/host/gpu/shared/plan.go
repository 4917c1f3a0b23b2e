package shared

import (
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// SettleTime is how long a GPU that a read has booted may take to join the fabric. Such a read has that much more time.
const SettleTime = 30 * time.Second

// Read describes a wanted snapshot.
type Read struct {
	NotBefore check.Uptime
	// RepeatFrom is how old a read may be, and still be repeated in place of one that would boot an idle GPU.
	// It is never later than NotBefore.
	RepeatFrom check.Uptime
	// Survey asks for the facts that do not change to be read anew too.
	Survey  bool
	Timeout time.Duration
	// Library is the NVML to load, or empty for the system's.
	Library string
}

func (s Snapshot) freshFor(r Read) bool {
	return s.Started > 0 && s.AsOf() >= r.NotBefore && s.Started >= r.RepeatFrom
}

// Plan is how a Read is to be served.
type Plan struct {
	Read
	Order gpu.Order
	// Repeat says that the reader must not run, and the latest snapshot is to be repeated.
	Repeat bool
}

// Planner looks at the node just before a read. It returns an error if a call to NVML could do harm.
type Planner func(Read) (Plan, error)

// Served reports whether the latest snapshot makes the plan needless.
func (p Plan) Served(latest Snapshot) bool { return latest.freshFor(p.Read) }

// Date completes the result of a read that began at the given moment.
func (p Plan) Date(s Snapshot, began check.Uptime, previous Snapshot) Snapshot {
	s.Started = began
	s.Surveyed = began
	s.Round = p.Order.Round
	if p.Order.Steady {
		s.Surveyed = previous.Surveyed
	}
	return s
}
