package config

import (
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/setting"
)

// Default is New for checks that are known only by name. Of their own keys it has the two that Config has
// fields for, and of the strategies it knows start-unit and fabric-reset.
//
// Deprecated: Use New.
func Default(builtIn []string) *Config {
	builtIns := make([]BuiltIn, len(builtIn))
	for i, name := range builtIn {
		builtIns[i].Name = name
	}
	c := New(builtIns, []Strategy{{Name: check.StartUnit}, {Name: check.FabricReset}})
	for _, table := range c.Checks {
		switch table.Name {
		case "fabricmanager":
			table.Own = keyList{setting.Bind("unit", &c.FabricUnit, setting.Service)}
		case "persistenced":
			table.Own = keyList{setting.Bind("units", &c.ServiceUnits, setting.ListOf(setting.Service))}
		}
	}
	return c
}

type keyList []setting.Key

func (l keyList) Keys() []setting.Key { return l }
