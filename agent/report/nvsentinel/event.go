package nvsentinel

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel/pb"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// checkNames are NVSentinel's own names for the checks that it has a design for.
var checkNames = map[string]string{
	"fabricmanager": "FabricManagerServiceDown", "nvswitch": "FabricStateUnhealthy", "persistenced": "GpuServiceDown",
}

// unitChecks never report on one GPU.
var unitChecks = map[string]bool{"fabricmanager": true, "persistenced": true}

// subject is what one event is about: a check, on one GPU or on the node.
type subject struct {
	check string
	gpu   check.Entity
}

func (a subject) compare(b subject) int {
	return cmp.Or(cmp.Compare(a.check, b.check), cmp.Compare(a.gpu, b.gpu))
}

// fault is what NVSentinel keeps. Findings on two links of one GPU are one fault.
type fault struct {
	subject
	code check.Code
}

func (a fault) compare(b fault) int {
	return cmp.Or(a.subject.compare(b.subject), cmp.Compare(a.code, b.code))
}

func faultOf(k status.Key) fault {
	f := fault{subject{check: k.Check}, k.Code}
	if gpus := k.Entity.GPUs(); len(gpus) == 1 {
		f.gpu = gpus[0]
	}
	return f
}

// action asks for a reset only of one GPU that NVSentinel can find. It has no other way to reset a board than a reboot.
func action(f status.Finding) pb.RecommendedAction {
	switch {
	case f.Severity != check.Fatal:
		return pb.RecommendedAction_NONE
	case f.Remedy == check.GPUReset && faultOf(f.Key).gpu != "" && f.Device.UUID != "":
		return pb.RecommendedAction_COMPONENT_RESET
	case f.Remedy == check.GPUReset, f.Remedy == check.FabricReset, f.Remedy == check.StartUnit,
		f.Remedy == check.Reboot:
		return pb.RecommendedAction_RESTART_BM
	}
	return pb.RecommendedAction_CONTACT_SUPPORT
}

// healthy ends the faults of a subject: those with the code, or all if it is empty.
func (s *sink) healthy(f fault, gpu check.Device, at time.Time) *pb.HealthEvent {
	ownName := "Fabricwarden" + strings.ToUpper(f.check[:1]) + f.check[1:]
	e := &pb.HealthEvent{
		Version: 1, Agent: "fabricwarden", ComponentClass: "INFRASTRUCTURE", NodeName: s.nodeName,
		CheckName:          cmp.Or(checkNames[f.check], ownName),
		GeneratedTimestamp: timestamppb.New(at), ProcessingStrategy: pb.ProcessingStrategy_STORE_ONLY,
		EntitiesImpacted: []*pb.Entity{{EntityType: "NODE", EntityValue: s.nodeName}},
		IsHealthy:        true, Message: "no finding",
	}
	s.events++
	e.Id = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, s.nodeName, f, at, s.events)))
	if s.settings.Remediate {
		e.ProcessingStrategy = pb.ProcessingStrategy_EXECUTE_REMEDIATION
	}
	if f.code != "" {
		e.ErrorCode = []string{string(f.code)}
	}
	if f.gpu != "" {
		e.EntitiesImpacted = []*pb.Entity{{EntityType: "GPU", EntityValue: strings.TrimPrefix(string(f.gpu), "gpu")}}
	}
	if f.gpu != "" && gpu.UUID != "" {
		e.EntitiesImpacted = append(e.EntitiesImpacted, &pb.Entity{EntityType: "GPU_UUID", EntityValue: gpu.UUID})
		e.Metadata = map[string]string{"gpu_uuid": gpu.UUID, "pci": gpu.Address}
	}
	return e
}

// unhealthy has one code. In an event with a fatal one, a warning's code would keep the node in quarantine too.
func (s *sink) unhealthy(f status.Finding, at time.Time) *pb.HealthEvent {
	e := s.healthy(faultOf(f.Key), f.Device, at)
	e.IsHealthy = false
	e.IsFatal = f.Severity == check.Fatal
	e.Message = f.Message
	e.RecommendedAction = action(f)
	return e
}
