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
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	s := &server{check: c, woken: make(chan struct{}, 1)}
	var watching sync.WaitGroup
	if watcher, ok := c.(Watcher); ok {
		watching.Go(func() { watcher.Watch(ctx, s.wake) })
	}
	go func() {
		defer stop()
		plugin.Serve(&plugin.ServeConfig{
			HandshakeConfig: protocol.Handshake,
			Plugins:         protocol.Plugins(s),
			GRPCServer:      protocol.NewServer,
			Logger:          hclog.NewNullLogger(),
		})
	}()
	<-ctx.Done()
	watching.Wait()
}

type server struct {
	pb.UnimplementedCheckServer
	check   Check
	woken   chan struct{}
	looking sync.Mutex
}

func (s *server) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *server) Describe(context.Context, *pb.Empty) (*pb.Description, error) {
	return &pb.Description{Conditions: protocol.Map(s.check.Conditions(), encodeCondition)}, nil
}

func (s *server) Observe(ctx context.Context, req *pb.Request) (*pb.Report, error) {
	s.looking.Lock()
	defer s.looking.Unlock()
	if deadline, ok := ctx.Deadline(); ok {
		// A check that gives up in time is heard, where a silent one is restarted.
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
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case <-s.woken:
			if err := stream.Send(&pb.Empty{}); err != nil {
				return err
			}
		}
	}
}
