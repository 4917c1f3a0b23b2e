// Package site holds a site's own scripts and log rules, as the configuration gives them to the site check.
package site

import (
	"time"

	"github.com/fabricwarden/fabricwarden/check"
)

// The limits keep what the check reports and saves within those of any plugin.
const (
	MaxScripts  = 64
	MaxLogRules = 32
	// MaxCount is the most lines that a rule can wait for.
	MaxCount = 32
)

// Checks are those of one node.
type Checks struct {
	Scripts  []*Script
	LogRules []*LogRule
}

// Common is what a script and a log rule both have. Name is the entity of its findings.
type Common struct {
	Name     string
	Enabled  bool
	Severity check.Severity
	NextStep string
}

// ExitCodes says how to read a script's exit code.
type ExitCodes string

// The conventions.
const (
	// Nagios is 0 for fine, 1 for a warning and 2 for Severity. Any other code says that the script cannot tell.
	Nagios ExitCodes = "nagios"
	// Simple is 0 for fine, and anything else for Severity.
	Simple ExitCodes = "simple"
)

// Script is one [scripts.NAME] table.
type Script struct {
	Common
	Command           []string
	Interval, Timeout time.Duration
	ExitCodes         ExitCodes
}

// NewScript has the defaults.
func NewScript(name string) *Script {
	return &Script{
		Common:   Common{Name: name, Enabled: true, Severity: check.Fatal},
		Interval: 5 * time.Minute, Timeout: 30 * time.Second, ExitCodes: Nagios,
	}
}

// Log names a log that rules can read.
type Log string

// The logs.
const (
	Kernel        Log = "kernel"
	FabricManager Log = "fabricmanager"
)

// LogRule is one [log_rules.NAME] table.
type LogRule struct {
	Common
	// Pattern is a regular expression that is known to compile.
	Pattern string
	Source  Log
	Count   int
	Window  time.Duration
}

// NewLogRule has the defaults.
func NewLogRule(name string) *LogRule {
	return &LogRule{
		Common: Common{Name: name, Enabled: true, Severity: check.Warning},
		Source: Kernel, Count: 1, Window: time.Hour,
	}
}

// Enabled leaves out what is switched off.
func (c Checks) Enabled() Checks {
	var enabled Checks
	for _, s := range c.Scripts {
		if s.Enabled {
			enabled.Scripts = append(enabled.Scripts, s)
		}
	}
	for _, r := range c.LogRules {
		if r.Enabled {
			enabled.LogRules = append(enabled.LogRules, r)
		}
	}
	return enabled
}
