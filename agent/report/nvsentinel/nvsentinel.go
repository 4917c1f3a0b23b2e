// Package nvsentinel sends findings to NVSentinel's platform connector: at least once, and in order.
package nvsentinel

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	rpcstatus "google.golang.org/grpc/status"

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
	nodeName string
	// told are the faults that have been sent, as of the transition seq. Repeat says that they may not have arrived.
	told   map[fault]status.Finding
	seq    uint64
	repeat bool
	// doubtful are the checks for which NVSentinel may have other faults, from before a restart or an outage.
	doubtful map[string]bool
	// behind says that transitions have been missed, so that the present state must be sent instead.
	behind bool
	events int
}

// Output does nothing unless [nvsentinel] is enabled.
func Output(send Sender) report.Output {
	return report.Output{Name: "to NVSentinel", Transitions: true, Send: (&sink{send: send}).update}
}

func (s *sink) update(ctx context.Context, u report.Update) error {
	host, _ := os.Hostname()
	name := cmp.Or(u.Config.NVSentinel.NodeName, u.Config.Kubernetes.NodeName, strings.ToLower(host))
	if c := u.Config.NVSentinel; c != s.settings || name != s.nodeName {
		if !s.settings.Enabled || c.Socket != s.settings.Socket || name != s.nodeName {
			s.told = map[fault]status.Finding{}
		}
		s.settings = c
		s.nodeName = name
		s.behind = true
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
	// An end is taken from the status alone: a finding is also cleared when it becomes a symptom.
	if s.seq >= u.Status.Seq {
		events = append(events, s.reconcile(u.Status)...)
	}
	err := s.deliver(ctx, events)
	s.behind = err != nil
	return err
}

// catchUp starts again from the present.
func (s *sink) catchUp(now status.Status) {
	s.seq = now.Seq
	s.repeat = true
	s.doubtful = map[string]bool{}
	for _, c := range now.Checks {
		if s.sends(c.Name) {
			s.doubtful[c.Name] = true
		}
	}
}

// apply sends each finding that is raised, however soon it has ended.
func (s *sink) apply(t status.Transition) []*pb.HealthEvent {
	s.seq = t.Seq
	if t.Event != status.FindingRaised || !s.sends(t.Finding.Check) {
		return nil
	}
	// A warning on one link does not lift the fault of another. The status tells whether it was the same one.
	if s.told[faultOf(t.Finding.Key)].Severity == check.Fatal && t.Finding.Severity != check.Fatal {
		return nil
	}
	events := s.raise(*t.Finding, t.Time)
	for _, e := range events {
		e.Id = t.ID
	}
	return events
}

// call leaves the node's name to a connector that has another for it.
func (s *sink) call(ctx context.Context, events []*pb.HealthEvent) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	batch := &pb.HealthEvents{Version: 1, Events: events}
	err := s.send(ctx, s.settings.Socket, batch)
	if code := rpcstatus.Code(err); code != codes.PermissionDenied && code != codes.InvalidArgument {
		return err
	}
	for _, e := range events {
		e.NodeName = ""
	}
	if s.send(ctx, s.settings.Socket, batch) == nil {
		return nil
	}
	for _, e := range events {
		e.NodeName = s.nodeName
	}
	return err
}

// deliver repeats the very same events, since a call that timed out may have been accepted.
func (s *sink) deliver(ctx context.Context, events []*pb.HealthEvent) (err error) {
	for try, wait := 1, firstWait; len(events) > 0; try, wait = try+1, wait*3/2 {
		err = s.call(ctx, events)
		if err == nil || try == tries || !clock.Sleep(ctx, clock.System{}, wait) {
			break
		}
	}
	return err
}
