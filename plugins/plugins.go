// Package plugins lists the built-in checks.
package plugins

import (
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/driver"
	"github.com/fabricwarden/fabricwarden/plugins/fabricmanager"
	"github.com/fabricwarden/fabricwarden/plugins/memory"
	"github.com/fabricwarden/fabricwarden/plugins/nvswitch"
	"github.com/fabricwarden/fabricwarden/plugins/pcie"
	"github.com/fabricwarden/fabricwarden/plugins/persistenced"
	"github.com/fabricwarden/fabricwarden/plugins/rdma"
	"github.com/fabricwarden/fabricwarden/plugins/site"
	"github.com/fabricwarden/fabricwarden/plugins/thermal"
	"github.com/fabricwarden/fabricwarden/plugins/transport"
)

// Check is a built-in check. Each is also a Watcher, so it can report an event before the next poll is due.
type Check interface {
	check.Check
	check.Watcher
}

// Plugin is one built-in check.
type Plugin struct {
	Name       string
	Conditions []check.Condition
	New        func(*board.Env) Check
	// Settings returns the defaults of the check's own keys, and is nil if it has none.
	Settings func() setting.Table
}

// BuiltIn are the checks, in the order in which they are shown.
var BuiltIn = []Plugin{
	{fabricmanager.Name, fabricmanager.Conditions, maker(fabricmanager.New), fabricmanager.Settings},
	{persistenced.Name, persistenced.Conditions, maker(persistenced.New), persistenced.Settings},
	{nvswitch.Name, nvswitch.Conditions, maker(nvswitch.New), nil},
	{transport.Name, transport.Conditions, maker(transport.New), nil},
	{driver.Name, driver.Conditions, maker(driver.New), nil},
	{memory.Name, memory.Conditions, maker(memory.New), nil},
	{thermal.Name, thermal.Conditions, maker(thermal.New), nil},
	{pcie.Name, pcie.Conditions, maker(pcie.New), pcie.Settings},
	{rdma.Name, rdma.Conditions, maker(rdma.New), rdma.Settings},
	{site.Name, site.Conditions, maker(site.New), nil},
}

func maker[C Check](newCheck func(*board.Env) C) func(*board.Env) Check {
	return func(env *board.Env) Check { return builtIn{newCheck(env), env, make(chan struct{}, 1)} }
}

// FromLog returns what each check makes of a saved log, by its name.
func FromLog(log board.SavedLog) map[string][]check.Observation {
	return map[string][]check.Observation{
		fabricmanager.Name: fabricmanager.FromLog(log), nvswitch.Name: nvswitch.FromLog(log),
		transport.Name: transport.FromLog(log), driver.Name: driver.FromLog(log), memory.Name: memory.FromLog(log),
	}
}

// LossReporter names the check that reports KERNEL_LOG_LOST, or returns "" if the driver check runs.
func LossReporter(runs func(name string) bool) string {
	switch {
	case runs(driver.Name):
		return ""
	case runs(nvswitch.Name):
		return nvswitch.Name
	case runs(transport.Name):
		return transport.Name
	}
	return memory.Name
}

// Named returns the built-in check of that name.
func Named(name string) (Plugin, bool) {
	for _, p := range BuiltIn {
		if p.Name == name {
			return p, true
		}
	}
	return Plugin{}, false
}
