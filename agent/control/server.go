package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabricwarden/fabricwarden/agent"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

// The limits that keep clients from costing the agent more than a little.
const (
	maxRequest = 16 << 10
	ioTimeout  = 2 * time.Second
	// maxPerUser is the most connections of one user, and maxUsers the most users besides root, at one time.
	maxPerUser, maxUsers = 32, 16
	acceptRetry          = 100 * time.Millisecond
)

// Listen opens the socket. The caller must know that no other agent uses the folder.
func Listen(runtimeDir string) (*net.UnixListener, error) {
	path := Socket(runtimeDir)
	_ = os.Remove(path)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(path, 0o666)
}

type server struct {
	agent *agent.Agent

	mu sync.Mutex
	// open holds each user's connections, oldest first.
	open map[uint32][]*net.UnixConn
}

// Serve answers until the listener is closed.
func Serve(ctx context.Context, listener *net.UnixListener, a *agent.Agent) {
	s := &server{agent: a, open: map[uint32][]*net.UnixConn{}}
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !clock.Sleep(ctx, clock.System{}, acceptRetry) {
				return
			}
			continue
		}
		if peer, err := credentials(conn); err == nil && s.admit(conn, peer.Uid) {
			go s.serve(ctx, conn, peer)
		} else {
			_ = conn.Close()
		}
	}
}

func credentials(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer, errors.Join(controlErr, err)
}

// trusted is root, or whoever runs the agent.
func trusted(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

// admit makes room by dropping the user's own oldest connection, so that idle clients lock nobody out.
func (s *server) admit(conn *net.UnixConn, uid uint32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.open[uid]
	if own == nil && len(s.open) >= maxUsers && !trusted(uid) {
		return false
	}
	if len(own) >= maxPerUser {
		_ = own[0].Close()
		own = own[1:]
	}
	s.open[uid] = append(own, conn)
	return true
}

func (s *server) forget(conn *net.UnixConn, uid uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[uid] = slices.DeleteFunc(s.open[uid], func(c *net.UnixConn) bool { return c == conn })
	if len(s.open[uid]) == 0 {
		delete(s.open, uid)
	}
}

func (s *server) serve(ctx context.Context, conn *net.UnixConn, peer *unix.Ucred) {
	defer conn.Close()
	defer s.forget(conn, peer.Uid)
	send := func(reply Reply) {
		_ = conn.SetWriteDeadline(time.Now().Add(ioTimeout))
		_ = json.NewEncoder(conn).Encode(reply) // a client that has left wants no answer
	}
	var req Request
	_ = conn.SetReadDeadline(time.Now().Add(ioTimeout))
	if err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req); err != nil {
		send(Reply{Error: "the request is not JSON of at most 16 KiB"})
		return
	}
	if trusted(peer.Uid) {
		s.forget(conn, peer.Uid) // a repair may take minutes, and must not be dropped to make room
	} else if !slices.Contains([]Command{Status, History, Events, Settings}, req.Command) {
		send(Reply{Error: "only root may do that; use sudo"})
		return
	}
	reply, err := s.handle(ctx, req, peer, send)
	if err != nil {
		reply = Reply{Error: err.Error()}
	}
	send(reply)
}

func (s *server) handle(ctx context.Context, req Request, peer *unix.Ucred, send func(Reply)) (reply Reply, err error) {
	var pid int
	if req.Own {
		pid = int(peer.Pid)
	}
	show := func(step string) { send(Reply{Step: step}) }
	switch req.Command {
	case Status, History, Events, Settings:
	case Reload:
		err = s.agent.ReloadConfig(ctx)
	case Pause:
		err = s.agent.Pause(ctx, req.Reason, req.For, pid, show)
	case Resume:
		err = s.agent.Resume(pid)
	case Clear:
		err = s.agent.Clear(ctx, req.Code, req.Counts)
	case Repair:
		reply.Outcome, err = s.agent.Repair(ctx, req.Repair, show)
	case Silence:
		reply.Silences, err = s.agent.Silence(ctx, req.Code, req.Entity, req.Reason, req.For)
	case Note:
		err = s.agent.NoteScheduler(req.Scheduler)
	case EndSilence:
		err = s.agent.EndSilence(ctx, req.Code, req.Entity)
	default:
		err = fmt.Errorf("this agent does not know the command %.40q", req.Command)
	}
	if err != nil {
		return Reply{}, err
	}
	latest, err := s.agent.Latest(ctx)
	reply.Status = latest.Status
	switch {
	case err != nil:
	case req.Command == History:
		reply.History = latest.History
	case req.Command == Events:
		reply.Events = latest.Events
	case req.Command == Settings && trusted(peer.Uid):
		reply.Settings = latest.Config.Settings()
	case req.Command == Settings:
		reply.Settings = latest.Config.PublicSettings()
	}
	return reply, err
}
