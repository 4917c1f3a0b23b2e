package config

import (
	"cmp"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/setting"
)

// KeyHelp describes one key, for the manual.
type KeyHelp struct {
	Key string
	// Default is in TOML. It is empty for a key that has none, or that a file has set.
	Default string
	// Help is in Markdown.
	Help string
}

// Help describes every key of the tables that c has, in the order of Settings.
func (c *Config) Help() []KeyHelp {
	var all []KeyHelp
	for _, k := range c.keys() {
		pattern := k.Name
		if parts := strings.Split(k.Name, "."); len(parts) == 3 {
			pattern = parts[0] + ".*." + parts[2]
		}
		h := KeyHelp{Key: k.Name, Help: cmp.Or(k.Help, help[pattern])}
		if !k.unset && c.origins[k.Name] == nil {
			h.Default = setting.Show(k.Get())
		}
		all = append(all, h)
	}
	return all
}

// help has a * for the name of a table. A built-in check describes its own keys.
var help = map[string]string{
	"interval": "How often every check is polled, and so how often NVML is read. Events are seen at once, " +
		"whatever it is. The minimum is 10ms.",
	"boot_grace": "How long the node may take to come up after a boot, a driver " +
		"load or `resume`. This is the grace.",
	"stuck_threshold": "How long a fault that may clear by itself must last before it is reported. This is the hold " +
		"of most conditions.",
	"settle": "How long a unit that was stopped cleanly may stay down before it is reported.",
	"nvml_timeout": "How long one read of all GPUs may take before the driver counts as hung. " +
		"A read that has to boot a GPU gets 30 s more.",
	"min_confidence": "Predictions with a lower confidence are ignored, whichever check makes them.",

	"platform.fabric_manager": "Who runs Fabric Manager. `auto` goes by the hardware, `required` says that this host " +
		"does, `external` that a container does, and `none` that nothing does.",
	"platform.gpus": "How many GPUs the node should have. With 0 the agent " +
		"expects the most that it has seen.",
	"platform.nvswitches":      "How many NVSwitches it should have, or 0 likewise.",
	"platform.nvlinks_per_gpu": "How many links each GPU should have, or 0 likewise.",
	"platform.ignore_gpus": "The PCI addresses of GPUs that are out of service on purpose. Their links and pairs are " +
		"ignored too.",

	"checks.*.enabled": "Whether the check runs. At least one must.",
	"checks.*.timeout": "How long one poll may take, and each read of systemd or a log.",
	"checks.*.command": "The program and arguments of a plugin of your own. It gets the table's other keys, and " +
		"replaces any built-in check of that name.",

	"conditions.*.enabled":  "With `false` the code is never raised.",
	"conditions.*.severity": "`fatal` or `warning`, in place of the code's own.",
	"conditions.*.hold":     "How long the condition must be seen, for a code that has a hold.",
	"conditions.*.count":    "How many events raise a code that counts them, up to 32.",
	"conditions.*.window":   "The time within which those events must come.",

	"scripts.*.command":  "The program and its arguments. No shell runs it.",
	"scripts.*.interval": "The time from the end of one run to the start of the next, at least 1s.",
	"scripts.*.timeout":  "After this time the script's process group gets SIGTERM, and SIGKILL 2 s later.",
	"scripts.*.exit_codes": "With `nagios`, 0 passes, 1 is a warning, 2 has `severity`, and any other code says that " +
		"the script is broken. With `simple`, anything but 0 has `severity`.",
	"scripts.*.severity":  "`fatal` or `warning`.",
	"scripts.*.next_step": "What `status` tells a person to do.",
	"scripts.*.enabled":   "Whether the script runs.",

	"log_rules.*.pattern":   "A Go regular expression, in single quotes. Begin it with `(?i)` to ignore case.",
	"log_rules.*.source":    "`kernel`, or `fabricmanager` for its log file, or its journal if it writes no file.",
	"log_rules.*.count":     "How many matching lines raise the finding, up to 32.",
	"log_rules.*.window":    "The time within which those lines must come.",
	"log_rules.*.severity":  "`fatal` or `warning`.",
	"log_rules.*.next_step": "What `status` tells a person to do.",
	"log_rules.*.enabled":   "Whether the rule applies.",

	"recovery.allow": "The strategies that the agent may use by itself. `reboot` needs `permit`, and `site-command` " +
		"needs `site_command`.",
	"recovery.clients": "The services that hold GPUs without running jobs. A reset stops them and starts them again, " +
		"so never list a unit that runs jobs.",
	"recovery.extra_clients":  "More of them. The lists of all files add up.",
	"recovery.max_attempts":   "The budget of each strategy on each target.",
	"recovery.window":         "The uptime within which attempts count against a budget.",
	"recovery.backoff":        "The wait after a failed attempt. It doubles each time.",
	"recovery.verify_timeout": "How long the node may take to become well after the last step of a repair.",
	"recovery.reset_timeout":  "How long `nvidia-smi -r` may take.",
	"recovery.command_timeout": "How long `permit`, `after_reset`, `reboot_command`, `site_command` and `nvidia-smi " +
		"-pm` may take.",
	"recovery.permit":         "A command that must exit 0 before a repair begins.",
	"recovery.after_reset":    "A command that runs after each reset, to restore power limits or clocks.",
	"recovery.reboot_command": "The command that asks for a reboot.",
	"recovery.max_reboots":    "The budget of `reboot`.",
	"recovery.reboot_timeout": "How long the node may take to go down after that command.",
	"recovery.site_command": "The command that takes over a fault which the agent cannot cure, for example by " +
		"opening a ticket.",

	"transport.preferred": "The transport that the probe tries first: `p2p`, `ipc` or `host_staged`.",
	"transport.tries":     "How often the probe tries each transport.",
	"transport.delays":    "The waits between those tries. The last one repeats.",
	"transport.breaker_threshold": "After this many failures in a row the probe stops trying a transport between two " +
		"GPUs.",
	"transport.breaker_reset": "After this time it gives that transport one more try.",
	"transport.step_timeout":  "How long one copy may take, including the CUDA contexts that it needs.",

	"probe.min_bandwidth": "The GB/s that a pair on NVLink must reach. With 0 that is half of its links' " +
		"rate on the wire.",
	"probe.every": "How often the agent probes an idle node. With 0 it never does.",

	"hooks.timeout":       "How long each command may take.",
	"hooks.on_finding":    "The commands that run when a finding is raised or cleared.",
	"hooks.on_degraded":   "The commands that run when recovery becomes `degraded`.",
	"hooks.on_recovering": "The commands that run when a repair begins.",
	"hooks.on_healthy":    "The commands that run when recovery becomes `healthy` again.",
	"hooks.on_failed":     "The commands that run when recovery becomes `failed`.",

	"nvsentinel.enabled":   "Whether findings are sent to NVSentinel.",
	"nvsentinel.socket":    "The socket of its platform connector.",
	"nvsentinel.node_name": "The node's name in those events. If it is empty, that of `[kubernetes]` is used.",
	"nvsentinel.all_checks": "Whether every check is sent, and not only those of Fabric Manager, the switches " +
		"and the services.",
	"nvsentinel.remediate": "Whether NVSentinel is asked to act. It cannot be combined with `recovery.allow`.",

	"slurm.node_name": "The node's name in Slurm. If it is empty, the short host name is used.",
	"slurm.max_drains": "How many nodes fabricwarden may have drained at once in the cluster. Unless you set it, it " +
		"grows to a tenth of the nodes.",
	"slurm.max_repairs": "How many nodes may be repaired at once in the cluster.",
	"slurm.blind_after": "How long a node may be unknown before it is drained.",
	"slurm.prolog_wait": "How long the prolog waits for a node to become fit.",

	"kubernetes.enabled":    "Whether the agent reports to the API server.",
	"kubernetes.kubeconfig": "The credentials that it uses.",
	"kubernetes.node_name":  "The name of the Node. If it is empty, the host name in lower case is used.",
	"kubernetes.cordon":     "Whether an unfit node is cordoned.",
	"kubernetes.evict":      "Whether a fatal finding evicts the pods that use GPUs.",
	"kubernetes.max_cordons": "How many nodes fabricwarden may have cordoned at once in the cluster. Unless you set " +
		"it, that is the larger of 8 and a tenth of the nodes.",
	"kubernetes.max_repairs": "How many nodes may be repaired at once in the cluster.",

	"textfile.path": "The file for node_exporter's textfile collector. If it is empty, none is written.",
	"paths.state":   "The folder for the state and the evidence. A change takes a restart.",
	"paths.runtime": "The folder for the sockets and locks. It must be emptied at " +
		"boot, and a change takes a restart.",
}
