package fabricmanager_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/plugins/fabricmanager"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
)

const name = "nvidia-fabricmanager.service"

func healthy() *facts.Snapshot {
	s := checktest.Board()
	daemon := &s.FabricManager
	daemon.Needed.Value = true
	daemon.Unit.Value.State = unit.State{Name: name, Load: unit.Loaded, Active: unit.Active, Started: 1, Up: 2}
	daemon.Process = proc.Process{PID: 1000, State: "S", Started: 1}
	daemon.Version.Value = s.Hardware.Driver.Version
	return s
}

func crash(s *facts.Snapshot) {
	s.FabricManager.Unit.Value.Active = unit.Failed
	s.FabricManager.Process = proc.Process{}
}

func TestAdviceNamesACommandThatWorksOnTheNode(t *testing.T) {
	const byReset = "`fabricwarden repair --strategy fabric-reset`"
	const bareStart = "systemctl start " + name
	for _, c := range []struct {
		name   string
		change func(*facts.FabricManager)
		want   string
	}{
		{"after a run that configured the fabric", func(*facts.FabricManager) {}, byReset},
		{"where a reset is vetoed", func(f *facts.FabricManager) { f.Version.Value = "" }, bareStart},
		{"on a hypervisor", func(f *facts.FabricManager) { f.Config.Value.Mode = "1" }, bareStart},
		{"in a container", func(f *facts.FabricManager) { f.External = true }, "delete that pod"},
	} {
		s := healthy()
		s.FabricManager.Unit.Value.Active = unit.Inactive
		s.FabricManager.Process = proc.Process{}
		c.change(&s.FabricManager)
		report := new(fabricmanager.History).Evaluate(s, check.Request{Now: checktest.Now})
		if step := report.Observations[0].NextStep; !strings.Contains(step, c.want) {
			t.Errorf("%s, a stopped unit has the next step %q", c.name, step)
		}
	}
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, fabricmanager.Define, healthy, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "it has crashed",
			Change: func(s *facts.Snapshot) {
				crash(s)
			},
			Want: "FABRIC_MANAGER_NOT_RUNNING " + name,
		},
		{
			Name: "it is masked",
			Change: func(s *facts.Snapshot) {
				crash(s)
				s.FabricManager.Unit.Value.Load = unit.Masked
			},
			Want: "FABRIC_MANAGER_MASKED " + name,
		},
		{
			Name: "it is not installed",
			Change: func(s *facts.Snapshot) {
				crash(s)
				s.FabricManager.Unit.Value.Load = unit.NotFound
			},
			Want: "FABRIC_MANAGER_NOT_INSTALLED " + name,
		},
		{
			Name: "it is disabled",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Unit.Value.FileState = "disabled"
			},
			Want: "FABRIC_MANAGER_NOT_ENABLED " + name,
		},
		{
			Name: "it is frozen",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Unit.Value.Frozen = true
			},
			Want: "FM_UNRESPONSIVE " + name,
		},
		{
			Name: "another version is on disk",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Version.Value = "575.57.08"
			},
			Want: "FABRIC_MANAGER_UPGRADE_PENDING " + name,
		},
		{
			Name: "it has failed with another version on disk",
			Change: func(s *facts.Snapshot) {
				crash(s)
				s.FabricManager.Version.Value = "575.57.08"
			},
			Want: "FABRIC_MANAGER_VERSION_MISMATCH " + name + "; FABRIC_MANAGER_NOT_RUNNING " + name,
		},
		{
			Name: "it was restarted with no reset",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Process = proc.Process{PID: 2000, Started: checktest.Now}
			},
			Want: "FABRIC_MANAGER_RESTARTED " + name,
		},
		{
			Name: "the log is reported while systemd does not answer",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Unit.Err = errors.New("no bus")
				s.FabricManager.Log.Value.Latest = map[fm.Kind]fm.Message{fm.Stale: {Kind: fm.Stale, At: checktest.Now}}
			},
			Want: "FABRIC_STATE_STALE " + name + "; gap systemd",
		},
		{
			Name: "the node needs none",
			Change: func(s *facts.Snapshot) {
				s.FabricManager.Needed.Value = false
			},
			Want: "not applicable",
		},
		{
			Name: "it is not known yet whether the board has switches",
			Change: func(s *facts.Snapshot) {
				s.Hardware.Switches = nil
				s.Hardware.BridgesUnread = facts.ErrPending
			},
			Want: "waiting sysfs",
		},
	})
}
