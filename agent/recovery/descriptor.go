package recovery

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// Scope is what a strategy acts on.
type Scope string

// The scopes.
const (
	ScopeUnit Scope = "a unit"
	ScopeGPU  Scope = "one GPU"
	ScopeNode Scope = "the node"
)

// Descriptor is all that the machine, the commands, the metrics and the docs know of a strategy.
type Descriptor struct {
	Name  check.Remedy
	Scope Scope
	// Cures and Does are for people.
	Cures, Does string
	// OptIn keeps a plain `repair` from choosing it unless it is allowed.
	OptIn bool
	// Reboots says that an attempt goes on in the next boot, and that MaxReboots is its budget.
	Reboots bool
	// HandsOver says that it cures nothing itself. It runs once an incident, and leaves the state failed.
	HandsOver bool
}

// Describer is a Strategy that has more to tell than its name.
type Describer interface {
	Describe() Descriptor
}

// Describe returns the descriptor of any strategy.
func Describe(s Strategy) Descriptor {
	if d, ok := s.(Describer); ok {
		return d.Describe()
	}
	return Descriptor{Name: s.Name()}
}

// height is the place of a strategy on the ladder, from 0, or -1 if there is none of that name.
func (m *Machine) height(name check.Remedy) int {
	return slices.IndexFunc(m.stack, func(s Strategy) bool { return s.Name() == name })
}

func (m *Machine) allowed(d Descriptor) bool { return slices.Contains(m.settings.Allow, d.Name) }

// offered tells the strategies that a plain `repair` chooses from.
func (m *Machine) offered(d Descriptor) bool { return !d.HandsOver && (m.allowed(d) || !d.OptIn) }
