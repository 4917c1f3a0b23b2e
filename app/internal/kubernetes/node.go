package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// The names that users meet.
const (
	ConditionType    = "GPUNodeProblem"
	CordonAnnotation = "fabricwarden/cordoned"
)

type node struct {
	Metadata metadata `json:"metadata,omitzero"`
	Spec     struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

// managedFields says which fields one program has last set.
type managedFields struct {
	Fields json.RawMessage `json:"fieldsV1"`
}

// Condition is a condition of a node.
type Condition struct {
	Type       string    `json:"type"`
	Status     string    `json:"status"`
	Reason     string    `json:"reason"`
	Message    string    `json:"message"`
	Heartbeat  time.Time `json:"lastHeartbeatTime,omitzero"`
	Transition time.Time `json:"lastTransitionTime,omitzero"`
}

func (c *Client) nodePath() string { return "/api/v1/nodes/" + url.PathEscape(c.NodeName) }

func (n node) cordoned() bool  { return n.Spec.Unschedulable != nil && *n.Spec.Unschedulable }
func (n node) annotated() bool { return n.Metadata.Annotations[CordonAnnotation] != nil }

// cordonedByUs is false if someone has lifted our cordon and set their own, which leaves our annotation behind.
func (n node) cordonedByUs() bool {
	foreign := func(m managedFields) bool {
		sets := func(field string) bool { return bytes.Contains(m.Fields, []byte(`"f:`+field+`"`)) }
		return sets("unschedulable") && !sets(CordonAnnotation)
	}
	return n.cordoned() && n.annotated() && !slices.ContainsFunc(n.Metadata.ManagedFields, foreign)
}

// mark sets or removes our annotation, and the cordon too unless that is nil. It fails if the node has changed
// since it was read, since someone else may have cordoned it meanwhile.
func (c *Client) mark(ctx context.Context, n node, why *string, cordon *bool) error {
	patch := node{Metadata: metadata{
		ResourceVersion: n.Metadata.ResourceVersion, Annotations: map[string]*string{CordonAnnotation: why},
	}}
	patch.Spec.Unschedulable = cordon
	return send(ctx, c, http.MethodPatch, c.nodePath(), patch)
}

// setCondition writes only a change.
func (c *Client) setCondition(ctx context.Context, n node, want Condition) error {
	want.Heartbeat = c.now
	want.Transition = c.now
	for _, has := range n.Status.Conditions {
		switch {
		case has.Type != want.Type || has.Status != want.Status:
		case has.Reason == want.Reason && has.Message == want.Message:
			return nil
		default:
			want.Transition = has.Transition
		}
	}
	var patch node
	patch.Status.Conditions = []Condition{want}
	return send(ctx, c, http.MethodPatch, c.nodePath()+"/status", patch)
}
