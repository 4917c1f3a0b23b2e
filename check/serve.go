package check

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/fabricwarden/fabricwarden/internal/protocol"
	"github.com/fabricwarden/fabricwarden/internal/protocol/pb"
	"github.com/fabricwarden/fabricwarden/internal/wake"
)

// ReadSettings fills settings from the keys of the plugin's [checks.NAME] table, matched as encoding/json
// matches them. A key that settings has no field for is an error.
func ReadSettings[T any](settings *T) error {
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(os.Getenv(protocol.SettingsVariable), "{}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(settings); err != nil {
		return fmt.Errorf("settings: %w", err)
	}
	return nil
}

// Serve runs c as a plugin and returns when the agent stops it. Call it from main.
func Serve(c Check) {
	var watching sync.WaitGroup
	serve(func(ctx context.Context) pb.CheckServer {
		s := newServer(c)
		watching.Go(func() { s.watch(ctx) })
		return s
	})
	watching.Wait()
}

// serve returns when the agent stops the plugin. The context that it gives to start ends then.
func serve(start func(context.Context) pb.CheckServer) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	plugins := protocol.Plugins(start(ctx))
	go func() {
		defer stop()
		plugin.Serve(&plugin.ServeConfig{
			HandshakeConfig: protocol.Handshake,
			Plugins:         plugins,
			GRPCServer:      plugin.DefaultGRPCServer,
			Logger:          hclog.NewNullLogger(),
		})
	}()
	<-ctx.Done()
}

// server puts one check on the wire.
type server struct {
	pb.UnimplementedCheckServer
	check   Check
	woken   wake.Signal
	polling sync.Mutex
}

func newServer(c Check) *server { return &server{check: c, woken: wake.New()} }

func (s *server) watch(ctx context.Context) {
	if watcher, ok := s.check.(Watcher); ok {
		watcher.Watch(ctx, s.woken.Wake)
	}
}

func (s *server) Describe(context.Context, *pb.Empty) (*pb.Description, error) {
	return &pb.Description{Conditions: protocol.Map(s.check.Conditions(), encodeCondition)}, nil
}

func (s *server) Observe(ctx context.Context, req *pb.Request) (*pb.Report, error) {
	s.polling.Lock()
	defer s.polling.Unlock()
	if deadline, ok := ctx.Deadline(); ok {
		// The check gets a little less time than the agent allows, so that its error arrives before a restart.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*9/10)
		defer cancel()
	}
	report, err := s.check.Observe(ctx, decodeRequest(req))
	if err != nil {
		return nil, err
	}
	return encodeReport(report), nil
}

func (s *server) Watch(_ *pb.Empty, stream grpc.ServerStreamingServer[pb.Empty]) error {
	return s.relayWakes(stream, nil)
}

func (s *server) relayWakes(stream grpc.ServerStreamingServer[pb.Empty], until <-chan struct{}) error {
	for {
		select {
		case <-until:
			return nil
		case <-stream.Context().Done():
			return nil
		case <-s.woken:
			if err := stream.Send(&pb.Empty{}); err != nil {
				return err
			}
		}
	}
}
