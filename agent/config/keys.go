package config

import (
	"maps"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/setting"
)

// The upper limits of counts. They only catch typos.
const (
	maxDevices = 1024
	maxNodes   = 1_000_000
	maxTries   = 100
	maxRepeats = 32
	maxGBps    = 100_000
)

// minInterval keeps the agent from doing nothing but poll.
const minInterval = 10 * time.Millisecond

// keys lists every key, bound to its field, in the order in which they are shown.
func (c *Config) keys() []key {
	p, r, t, h, n, k := &c.Platform, &c.Recovery, &c.Transport, &c.Hooks, &c.NVSentinel, &c.Kubernetes
	keys := []key{
		bind("interval", &c.Interval, setting.AtLeast(minInterval)),
		bind("boot_grace", &c.BootGrace, setting.Duration),
		bind("stuck_threshold", &c.StuckThreshold, setting.Duration),
		bind("settle", &c.Settle, setting.Duration),
		bind("nvml_timeout", &c.NVMLTimeout, setting.Positive),
		bind("min_confidence", &c.MinConfidence, setting.Number(1)),

		bind("platform.fabric_manager", &p.FabricManager, setting.OneOf("auto", "required", "external", "none")),
		bind("platform.gpus", &p.GPUs, setting.Int(0, maxDevices)),
		bind("platform.nvswitches", &p.NVSwitches, setting.Int(0, maxDevices)),
		bind("platform.nvlinks_per_gpu", &p.NVLinksPerGPU, setting.Int(0, maxDevices)),
		bind("platform.ignore_gpus", &p.IgnoreGPUs, setting.ListOf(setting.PCIAddress)),
	}
	for _, table := range c.Checks {
		keys = append(keys, checkKeys(table)...)
	}
	for _, code := range slices.Sorted(maps.Keys(c.Conditions)) {
		prefix, table := "conditions."+string(code)+".", c.Conditions[code]
		keys = append(keys,
			bind(prefix+"enabled", &table.Enabled, setting.Bool),
			bind(prefix+"severity", &table.Severity, setting.OneOf(check.Fatal, check.Warning)).optional(),
			bind(prefix+"hold", &table.Hold, setting.Duration).optional(),
			bind(prefix+"count", &table.Count, setting.Int(1, maxRepeats)).optional(),
			bind(prefix+"window", &table.Window, setting.Positive).optional())
	}
	keys = slices.Concat(keys, c.xidKeys(), c.siteKeys())
	return append(keys,
		bind("recovery.allow", &r.Allow, setting.ListOf(setting.OneOf(c.strategyNames()...))),
		bind("recovery.clients", &r.Clients, setting.ListOf(setting.Service)),
		bindJoined("recovery.extra_clients", &r.ExtraClients, setting.ListOf(setting.Service)),
		bind("recovery.max_attempts", &r.MaxAttempts, setting.Int(1, maxTries)),
		bind("recovery.window", &r.Window, setting.Positive),
		bind("recovery.backoff", &r.Backoff, setting.Positive),
		bind("recovery.verify_timeout", &r.VerifyTimeout, setting.Positive),
		bind("recovery.reset_timeout", &r.ResetTimeout, setting.Positive),
		bind("recovery.command_timeout", &r.CommandTimeout, setting.Positive),
		bind("recovery.permit", &r.Permit, argv),
		bind("recovery.after_reset", &r.AfterReset, argv),
		bind("recovery.reboot_command", &r.RebootCommand, argv),
		bind("recovery.max_reboots", &r.MaxReboots, setting.Int(0, maxTries)),
		bind("recovery.reboot_timeout", &r.RebootTimeout, setting.Positive),
		bind("recovery.site_command", &r.SiteCommand, argv),

		bind("transport.preferred", &t.Preferred, setting.OneOf("p2p", "ipc", "host_staged")),
		bind("transport.tries", &t.Tries, setting.Int(1, maxTries)),
		bind("transport.delays", &t.Delays, setting.ListOf(setting.Duration)),
		bind("transport.breaker_threshold", &t.BreakerThreshold, setting.Int(1, maxTries)),
		bind("transport.breaker_reset", &t.BreakerReset, setting.Positive),
		bind("transport.step_timeout", &t.StepTimeout, setting.Positive),

		bind("probe.min_bandwidth", &c.Probe.MinBandwidth, setting.Number(maxGBps)),
		bind("probe.every", &c.Probe.Every, probeInterval),

		bind("hooks.timeout", &h.Timeout, setting.Positive),
		bindHooks("hooks.on_finding", &h.OnFinding),
		bindHooks("hooks.on_degraded", &h.OnDegraded),
		bindHooks("hooks.on_recovering", &h.OnRecovering),
		bindHooks("hooks.on_healthy", &h.OnHealthy),
		bindHooks("hooks.on_failed", &h.OnFailed),

		bind("nvsentinel.enabled", &n.Enabled, setting.Bool),
		bind("nvsentinel.socket", &n.Socket, setting.AbsolutePath),
		bind("nvsentinel.node_name", &n.NodeName, setting.String),
		bind("nvsentinel.all_checks", &n.AllChecks, setting.Bool),
		bind("nvsentinel.remediate", &n.Remediate, setting.Bool),

		bind("slurm.node_name", &c.Slurm.NodeName, setting.String),
		bind("slurm.max_drains", &c.Slurm.MaxDrains, setting.Int(0, maxNodes)),
		bind("slurm.max_repairs", &c.Slurm.MaxRepairs, setting.Int(0, maxNodes)),
		bind("slurm.blind_after", &c.Slurm.BlindAfter, setting.Positive),
		bind("slurm.prolog_wait", &c.Slurm.PrologWait, setting.Duration),

		bind("kubernetes.enabled", &k.Enabled, setting.Bool),
		bind("kubernetes.kubeconfig", &k.Kubeconfig, setting.AbsolutePath),
		bind("kubernetes.node_name", &k.NodeName, setting.String),
		bind("kubernetes.cordon", &k.Cordon, setting.Bool),
		bind("kubernetes.evict", &k.Evict, setting.Bool),
		bind("kubernetes.max_cordons", &k.MaxCordons, setting.Int(0, maxNodes)).optional(),
		bind("kubernetes.max_repairs", &k.MaxRepairs, setting.Int(0, maxNodes)),

		bind("textfile.path", &c.Textfile, textfilePath),
		bind("paths.state", &c.StateDir, setting.AbsolutePath),
		bind("paths.runtime", &c.RuntimeDir, setting.AbsolutePath),
	)
}

func (c *Config) strategyNames() []check.Remedy {
	names := make([]check.Remedy, len(c.strategies))
	for i, s := range c.strategies {
		names[i] = s.Name
	}
	return names
}

func checkKeys(table *Check) []key {
	prefix := "checks." + table.Name + "."
	keys := []key{
		bind(prefix+"enabled", &table.Enabled, setting.Bool),
		bind(prefix+"timeout", &table.Timeout, setting.Positive),
	}
	if !table.BuiltIn {
		return append(keys, bind(prefix+"command", &table.Command, argv))
	}
	for _, own := range table.ownKeys() {
		own.Name = prefix + own.Name
		keys = append(keys, key{Key: own})
	}
	return keys
}

// key is one setting.
type key struct {
	setting.Key
	// unset keys have no default, and are shown only if a file sets them.
	unset bool
	// addsUp is for a key whose values from all files are joined.
	addsUp bool
}

func bind[T any](name string, field *T, parse setting.Parser[T]) key {
	return key{Key: setting.Bind(name, field, parse)}
}

func (k key) optional() key {
	k.unset = true
	return k
}

func bindHooks(name string, field *[]Argv) key { return bindJoined(name, field, hookList) }

func bindJoined[T any](name string, field *[]T, parse setting.Parser[[]T]) key {
	k := bind(name, field, func(v Value) ([]T, error) {
		more, err := parse(v)
		return slices.Concat(*field, more), err
	})
	k.addsUp = true
	return k
}
