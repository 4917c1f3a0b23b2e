package kmsg

import (
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/xid"
)

// Kind is the sort of an Event.
type Kind int

// The kinds.
const (
	// Xid is an error of a GPU.
	Xid Kind = iota + 1
	// SXid is an error of a switch.
	SXid
	// OffBus says, without an Xid, that a GPU has fallen off the bus.
	OffBus
	// OffBusAtLoad is OffBus as the driver words it while it loads.
	OffBusAtLoad
	// ResetWanted says that a call failed because a GPU needs a reset, and not which GPU.
	ResetWanted
	// ModuleLoading and ModuleLoaded are the first and the last line of a load of the driver.
	ModuleLoading
	ModuleLoaded

	// uuid and serial identify a GPU, in Detail. A remark is any other line of the driver's with an address in it.
	uuid
	serial
	remark
)

// These are the codes of ModuleLoading and ModuleLoaded. They are no conditions.
const (
	ModuleInit check.Code = "MODULE_INIT"
	ModuleLoad check.Code = "MODULE_LOAD"
)

// Event is a kernel message from NVIDIA's driver.
type Event struct {
	Kind Kind
	// Code is the condition that it raises, and empty if it raises none.
	Code    check.Code
	Number  int
	Address string
	// Detail is what follows the number and the process.
	Detail string
	// Job is the process that an Xid names, and zero if it names none.
	Job  check.Job
	Line string
	Seq  uint64
	At   check.Uptime
	// stamp is the timestamp of the record.
	stamp uint64
	// lookup, if set, is the search that completes Job.
	lookup *lookup
}

func (e Event) code(xids xid.Overrides, driver string) check.Code {
	switch {
	case e.Kind == ModuleLoading:
		return ModuleInit
	case e.Kind == ModuleLoaded:
		return ModuleLoad
	case e.Kind == OffBus, e.Kind == OffBusAtLoad:
		return xid.GPULost
	case e.Kind == ResetWanted:
		return xid.ResetRequired
	case e.Kind == Xid:
		return xids.Lookup(e.Number).CodeUnder(driver, e.Detail)
	case e.numbered():
		return xid.SwitchCode(e.Number, e.Detail)
	}
	return ""
}

// codes are those under which the event is kept. A contained error stays one, whatever else it is set to raise.
func (e Event) codes() []check.Code {
	var codes []check.Code
	if e.Code != "" {
		codes = append(codes, e.Code)
	}
	if e.Kind == Xid && e.Number == xid.ContainedXid && e.Code != xid.Contained {
		codes = append(codes, xid.Contained)
	}
	return codes
}

// numbered is true for an Xid or SXid, but not for a line that only adds data to the SXid before it.
func (e Event) numbered() bool {
	continues := strings.HasPrefix(e.Detail, "Severity") || strings.HasPrefix(e.Detail, "Data")
	return e.Kind == Xid || (e.Kind == SXid && !continues)
}
