// Package assemble joins the agent to the built-in plugins, neither of which knows the other.
package assemble

import (
	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins"
)

// Defaults is the configuration of a node that has no file.
func Defaults() *config.Config {
	builtIns := make([]config.BuiltIn, len(plugins.BuiltIn))
	for i, p := range plugins.BuiltIn {
		builtIns[i].Name = p.Name
		if p.Settings != nil {
			builtIns[i].Settings = p.Settings()
		}
	}
	return config.New(builtIns, strategy.ForConfig())
}

// Load reads the main file and its fragments, and validates the result.
func Load(main string) (*config.Config, error) {
	c, err := Read(main)
	if err == nil {
		err = Validate(c)
	}
	return c, err
}

// Read is Load without the validation, which may run plugins. Along with an error it returns what it could read.
func Read(main string) (*config.Config, error) {
	c := Defaults()
	files, err := config.Files(main)
	if err != nil {
		return c, err
	}
	return c, c.Read(files...)
}

// Validate checks a configuration against the plugins.
func Validate(c *config.Config) error {
	var conditions []check.Condition
	for _, p := range plugins.BuiltIn {
		conditions = append(conditions, p.Conditions...)
	}
	return c.Validate(conditions, Describe)
}
