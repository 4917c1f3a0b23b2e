package nvsentinel_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	rpcstatus "google.golang.org/grpc/status"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel"
	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel/pb"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// model is a model of how NVSentinel matches events under our quarantine rule, and not NVSentinel. It keeps each
// fatal event by check, entity and code, until a healthy event names the same.
type model struct {
	*testing.T
	faults map[[3]string]pb.RecommendedAction
	output report.Output
	gpu    check.Device
	seq    uint64
	all    bool
}

func newModel(t *testing.T) *model {
	t.Helper()
	m := &model{T: t, faults: map[[3]string]pb.RecommendedAction{}, gpu: check.Device{Entity: "gpu3", UUID: "GPU-a"}}
	m.output = nvsentinel.Output(m.take)
	return m
}

func (m *model) take(_ context.Context, _ string, batch *pb.HealthEvents) error {
	for _, e := range batch.GetEvents() {
		if e.GetNodeName() != "" && e.GetNodeName() != "n1.example.org" {
			return rpcstatus.Error(codes.PermissionDenied, "that is another node")
		}
		var entities []string
		for _, entity := range e.GetEntitiesImpacted() {
			entities = append(entities, entity.GetEntityValue())
			for _, code := range e.GetErrorCode() {
				if e.GetIsFatal() {
					m.faults[[3]string{e.GetCheckName(), entity.GetEntityValue(), code}] = e.GetRecommendedAction()
				}
			}
		}
		maps.DeleteFunc(m.faults, func(k [3]string, _ pb.RecommendedAction) bool {
			return e.GetIsHealthy() && k[0] == e.GetCheckName() &&
				(entities == nil || slices.Contains(entities, k[1])) &&
				(e.GetErrorCode() == nil || slices.Contains(e.GetErrorCode(), k[2]))
		})
	}
	return nil
}

// expect sends a status, and compares what keeps the node in quarantine.
func (m *model) expect(want string, c status.Check, findings ...status.Finding) {
	m.Helper()
	m.seq++
	now := status.Status{Seq: m.seq, Checks: []status.Check{c}, Findings: findings, Devices: []check.Device{m.gpu}}
	settings := &config.Config{NVSentinel: config.NVSentinel{Enabled: true, NodeName: "n1", AllChecks: m.all}}
	update := report.Update{Status: now, Config: settings, Transition: &status.Transition{Seq: m.seq}}
	err := m.output.Send(m.Context(), update)
	var got []string
	for k, action := range m.faults {
		got = append(got, k[2]+"@"+k[1]+":"+action.String())
	}
	if slices.Sort(got); err != nil || strings.Join(got, " ") != want {
		m.Errorf("got %v, want %s; %v", got, want, err)
	}
}

func (m *model) finding(name, code string, entity check.Entity, remedy check.Remedy) status.Finding {
	f := status.Finding{Key: status.Key{Check: name, Code: check.Code(code), Entity: entity}}
	if f.Severity, f.Remedy = check.Fatal, remedy; entity == m.gpu.Entity {
		f.Device = m.gpu
	}
	return f
}

func TestASymptomStaysAFault(t *testing.T) {
	m, fm := newModel(t), func(v status.Verdict) status.Check { return status.Check{Name: "fabricmanager", Verdict: v} }
	dead, lost := m.finding("fabricmanager", "DEAD", "fm", check.FabricReset), m.finding("driver", "LOST", "gpu3", "")
	lost.Remedy, lost.Symptoms = check.Reboot, []status.Symptom{{Key: dead.Key}}
	m.expect("DEAD@n1:RESTART_BM", fm(status.Unhealthy), dead)
	m.expect("DEAD@n1:RESTART_BM", fm(status.Pending), lost)
	m.expect("DEAD@n1:RESTART_BM", status.Check{Name: "fabricmanager", Reason: "paused"})
	m.expect("", fm(status.Healthy))
	m.expect("DEAD@n1:RESTART_BM", fm(status.Pending), lost)
}

func TestTheLastFatalFindingEndsWhileAWarningStays(t *testing.T) {
	m, c := newModel(t), status.Check{Name: "nvswitch"}
	reset, warning := m.finding(c.Name, "RESET", "gpu3", check.GPUReset), m.finding(c.Name, "WORN", "gpu3", "")
	warning.Severity = check.Warning
	m.expect("RESET@3:COMPONENT_RESET RESET@GPU-a:COMPONENT_RESET", c, reset, warning)
	m.expect("", c, warning)
	reset.Device = check.Device{}
	m.expect("RESET@3:RESTART_BM", c, reset)
	reset.Severity = check.Warning
	m.expect("", c, reset)
}

func TestTheFaultOfAReplacedGPUEnds(t *testing.T) {
	m, c := newModel(t), status.Check{Name: "nvswitch"}
	m.expect("BAD@3:CONTACT_SUPPORT BAD@GPU-a:CONTACT_SUPPORT", c, m.finding(c.Name, "BAD", "gpu3", check.Replace))
	m.output, m.gpu.UUID = nvsentinel.Output(m.take), "GPU-b"
	m.expect("", c)
}

func TestAFaultEndsWhenItsCheckIsNoLongerSent(t *testing.T) {
	m, c := newModel(t), status.Check{Name: "driver"}
	m.all = true
	m.expect("LOST@n1:RESTART_BM", c, m.finding(c.Name, "LOST", check.Node, check.Reboot))
	m.all = false
	m.expect("", c)
}
