// Package fabricmanager watches NVIDIA's Fabric Manager: its unit, its process and its log.
package fabricmanager

import (
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
	"github.com/fabricwarden/fabricwarden/plugins/service"
)

// Name is the name of the check and of its table in the configuration.
const Name = "fabricmanager"

const defaultUnit = "nvidia-fabricmanager.service"

type settings struct{ Unit string }

// Settings returns the defaults of [checks.fabricmanager]. Every check finds the unit in board.Settings.
func Settings() setting.Table { return &settings{Unit: defaultUnit} }

func (s *settings) Keys() []setting.Key {
	return []setting.Key{setting.Bind("unit", &s.Unit, setting.Service).Described("Fabric Manager's systemd unit.")}
}

// learned is what outlasts a boot.
type learned struct {
	// InContainer keeps a restart of the GPU operator's container, which takes its files away, from
	// reading as a missing package.
	InContainer bool `json:"in_container,omitempty"`
	// ConfigFile is the one that it last ran with, which a site's own start script would otherwise hide.
	ConfigFile string `json:"config_file,omitempty"`
}

// History is what the check keeps from one poll to the next without saving it. The zero value has seen no poll.
type History struct{ resets resets }

// Define describes the check. It is woken by the unit's signals, the end of the process, and relevant log lines.
func Define(board.Settings) facts.Check {
	return facts.Check{
		Conditions: Conditions,
		Watches:    facts.Watches{FabricManager: true},
		Needs:      needs,
		Evaluate:   new(History).Evaluate,
	}
}

// ruledOut reports whether the configuration or the lack of GPUs already says that the node needs no Fabric Manager.
func ruledOut(s *facts.Snapshot) bool {
	need := s.Settings.FabricManager
	return need == board.None || (need == board.Auto && !s.Hardware.HasGPUs())
}

// needs asks for no fresh read of NVML, so that a hung driver cannot delay the report of a crash.
func needs(s *facts.Snapshot, req check.Request) facts.Needs {
	if ruledOut(s) {
		return facts.Needs{}
	}
	m := board.Decode[memory](req.Memory)
	known := board.Decode[learned](req.Learned)
	return facts.Needs{
		LatestGPUs: true,
		Daemon: &facts.DaemonNeeds{
			Log: m.Log, LastRun: m.LastRun, ConfigFile: known.ConfigFile, InContainer: known.InContainer,
		},
	}
}

// Evaluate says whether Fabric Manager runs as it should, why it does not, and whether a fabric reset may be tried.
func (h *History) Evaluate(s *facts.Snapshot, req check.Request) check.Report {
	daemon := s.FabricManager
	unchanged := check.Report{Memory: req.Memory, Learned: req.Learned}
	switchesUnknown := s.Hardware.SwitchesUnknown()
	switch {
	case ruledOut(s):
		return notApplicable(unchanged)
	case s.Settings.FabricManager == board.Auto && switchesUnknown != nil:
		unchanged.Gaps = facts.Fact[bool]{Err: switchesUnknown}.Gaps(source.Sysfs)
		return unchanged
	case !daemon.Needed.Value:
		// The conditions depend on NVML only on such a node, so they do not name it as a source.
		if needed := daemon.Needed; !needed.OK() {
			codes := board.Codes(Conditions...)
			unchanged.Gaps = []check.Gap{{Codes: codes, Reason: needed.Err.Error(), Waiting: needed.Pending()}}
		}
		unchanged.AsOf = daemon.Needed.At
		return notApplicable(unchanged)
	case !daemon.Unit.OK():
		return withoutSystemd(s, req)
	case daemon.Unit.Value.ShuttingDown:
		unchanged.Gaps = []check.Gap{service.ShuttingDown()}
		return unchanged
	}
	return h.withSystemd(s, req)
}

func notApplicable(r check.Report) check.Report {
	r.NotApplicable = true
	r.Vetoes = []check.Veto{{Remedy: check.FabricReset, Reason: "this node runs no Fabric Manager", Unsupported: true}}
	return r
}

func (h *History) withSystemd(s *facts.Snapshot, req check.Request) check.Report {
	daemon := s.FabricManager
	v := viewOf(s, req)
	m := board.Decode[memory](req.Memory)
	m.Log = daemon.Log.Value.Digest
	known := board.Decode[learned](req.Learned)
	known.InContainer = daemon.InContainer
	if m.noteMode(v) {
		known.ConfigFile = v.config.File
	}
	v.config.Mode = m.modeOfGPUs(v.config)

	report := m.reportOn(v, observeAll(v, &m))
	restarts := service.Restarts(flapping.Code, v.unit, daemon.Runs, req.Now)
	report.Observations = append(report.Observations, restarts...)
	nameLocalThings(report.Observations, v)

	m.LastRun = service.LastRun(daemon.Runs, m.LastRun)
	m.Reset = max(m.Reset, h.resets.since(v, &m))
	report.GPUsReset = m.Reset
	report.Events = m.events(v)
	report.Memory = board.Encode(m)
	report.Learned = board.Encode(known)
	return report
}

// withoutSystemd reports what the log says, which must not wait for a bus that is hung or away.
func withoutSystemd(s *facts.Snapshot, req check.Request) check.Report {
	v := viewOf(s, req)
	m := board.Decode[memory](req.Memory)
	m.Log = s.FabricManager.Log.Value.Digest
	m.noteMode(v)
	v.config.Mode = m.modeOfGPUs(v.config)

	report := m.reportOn(v, staleFabric(&m))
	report.Events = m.events(v)
	report.Memory = board.Encode(m)
	report.Learned = req.Learned
	return report
}
