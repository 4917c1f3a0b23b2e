package config

import (
	"maps"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

// The upper limits of counts. They only catch slips.
const (
	maxDevices = 1024
	maxNodes   = 1_000_000
	maxTries   = 100
	maxRepeats = 32
)

// keys lists every key, bound to its field, in the order in which they are shown.
func (c *Config) keys() []key {
	p, r, t, h, n := &c.Platform, &c.Recovery, &c.Transport, &c.Hooks, &c.NVSentinel
	keys := []key{
		bind("interval", &c.Interval, positive),
		bind("boot_grace", &c.BootGrace, duration),
		bind("stuck_threshold", &c.StuckThreshold, duration),
		bind("settle", &c.Settle, duration),
		bind("nvml_timeout", &c.NVMLTimeout, positive),
		bind("min_confidence", &c.MinConfidence, fraction),

		bind("platform.fabric_manager", &p.FabricManager, oneOf("auto", "required", "external", "none")),
		bind("platform.gpus", &p.GPUs, integer(0, maxDevices)),
		bind("platform.nvswitches", &p.NVSwitches, integer(0, maxDevices)),
		bind("platform.nvlinks_per_gpu", &p.NVLinksPerGPU, integer(0, maxDevices)),
		bind("platform.ignore_gpus", &p.IgnoreGPUs, listOf(pciAddress)),
	}
	for _, table := range c.Checks {
		keys = append(keys, c.checkKeys(table)...)
	}
	for _, code := range slices.Sorted(maps.Keys(c.Conditions)) {
		prefix, table := "conditions."+string(code)+".", c.Conditions[code]
		keys = append(keys,
			bind(prefix+"enabled", &table.Enabled, boolean),
			bind(prefix+"severity", &table.Severity, oneOf(check.Fatal, check.Warning)).optional(),
			bind(prefix+"hold", &table.Hold, duration).optional(),
			bind(prefix+"count", &table.Count, integer(1, maxRepeats)).optional(),
			bind(prefix+"window", &table.Window, positive).optional())
	}
	return append(keys,
		bind("recovery.allow", &r.Allow, listOf(oneOf(check.StartUnit, check.FabricReset))),
		bind("recovery.clients", &r.Clients, listOf(service)),
		bind("recovery.max_attempts", &r.MaxAttempts, integer(1, maxTries)),
		bind("recovery.window", &r.Window, positive),
		bind("recovery.backoff", &r.Backoff, positive),
		bind("recovery.verify_timeout", &r.VerifyTimeout, positive),
		bind("recovery.reset_timeout", &r.ResetTimeout, positive),
		bind("recovery.command_timeout", &r.CommandTimeout, positive),
		bind("recovery.permit", &r.Permit, argv),
		bind("recovery.after_reset", &r.AfterReset, argv),

		bind("transport.preferred", &t.Preferred, oneOf("p2p", "ipc", "host_staged")),
		bind("transport.tries", &t.Tries, integer(1, maxTries)),
		bind("transport.delays", &t.Delays, listOf(duration)),
		bind("transport.breaker_threshold", &t.BreakerThreshold, integer(1, maxTries)),
		bind("transport.breaker_reset", &t.BreakerReset, positive),
		bind("transport.step_timeout", &t.StepTimeout, positive),

		bind("hooks.timeout", &h.Timeout, positive),
		bindHooks("hooks.on_finding", &h.OnFinding),
		bindHooks("hooks.on_degraded", &h.OnDegraded),
		bindHooks("hooks.on_recovering", &h.OnRecovering),
		bindHooks("hooks.on_healthy", &h.OnHealthy),
		bindHooks("hooks.on_failed", &h.OnFailed),

		bind("nvsentinel.enabled", &n.Enabled, boolean),
		bind("nvsentinel.socket", &n.Socket, absolutePath),
		bind("nvsentinel.node_name", &n.NodeName, str),
		bind("nvsentinel.all_checks", &n.AllChecks, boolean),
		bind("nvsentinel.remediate", &n.Remediate, boolean),

		bind("slurm.node_name", &c.Slurm.NodeName, str),
		bind("slurm.max_drains", &c.Slurm.MaxDrains, integer(0, maxNodes)),
		bind("slurm.max_repairs", &c.Slurm.MaxRepairs, integer(0, maxNodes)),
		bind("slurm.blind_after", &c.Slurm.BlindAfter, positive),
		bind("slurm.prolog_wait", &c.Slurm.PrologWait, duration),

		bind("textfile.path", &c.Textfile, textfilePath),
		bind("paths.state", &c.StateDir, absolutePath),
		bind("paths.runtime", &c.RuntimeDir, absolutePath),
	)
}

func (c *Config) checkKeys(table *Check) []key {
	prefix := "checks." + table.Name + "."
	keys := []key{bind(prefix+"enabled", &table.Enabled, boolean), bind(prefix+"timeout", &table.Timeout, positive)}
	switch {
	case !table.BuiltIn:
		return append(keys, bind(prefix+"command", &table.Command, argv))
	case table.Name == "fabricmanager":
		return append(keys, bind(prefix+"unit", &c.FabricUnit, service))
	case table.Name == "persistenced":
		return append(keys, bind(prefix+"units", &c.ServiceUnits, listOf(service)))
	}
	return keys
}

// key is one setting.
type key struct {
	name string
	set  func(Value) error
	get  func() Value
	// unset keys have no default, and are shown only if a file sets them.
	unset bool
	// addsUp is for a key whose values from all files are joined.
	addsUp bool
}

func bind[T any](name string, field *T, parse parser[T]) key {
	return key{name: name, get: func() Value { return *field }, set: func(v Value) error {
		parsed, err := parse(v)
		if err == nil {
			*field = parsed
		}
		return err
	}}
}

func (k key) optional() key {
	k.unset = true
	return k
}

func bindHooks(name string, field *[]Argv) key {
	k := bind(name, field, func(v Value) ([]Argv, error) {
		more, err := hookList(v)
		return slices.Concat(*field, more), err
	})
	k.addsUp = true
	return k
}
