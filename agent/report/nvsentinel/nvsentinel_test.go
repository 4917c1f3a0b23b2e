package nvsentinel_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	rpcstatus "google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel"
	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel/pb"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// connector is a real gRPC server. For each call it takes the next of its behaviours: refuse, or accept and stall.
type connector struct {
	pb.UnimplementedPlatformConnectorServer
	mu         sync.Mutex
	behaviours []string
	accepted   []*pb.HealthEvent
	listener   *bufconn.Listener
	server     *grpc.Server
}

func (c *connector) HealthEventOccurredV1(ctx context.Context, in *pb.HealthEvents) (*emptypb.Empty, error) {
	c.mu.Lock()
	behaviour := append(c.behaviours, "")[0]
	c.behaviours = c.behaviours[min(1, len(c.behaviours)):]
	if behaviour != "refuse" {
		c.accepted = append(c.accepted, in.GetEvents()...)
	}
	c.mu.Unlock()
	if behaviour == "stall" {
		<-ctx.Done()
	}
	if behaviour != "" {
		return nil, rpcstatus.Error(codes.Unavailable, behaviour)
	}
	return &emptypb.Empty{}, nil
}

func (c *connector) serve(listener net.Listener) {
	c.server = grpc.NewServer()
	pb.RegisterPlatformConnectorServer(c.server, c)
	go func(s *grpc.Server) { _ = s.Serve(listener) }(c.server)
}

func (c *connector) start(behaviours ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.behaviours, c.listener = behaviours, bufconn.Listen(1<<16)
	c.serve(c.listener)
}

func (c *connector) send(ctx context.Context, _ string, events *pb.HealthEvents) error {
	c.mu.Lock()
	listener := c.listener
	c.mu.Unlock()
	conn, err := grpc.NewClient("passthrough:///connector", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return listener.DialContext(ctx)
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = pb.NewPlatformConnectorClient(conn).HealthEventOccurredV1(ctx, events)
	return err
}

func (c *connector) expect(t *testing.T, want ...string) {
	t.Helper()
	time.Sleep(10 * time.Minute)
	synctest.Wait()
	var got []string
	for _, e := range c.accepted {
		id := e.GetId()
		if len(id) > 8 {
			id = "state"
		}
		storeOnly := e.GetProcessingStrategy() == pb.ProcessingStrategy_STORE_ONLY
		if !storeOnly {
			t.Error("wrong event:", e)
		}
		entity := e.GetEntitiesImpacted()[0].GetEntityValue()
		sign := map[bool]string{false: " +", true: " -"}[e.GetIsHealthy()]
		got = append(got, fmt.Sprint(id, " ", e.GetCheckName(), " ", entity, sign, strings.Join(e.GetErrorCode(), ",")))
	}
	c.accepted = nil
	if !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestDeliveryThroughRefusalsStallsAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &connector{}
		c.start()
		q := report.NewQueue(nvsentinel.Output(c.send))
		go q.Run(t.Context(), func(report.Update, error) {})
		settings := &config.Config{NVSentinel: config.NVSentinel{Enabled: true, NodeName: "n1"}}
		now := status.Status{Checks: []status.Check{
			{Name: "nvswitch", Reason: "waiting for the first poll"},
			{Name: "driver"},
		}}
		change := func(words string) {
			for word := range strings.FieldsSeq(words) {
				name, code, _ := strings.Cut(word[1:], ":")
				f := status.Finding{Key: status.Key{Check: name, Code: check.Code(code), Entity: "gpu3"}}
				event := status.FindingCleared
				same := func(o status.Finding) bool { return o.Key == f.Key }
				now.Findings = slices.DeleteFunc(slices.Clone(now.Findings), same)
				now.Seq++
				if word[0] == '+' {
					now.Findings, event = append(now.Findings, f), status.FindingRaised
				}
				transition := status.Transition{ID: fmt.Sprint("t", now.Seq), Seq: now.Seq, Event: event, Finding: &f}
				q.Push(now, settings, []status.Transition{transition})
			}
		}

		q.Push(now, settings, nil)
		c.expect(t) // an unknown check is not called healthy
		now.Checks = []status.Check{{Name: "nvswitch"}, {Name: "driver"}}
		q.Push(now, settings, nil)
		c.expect(t, "state FabricStateUnhealthy n1 -")

		c.server.Stop()
		c.start("refuse", "stall", "refuse")
		change("+nvswitch:B")
		synctest.Wait()
		change("+driver:LOST +nvswitch:A -nvswitch:B")
		c.expect(t, "t1 FabricStateUnhealthy 3 +B", "t1 FabricStateUnhealthy 3 +B",
			"t3 FabricStateUnhealthy 3 +A", "state FabricStateUnhealthy 3 -B")

		c.server.Stop()
		change("+nvswitch:C -nvswitch:A")
		c.expect(t)
		c.start()
		c.expect(t, "state FabricStateUnhealthy 3 +C", "state FabricStateUnhealthy n1 -",
			"state FabricStateUnhealthy 3 +C")
		change("-nvswitch:C")
		c.expect(t, "state FabricStateUnhealthy 3 -C")
		c.server.Stop()
	})
}

func TestSendSpeaksOverAUnixSocket(t *testing.T) {
	socket, c := filepath.Join(t.TempDir(), "s"), &connector{}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	c.serve(listener)
	err = nvsentinel.Send(t.Context(), socket, &pb.HealthEvents{Events: []*pb.HealthEvent{{Id: "1"}}})
	c.server.GracefulStop()
	if err != nil || len(c.accepted) != 1 {
		t.Error(err, c.accepted)
	}
	got := pb.PlatformConnector_HealthEventOccurredV1_FullMethodName
	if got != "/datamodels.PlatformConnector/HealthEventOccurredV1" {
		t.Error(got)
	}
}
