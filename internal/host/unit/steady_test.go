package unit_test

import (
	"context"
	"errors"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

// oneUnit counts the full reads of a unit.
type oneUnit struct {
	unit.Manager
	state      unit.State
	err        error
	reads      int
	signal     func(name, run string)
	duringRead func()
}

func (m *oneUnit) Get(context.Context, string) (unit.State, error) {
	state := m.state
	if m.reads++; m.duringRead != nil {
		m.duringRead()
		m.duringRead = nil
	}
	return state, m.err
}

func (m *oneUnit) Changed(context.Context, string) (check.Uptime, error) {
	return m.state.Changed, m.err
}

func (m *oneUnit) Watch(_ context.Context, _ []string, changed func(name, run string)) {
	m.signal = changed
}

func TestASteadyUnitIsReadOnceAndNoChangeIsMissed(t *testing.T) {
	m := &oneUnit{state: unit.State{Active: unit.Active, Changed: 1}}
	steady := unit.NewSteady(m)
	steady.Watch(t.Context(), nil, func(string, string) {})
	get := func() unit.State {
		state, _ := steady.Get(t.Context(), "fm")
		return state
	}
	for range 5 {
		get()
	}
	if m.reads != 1 {
		t.Errorf("five looks took %d reads", m.reads)
	}
	if m.state.Run, m.state.Changed = "second", 2; get().Run != "second" {
		t.Error("a restart whose signal was lost is missed")
	}
	m.state.Frozen = true
	m.signal("fm", "")
	m.duringRead = func() {
		m.state.FileState = "disabled"
		m.signal("", "")
	}
	if !get().Frozen {
		t.Error("a change that is only signalled is missed")
	}
	if get().FileState != "disabled" {
		t.Error("a change that was signalled during a read is missed")
	}
	m.state.Frozen = false
	for range 20 {
		get()
	}
	if get().Frozen {
		t.Error("a change with neither a date nor a signal is missed for good")
	}
	m.err = errors.New("no bus")
	if _, err := steady.Get(t.Context(), "fm"); err == nil {
		t.Error("the unit reads as running while systemd is away")
	}
}
