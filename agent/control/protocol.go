// Package control is the socket through which commands reach the agent: one JSON request, then JSON replies
// until the connection closes. Any user may read; only root may change anything.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

// Command names a request.
type Command string

// The commands. The first four are open to all.
const (
	Status     Command = "status"
	History    Command = "history"
	Events     Command = "events"
	Settings   Command = "settings"
	Reload     Command = "reload"
	Pause      Command = "pause"
	Resume     Command = "resume"
	Clear      Command = "clear"
	Repair     Command = "repair"
	Silence    Command = "silence"
	EndSilence Command = "end-silence"
	// Note is for the commands that a scheduler runs.
	Note Command = "note"
)

// Request is a command and its arguments.
type Request struct {
	Command Command       `json:"command"`
	Reason  string        `json:"reason,omitempty"`
	For     time.Duration `json:"for,omitempty"`
	// Own ties a pause to the calling process, or ends only that pause.
	Own       bool             `json:"own,omitempty"`
	Code      check.Code       `json:"code,omitempty"`
	Entity    string           `json:"entity,omitempty"`
	Counts    bool             `json:"counts,omitempty"`
	Repair    recovery.Request `json:"repair,omitzero"`
	Scheduler status.Scheduler `json:"scheduler,omitzero"`
}

// Reply is the progress of a repair or a pause, or else the final answer.
type Reply struct {
	Step     string              `json:"step,omitempty"`
	Error    string              `json:"error,omitempty"`
	Status   status.Status       `json:"status,omitzero"`
	History  []status.Transition `json:"history,omitempty"`
	Events   []status.Logged     `json:"events,omitempty"`
	Settings []config.Setting    `json:"settings,omitempty"`
	Silences []status.Silence    `json:"silences,omitempty"`
	Outcome  recovery.Outcome    `json:"outcome,omitzero"`
}

// Socket is the path of the socket in a runtime folder.
func Socket(runtimeDir string) string { return filepath.Join(runtimeDir, "control.sock") }

// ErrNoAgent says that nothing answers on the socket.
var ErrNoAgent = errors.New("the agent does not answer; see `systemctl status fabricwarden`")

// Call sends a request and waits for the last reply. The steps before it go to show, which may be nil.
func Call(ctx context.Context, runtimeDir string, req Request, show func(step string)) (Reply, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", Socket(runtimeDir))
	if err != nil {
		return Reply{}, fmt.Errorf("%w (%w)", ErrNoAgent, errors.Unwrap(err))
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = json.NewEncoder(conn).Encode(req)
	for replies := json.NewDecoder(conn); err == nil; {
		var reply Reply
		err = replies.Decode(&reply)
		switch {
		case err != nil:
		case reply.Error != "":
			return reply, errors.New(reply.Error)
		case reply.Step == "":
			return reply, nil
		case show != nil:
			show(reply.Step)
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return Reply{}, fmt.Errorf("%w (%w)", ErrNoAgent, err)
}
