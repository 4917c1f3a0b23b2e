package kubernetes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
)

type event struct {
	Metadata metadata  `json:"metadata"`
	About    reference `json:"involvedObject"`
	Type     string    `json:"type"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	Source   struct {
		Component string `json:"component"`
		Host      string `json:"host"`
	} `json:"source"`
	Count int       `json:"count"`
	First time.Time `json:"firstTimestamp"`
	Last  time.Time `json:"lastTimestamp"`
}

// writeEvent names the event after the finding, so that writing it again changes nothing.
func (c *Client) writeEvent(ctx context.Context, n node, f status.Finding) error {
	id := sha256.Sum256(fmt.Appendln(nil, c.NodeName, f.Key, f.Severity, f.Since.UnixMilli()))
	e := event{
		Metadata: metadata{Name: fmt.Sprintf("%s.%x", manager, id[:16])},
		About:    reference{Kind: "Node", Name: c.NodeName, UID: n.Metadata.UID},
		Type:     "Warning", Reason: string(f.Code), Count: 1, First: c.now, Last: c.now,
		Message: fmt.Sprintf("%s on %s: %s. Next step: %s", f.Severity, f.Entity, f.Message, f.NextStep),
	}
	e.Source.Component = manager
	e.Source.Host = c.NodeName
	err := send(ctx, c, http.MethodPost, "/api/v1/namespaces/default/events", e)
	if refused(err, http.StatusConflict) {
		return nil
	}
	return err
}
