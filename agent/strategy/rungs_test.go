package strategy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/strategy"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
)

func withSwitch(n *node) { file("proc/driver/nvidia-nvswitch/devices/s/information", "")(n) }

func withoutSwitch(n *node) {
	clear(n.files)
	for i := range n.snapshot.GPUs {
		n.snapshot.GPUs[i].Fabric = gpu.Fabric{}
	}
}

// rungCase is a change to the node, and the guard that must then refuse: "wait NAME", "cannot NAME" or "".
type rungCase struct {
	change func(*node)
	want   string
}

func testRung(t *testing.T, setUp func(*node), cases map[string]rungCase) {
	t.Helper()
	for name, c := range cases {
		onNode(t, name, func(t *testing.T, n *node) {
			setUp(n)
			c.change(n)
			var got []string
			results := n.evaluate(t).Answers
			for _, r := range results {
				switch {
				case r.Cannot:
					got = append(got, "cannot "+string(r.Guard))
				case r.Refusal != "":
					got = append(got, "wait "+string(r.Guard))
				case r.Detail == "":
					t.Errorf("%s passes, and does not say what it found", r.Guard)
				}
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("got %v, want %q, in %+v", got, c.want, results)
			}
		})
	}
}

func all(changes ...func(*node)) func(*node) {
	return func(n *node) {
		for _, change := range changes {
			change(n)
		}
	}
}

func TestGuardsOfOneGPU(t *testing.T) {
	setUp := func(n *node) {
		withSwitch(n)
		c := &n.candidate
		c.Strategy, c.Target, c.Device = check.GPUReset, "gpu1", c.Devices[1]
	}
	links := func(architecture gpu.Architecture, up bool) func(*node) {
		return func(n *node) {
			n.snapshot.GPUs[1].Product.Architecture = architecture
			n.snapshot.GPUs[1].Links = []gpu.Link{{Up: up}}
		}
	}
	noFabric := func(n *node) { n.candidate.Units = n.candidate.Units[1:]; n.end(fm, unit.Inactive) }
	guest := file("proc/cpuinfo", "flags : hypervisor")
	testRung(t, setUp, map[string]rungCase{
		"all is well": {unchanged, ""},
		"a job on it": {job, "wait holders"},
		"a job beside": {
			all(job, func(n *node) { n.holders[3].Devices = []string{"/dev/nvidia0", "/dev/nvidiactl"} }), "",
		},
		"FM is down":     {func(n *node) { n.end(fm, unit.Failed) }, "wait fabric-manager"},
		"FM is not ours": {noFabric, "cannot fabric-manager"},
		"FM stops with a monitor": {
			func(n *node) { n.units[dcgm].Dependents = []string{fm} }, "cannot dependents",
		},
		"no switch":                    {all(withoutSwitch, noFabric), ""},
		"Volta, linked":                {links(gpu.Volta, true), "cannot platform"},
		"Volta, alone":                 {links(gpu.Volta, false), ""},
		"Ampere":                       {links(gpu.Ampere, true), ""},
		"a tray":                       {func(n *node) { clear(n.files) }, "cannot platform"},
		"a guest":                      {all(withoutSwitch, guest), "cannot platform"},
		"a guest with the whole board": {guest, ""},
		"primary":                      {file("sys/bus/pci/devices/b/boot_vga", "1"), "cannot platform"},
		"ignored":                      {ignoreB, "cannot platform"},
		"vGPU":                         {file("sys/module/nvidia_vgpu_vfio/refcnt", "0"), "cannot resettable"},
		"MIG":                          {func(n *node) { n.snapshot.GPUs[1].MIG = true }, "cannot mig"},
		"MIG beside":                   {func(n *node) { n.snapshot.GPUs[0].MIG = true }, ""},
		"an old read":                  {func(n *node) { n.snapshot.Started-- }, "wait mig, wait multi-node"},
		"IMEX": {
			all(inCluster, func(n *node) { n.holdAs("nvidia-imex", dcgm) }), "cannot multi-node",
		},
	})
}

func TestGuardsOfAReboot(t *testing.T) {
	setUp := func(n *node) {
		n.candidate.Strategy, n.candidate.Reboots, n.candidate.FabricUnit = check.Reboot, true, fm
		n.config.Permit, n.config.RebootCommand = config.Argv{"permit"}, config.Argv{"reboot"}
	}
	threads := func(of func(n *node) proc.Threads) func(*node) {
		return all(job, func(n *node) { n.threads = func(int) proc.Threads { return of(n) } })
	}
	asleep := func(inDriver bool) func(*node) {
		return threads(func(*node) proc.Threads { return proc.Threads{Sleepers: []proc.Sleeper{{InDriver: inDriver}}} })
	}
	wakes := threads(func(n *node) proc.Threads {
		return proc.Threads{Sleepers: []proc.Sleeper{{InDriver: true, Switches: fmt.Sprint(n.now())}}}
	})
	stopFabric := func(n *node) { n.end(fm, unit.Inactive) }
	testRung(t, setUp, map[string]rungCase{
		"all is well":          {unchanged, ""},
		"no permit is set":     {func(n *node) { n.config.Permit = nil }, "wait permit"},
		"the permit says no":   {failing("permit"), "wait permit"},
		"a job":                {job, "wait holders"},
		"holders are unknown":  {failing("holders"), "wait holders"},
		"stuck in the driver":  {asleep(true), ""},
		"waiting for a disk":   {asleep(false), "wait holders"},
		"under a hung driver":  {all(asleep(false), func(n *node) { n.snapshot.HungSince = 1 }), ""},
		"in and out of it":     {wakes, "wait holders"},
		"killed and not gone":  {threads(func(*node) proc.Threads { return proc.Threads{Killed: true} }), ""},
		"nvidia-smi":           {func(n *node) { n.holdAs("nvidia-smi", "cron.service") }, ""},
		"a container's daemon": {func(n *node) { n.holdAs("nv-hostengine", "cri.scope") }, ""},
		"guests run":           {file("sys/module/kvm_amd/refcnt", "2"), "cannot hypervisor"},
		"KVM is only loaded":   {file("sys/module/kvm_intel/refcnt", "0"), ""},
		"vGPU":                 {file("sys/module/nvidia_vgpu_vfio/refcnt", "0"), "cannot hypervisor"},
		"state in memory":      {func(n *node) { n.volatile = "it is in memory" }, "cannot state-dir"},
		"state unknown":        {failing("volatile"), "wait state-dir"},
		"FM was stopped":       {stopFabric, "wait unit"},
		"FM is owed":           {all(stopFabric, func(n *node) { n.candidate.Owed = []check.Entity{fm} }), ""},
	})
}

func TestARebootIsAskedForOnlyOnce(t *testing.T) {
	step := recovery.Step{Op: "reboot", Args: []string{fm, persistenced, dcgm}}
	task := recovery.Task{Strategy: check.Reboot, Step: step}
	for name, c := range map[string]struct {
		change  func(*node)
		resumed bool
		want    string
	}{
		"at first":        {unchanged, false, "[reboot] <nil>"},
		"when resumed":    {unchanged, true, "[] <nil>"},
		"under a veto":    {failing("recheck"), false, "[] not started: it broke"},
		"under a new job": {job, false, "[] not started: /dev/nvidia1 is in use by pid 7 (python) in job.scope"},
		"when it fails":   {failing("reboot"), false, "[reboot] it broke"},
	} {
		onNode(t, name, func(t *testing.T, n *node) {
			n.config.RebootCommand, task.Resumed = config.Argv{"reboot"}, c.resumed
			c.change(n)
			err := strategy.Run(t.Context(), n.env(), task)
			if got := fmt.Sprint(n.calls, " ", err); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
