// Package nvsentinel sends findings to NVSentinel's platform connector: at least once, and in order.
package nvsentinel

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel/pb"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

// A batch is tried this often, with these waits. After that the connector counts as away.
const (
	tries       = 5
	callTimeout = 10 * time.Second
	firstWait   = 2 * time.Second
)

// Sender makes one call.
type Sender func(ctx context.Context, socket string, events *pb.HealthEvents) error

// Send is the Sender over a Unix socket. It keeps no connection, since events are rare.
func Send(ctx context.Context, socket string, events *pb.HealthEvents) error {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = pb.NewPlatformConnectorClient(conn).HealthEventOccurredV1(ctx, events)
	return err
}

type sink struct {
	send     Sender
	settings config.NVSentinel
	// findings is the state of each subject as of the transition seq.
	findings map[subject][]status.Finding
	seq      uint64
	// unsent are the subjects whose state the connector may not have.
	unsent map[subject]bool
	// behind says that transitions have been missed, so that the present state must be sent instead.
	behind bool
}

// Output does nothing unless [nvsentinel] is enabled.
func Output(send Sender) report.Output {
	return report.Output{Name: "to NVSentinel", Transitions: true, Send: (&sink{send: send}).update}
}

func (s *sink) update(ctx context.Context, u report.Update) error {
	if c := u.Config.NVSentinel; c != s.settings {
		*s = sink{send: s.send, settings: c, behind: true}
	}
	if !s.settings.Enabled {
		return nil
	}
	if s.behind || u.Dropped > 0 {
		s.catchUp(u.Status)
	}
	var events []*pb.HealthEvent
	if t := u.Transition; t != nil && t.Seq > s.seq {
		events = s.apply(*t)
	}
	var sending []subject
	if s.seq >= u.Status.Seq {
		sending = s.sendable(u.Status)
	}
	for _, about := range sending {
		id := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendln(nil, s.nodeName(), about, s.seq)))
		events = append(events, s.event(about, id, u.Status.Observed))
	}
	if err := s.deliver(ctx, events); err != nil {
		s.behind = true
		return err
	}
	for _, about := range sending {
		delete(s.unsent, about)
	}
	return nil
}

// catchUp starts again from the present, and queues every subject that the connector may know of.
func (s *sink) catchUp(now status.Status) {
	unsent := map[subject]bool{}
	maps.Copy(unsent, s.unsent)
	for about := range s.findings {
		unsent[about] = true
	}
	s.findings, s.unsent, s.seq, s.behind = map[subject][]status.Finding{}, unsent, now.Seq, false
	for _, f := range now.Findings {
		if about, sent := s.subjectOf(f.Check, f.Entity); sent {
			s.findings[about], s.unsent[about] = append(s.findings[about], f), true
		}
	}
	for _, c := range now.Checks {
		for _, d := range append([]check.Device{{Entity: check.Node}}, now.Devices...) {
			if about, sent := s.subjectOf(c.Name, d.Entity); sent && (about.gpu == "" || !unitChecks[c.Name]) {
				s.unsent[about] = true
			}
		}
	}
}

func (s *sink) apply(t status.Transition) []*pb.HealthEvent {
	s.seq = t.Seq
	if !t.ChangesFindings() {
		return nil
	}
	about, sent := s.subjectOf(t.Finding.Check, t.Finding.Entity)
	if !sent {
		return nil
	}
	same := func(f status.Finding) bool { return f.Key == t.Finding.Key }
	s.findings[about] = slices.DeleteFunc(s.findings[about], same)
	if t.Event == status.FindingRaised {
		s.findings[about] = append(s.findings[about], *t.Finding)
	}
	delete(s.unsent, about)
	return []*pb.HealthEvent{s.event(about, t.ID, t.Time)}
}

// sendable returns the unsent subjects, but withholds healthy events while their check is unknown or pending.
func (s *sink) sendable(now status.Status) []subject {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(s.unsent), subject.compare), func(about subject) bool {
		unsure := func(c status.Check) bool {
			return c.Name == about.check && (c.Reason != "" || c.Verdict == status.Pending)
		}
		return len(s.findings[about]) == 0 && slices.ContainsFunc(now.Checks, unsure)
	})
}

// deliver repeats the very same events, since a call that timed out may have been accepted.
func (s *sink) deliver(ctx context.Context, events []*pb.HealthEvent) (err error) {
	for try, wait := 1, firstWait; len(events) > 0; try, wait = try+1, wait*3/2 {
		calling, cancel := context.WithTimeout(ctx, callTimeout)
		err = s.send(calling, s.settings.Socket, &pb.HealthEvents{Version: 1, Events: events})
		cancel()
		if err == nil || try == tries || !clock.Sleep(ctx, clock.System{}, wait) {
			break
		}
	}
	return err
}
