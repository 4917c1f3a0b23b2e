package persistenced_test

import (
	"errors"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
	"github.com/fabricwarden/fabricwarden/plugins/persistenced"
)

const name = "nvidia-persistenced.service"

func healthy() *facts.Snapshot {
	s := checktest.Board()
	running := facts.Service{Name: name, Process: proc.Process{PID: 900, State: "S"}}
	running.Unit.Value.State = unit.State{Name: name, Load: unit.Loaded, Active: unit.Active, MainPID: 900}
	s.Services = []facts.Service{running}
	return s
}

func TestNVMLIsLeftAloneInAConfidentialGuest(t *testing.T) {
	s := healthy()
	s.Hardware.Confidential = true
	if persistenced.Define(s.Settings).Needs(s, check.Request{}).GPUs {
		t.Error("the check asks for a read of NVML")
	}
}

func TestEvaluate(t *testing.T) {
	checktest.Run(t, persistenced.Define, healthy, []checktest.Case{
		{Name: "healthy"},
		{
			Name: "the service has crashed",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Unit.Value.Active = unit.Failed
			},
			Want: "GPU_SERVICE_NOT_RUNNING " + name,
		},
		{
			Name: "a service that is not installed is left out",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Absent = true
				s.Services[0].Unit.Value.Active = unit.Inactive
			},
		},
		{
			Name: "its process is stopped",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Process.State = "T"
			},
			Want: "GPU_SERVICE_UNRESPONSIVE " + name,
		},
		{
			Name: "it has been restarted",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Runs = []facts.Run{{ID: "a"}, {ID: "b", At: checktest.Now, Restart: true}}
			},
			Want: "GPU_SERVICE_FLAPPING " + name,
		},
		{
			Name: "persistence mode was on and is off",
			Change: func(s *facts.Snapshot) {
				checktest.ChangeGPU(s, 2, func(g *gpu.GPU) { g.Persistent = new(false) })
			},
			Want: "PERSISTENCE_MODE_OFF node",
		},
		{
			Name: "a service that is starting may yet turn it on",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Unit.Value.Active = unit.Activating
				checktest.ChangeGPU(s, 2, func(g *gpu.GPU) { g.Persistent = new(false) })
			},
		},
		{
			Name: "the node is shutting down",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Unit.Value.Active = unit.Inactive
				s.Services[0].Unit.Value.ShuttingDown = true
			},
			Want: "waiting systemd",
		},
		{
			Name: "systemd does not answer",
			Change: func(s *facts.Snapshot) {
				s.Services[0].Unit.Err = errors.New("no bus")
			},
			Want: "gap systemd",
		},
	})
}
