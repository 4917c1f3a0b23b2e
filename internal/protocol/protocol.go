// Package protocol holds what both ends of a plugin connection must agree on.
package protocol

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/fabricwarden/fabricwarden/internal/protocol/pb"
)

// SettingsVariable is the environment variable that carries a plugin's settings, as a JSON object.
const SettingsVariable = "FABRICWARDEN_SETTINGS"

// checkKey is the gRPC metadata that says which of a plugin's checks a call is for.
const checkKey = "fabricwarden-check"

// ForCheck addresses the calls that are made with the result.
func ForCheck(ctx context.Context, name string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, checkKey, name)
}

// CheckName returns the check that an incoming call is for, or "".
func CheckName(ctx context.Context) string {
	return append(metadata.ValueFromIncomingContext(ctx, checkKey), "")[0]
}

// Handshake carries the protocol's version.
var Handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "FABRICWARDEN_PLUGIN",
	MagicCookieValue: "check",
}

// Plugins is the set to hand to go-plugin. The agent's end passes no server.
func Plugins(server pb.CheckServer) plugin.PluginSet {
	return plugin.PluginSet{"check": &grpcPlugin{server: server}}
}

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	server pb.CheckServer
}

func (p *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	pb.RegisterCheckServer(s, p.server)
	return nil
}

func (*grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return pb.NewCheckClient(conn), nil
}

// Map converts each element, for the code that translates to and from the wire.
func Map[From, To any](from []From, convert func(From) To) []To {
	var to []To
	for _, element := range from {
		to = append(to, convert(element))
	}
	return to
}

// Strings converts between kinds of string.
func Strings[To, From ~string](from []From) []To {
	return Map(from, func(s From) To { return To(s) })
}
