package store_test

import (
	"slices"
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/store"
)

func format1(steps string) []byte {
	return []byte(`{"version": 1, "recovery": {"phase": "recovering", "attempt": ` +
		`{"strategy": "fabric-reset", "target": "node", "started": 5, "steps": [` + steps + `]}}}`)
}

func TestFormat1StoppedEachClientInAStepOfItsOwn(t *testing.T) {
	state, err := store.Decode(format1(`
		{"op": "stop-client", "args": ["a.service"], "progress": "done"},
		{"op": "stop-client", "args": ["b.service"], "progress": "begun"},
		{"op": "start", "args": ["b.service"], "if": "stop-client"},
		{"op": "start", "args": ["a.service"], "if": "stop-client"}`))
	if err != nil {
		t.Fatal(err)
	}
	a := state.Recovery.Attempt
	if !slices.Equal(a.Clients, []string{"a.service", "b.service"}) || len(a.Debts) != 2 {
		t.Errorf("got %+v", a)
	}
}

func TestAStartOfNoUnitIsDamage(t *testing.T) {
	if _, err := store.Decode(format1(`{"op": "start"}`)); err == nil {
		t.Error("it is accepted")
	}
}
