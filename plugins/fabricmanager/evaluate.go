package fabricmanager

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/service"
)

type facts struct {
	hardware board.Hardware
	unit     unit.State
	// process is zero if there is none.
	process proc.Process
	// external says that a container runs Fabric Manager.
	external  bool
	config    fm.Config
	logUnread bool
	// installed is the version on disk, and failure why the last start failed. Either may be unknown.
	installed string
	failure   fm.Failure
	// lacking is what a Fabric Manager that failed needs, and the node does not have.
	lacking []string
	// errors are those in the log that no report has had yet.
	errors []fm.Error
	// causePending says that the log, the journal or the version has yet to say why Fabric Manager is down.
	causePending   bool
	now, lastReset check.Uptime
	snapshot       func() shared.Snapshot
}

// stray reports whether a Fabric Manager runs beside a unit that is down. Starting the unit would make two.
func (f facts) stray() bool { return f.process.PID != 0 && f.unit.IsDown() }

func (f facts) ours() bool { return !f.external && !f.stray() }

// minProcessAge is how old a process must be to count as running when no active unit owns it. A younger one may be
// only a `nv-fabricmanager --version`, or the parent that forks the daemon.
const minProcessAge = 5 * time.Second

func (f facts) running() bool {
	if f.ours() {
		return f.process.PID != 0 && f.unit.Phase() == unit.Running
	}
	return f.process.PID != 0 && f.now.Sub(f.process.Started) >= minProcessAge
}

func (f facts) mismatched() bool {
	return f.installed != "" && f.hardware.Driver.Version != "" && f.installed != f.hardware.Driver.Version
}

func evaluate(f facts, m *memory) check.Report {
	found := m.follow(f)
	found = append(found, m.unseenRestart(f)...)
	m.noteStart(f)
	if f.running() {
		found = append(found, whileRunning(f, m)...)
	} else {
		found = append(found, whileDown(f, m)...)
	}
	found = append(found, staleFabric(m)...)
	if f.ours() && f.unit.FileState == "disabled" {
		found = append(found, check.Observation{
			Code: notEnabled.Code, Message: f.unit.Name + " is disabled", Evidence: []string{f.unit.Evidence()},
		})
	}
	return reportOn(f, found)
}

func staleFabric(m *memory) []check.Observation {
	line, logged := m.Log.Latest[fm.Stale]
	if !logged {
		return nil
	}
	return []check.Observation{observeLine(line)}
}

// reportOn reports the observations against the unit, with its role in a fabric reset and any veto of that reset.
func reportOn(f facts, found []check.Observation) check.Report {
	for i := range found {
		found[i].Entity = check.Entity(f.unit.Name)
		if !f.ours() || f.config.Shared() {
			found[i].Remedy, found[i].Cure = check.Operator, ""
			found[i].NextStep = withoutRepair(found[i], f)
		}
	}
	report := check.Report{Observations: found, Info: map[string]string{}, Vetoes: vetoes(f)}
	if f.ours() {
		report.Units = []check.ResetUnit{{Name: f.unit.Name, Role: check.RoleFabric}}
	}
	report.Summary = "no process"
	if f.process.PID != 0 {
		report.Summary = fmt.Sprintf("%s, pid %d", fm.Daemon, f.process.PID)
	}
	if f.installed != "" {
		report.Info["fabric_manager"] = f.installed
	}
	return report
}

func vetoes(f facts) []check.Veto {
	if f.config.Shared() {
		reason := "Fabric Manager is in FABRIC_MODE " + f.config.Mode + ", where a hypervisor owns the GPUs"
		return []check.Veto{
			{Remedy: check.FabricReset, Reason: reason, Unsupported: true},
			{Remedy: check.GPUReset, Reason: reason, Unsupported: true},
			{Remedy: check.Reboot, Reason: reason, Unsupported: true},
		}
	}
	reason := whyNoReset(f)
	if reason == "" {
		return nil
	}
	// While the mode is in doubt the node may be a hypervisor, so nothing stronger is tried either.
	inDoubt := f.ours() && f.unit.Load == unit.Loaded && f.config.Doubt != ""
	return []check.Veto{{Remedy: check.FabricReset, Reason: reason, Unsupported: !inDoubt}}
}

func whyNoReset(f facts) string {
	switch {
	case !f.ours():
		return "Fabric Manager is not run by " + f.unit.Name
	case f.unit.Load != unit.Loaded:
		return fmt.Sprintf("%s is %s", f.unit.Name, f.unit.Load)
	case f.config.Doubt != "":
		return "Fabric Manager's configuration is unknown, and so is its FABRIC_MODE: " + f.config.Doubt
	case f.installed == "" || f.hardware.Driver.Version == "":
		return "the versions of Fabric Manager and the driver cannot both be read"
	case f.mismatched():
		driver := f.hardware.Driver.Version
		return fmt.Sprintf("Fabric Manager %s would not start again with driver %s", f.installed, driver)
	}
	return ""
}

func whileRunning(f facts, m *memory) []check.Observation {
	found := service.Stalled(unresponsive.Code, "Fabric Manager", f.unit, f.process)
	if failure, failed := m.residentFailure(f); failed {
		o := quote(configFailed, failure.Cause, "Fabric Manager failed to configure the fabric and stayed up")
		o.Evidence = failure.Evidence()
		m.giveUp(f, &o)
		found = append(found, o)
	}
	if f.mismatched() {
		driver := f.hardware.Driver.Version
		found = append(found, check.Observation{
			Code:    upgradePending.Code,
			Message: fmt.Sprintf("Fabric Manager on disk is %s, and the loaded driver is %s", f.installed, driver),
		})
	}
	return found
}

func whileDown(f facts, m *memory) []check.Observation {
	seen := check.Observation{Evidence: []string{f.unit.Evidence(), "there is no " + fm.Daemon + " process"}}
	seen.Evidence = append(seen.Evidence, m.lastWords(f)...)
	switch {
	case f.external:
		seen.Code, seen.Rule = notRunning.Code, check.HoldFor(check.Settle)
		seen.Message = "Fabric Manager is not running in its container"
		seen.NextStep = "Read the log of the GPU operator's driver pod on this node. " +
			"Drain the node, then delete that pod to restart it."
		return []check.Observation{seen}
	case f.unit.Load == unit.Masked:
		seen.Code, seen.Message = masked.Code, f.unit.Name+" is masked"
		return []check.Observation{seen}
	case f.unit.Load != unit.Loaded:
		seen.Code = notInstalled.Code
		seen.Message = fmt.Sprintf("the board has NVSwitches, and %s is %s", f.unit.Name, f.unit.Load)
		return []check.Observation{seen}
	case f.unit.Phase() == unit.Starting:
		o := starting(f.unit)
		o.Evidence = append(o.Evidence, m.lastWords(f)...)
		return append(m.whyItFailed(f), o)
	case f.unit.Phase() == unit.Running:
		seen.Code, seen.Rule = notRunning.Code, check.HoldFor(check.Settle)
		seen.Message = f.unit.Name + " reads active, but its process is gone"
		return []check.Observation{seen}
	}
	down, _ := service.Down(notRunning.Code, f.unit)
	down.Evidence = append(down.Evidence, m.lastWords(f)...)
	// Hold a failed start back until this check or the nvswitch check has named its cause. Report a kill at once.
	if f.switchesAtFault() || (f.causePending && !f.unit.Killed()) {
		down.Rule, down.At = check.HoldFor(check.Settle), 0
	}
	if down.Remedy == check.StartUnit && m.mayHaveConfigured(f) {
		down.Remedy = check.FabricReset
	}
	if down.Remedy == check.Operator && f.unit.Phase() == unit.Stopped {
		down.NextStep = "See who stopped it with `journalctl -b -u nvidia-fabricmanager`. " +
			"Once it should run again and no job uses the GPUs, run " + m.startCommand(f) + "."
	}
	m.giveUp(f, &down)
	return append(m.whyItFailed(f), down)
}

func starting(s unit.State) check.Observation {
	o := check.Observation{
		Code: startStuck.Code, Message: s.Name + " has not finished starting", Evidence: []string{s.Evidence()},
		Rule: check.HoldFor(check.Exactly(min(cmp.Or(s.StartTimeout, longestStart), longestStart))),
	}
	if s.Active == unit.Activating {
		o.At = s.Started
	}
	return o
}
