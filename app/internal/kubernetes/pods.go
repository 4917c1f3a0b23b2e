package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/text"
)

type pod struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Containers     []container       `json:"containers"`
		InitContainers []container       `json:"initContainers"`
		ResourceClaims []json.RawMessage `json:"resourceClaims"`
	} `json:"spec"`
}

type container struct {
	Resources struct {
		// An extended resource is always among the limits.
		Limits map[string]string `json:"limits"`
	} `json:"resources"`
}

// pods lists those on the node that have not ended.
func (c *Client) pods(ctx context.Context) ([]pod, error) {
	selector := "spec.nodeName=" + c.NodeName + ",status.phase!=Succeeded,status.phase!=Failed"
	pods, err := get[list[pod]](ctx, c, "/api/v1/pods?fieldSelector="+url.QueryEscape(selector))
	return pods.Items, err
}

// asksForGPU knows the names of NVIDIA's device plugin, and the models' names in capitals under which GPUs are passed
// to guests. NVIDIA's network operator uses the same domain.
func (p pod) asksForGPU() bool {
	for _, c := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		for name, amount := range c.Resources.Limits {
			kind, nvidia := strings.CutPrefix(name, "nvidia.com/")
			gpu := strings.Contains(kind, "gpu") || strings.HasPrefix(kind, "mig-") || kind != strings.ToLower(kind)
			if nvidia && gpu && amount != "0" {
				return true
			}
		}
	}
	return false
}

// mayUseGPU also counts a claim of any device, since a node may not read what is claimed.
func (p pod) mayUseGPU() bool { return p.asksForGPU() || len(p.Spec.ResourceClaims) > 0 }

// staysOnNode is true for a DaemonSet's pod and a static one, which no drain removes.
func (p pod) staysOnNode() bool {
	ofDaemonSet := func(r reference) bool { return r.Kind == "DaemonSet" }
	return slices.ContainsFunc(p.Metadata.OwnerReferences, ofDaemonSet) ||
		p.Metadata.Annotations["kubernetes.io/config.mirror"] != nil
}

func names(pods []pod) string {
	const shown = 5
	var all []string
	for _, p := range pods[:min(len(pods), shown)] {
		all = append(all, p.Metadata.Namespace+"/"+p.Metadata.Name)
	}
	if len(pods) > shown {
		return fmt.Sprintf("%s and %d more", text.Join(all), len(pods)-shown)
	}
	return text.Join(all)
}

type eviction struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Options    struct {
		Preconditions struct {
			UID string `json:"uid"`
		} `json:"preconditions"`
	} `json:"deleteOptions"`
}

// evict asks for the end of each pod that is known to use a GPU, and says what is left. Holders are the UIDs of the
// pods that were seen with a GPU open.
func (c *Client) evict(ctx context.Context, holders []string) (left string, _ error) {
	pods, err := c.pods(ctx)
	var ending, protected, spared []pod
	for _, p := range pods {
		if p.staysOnNode() || (!p.asksForGPU() && !slices.Contains(holders, p.Metadata.UID)) {
			if p.mayUseGPU() {
				spared = append(spared, p)
			}
			continue
		}
		switch evictErr := c.evictPod(ctx, p); {
		case evictErr == nil:
			ending = append(ending, p)
		case refused(evictErr, http.StatusTooManyRequests):
			protected = append(protected, p)
		case !refused(evictErr, http.StatusNotFound, http.StatusConflict):
			err = errors.Join(err, evictErr)
		}
	}
	switch {
	case protected != nil:
		return "a disruption budget keeps " + names(protected), err
	case ending != nil:
		return "evicted, and ending: " + names(ending), err
	case spared != nil:
		return "not evicted, though a reset waits for it: " + names(spared), err
	}
	return "", err
}

// evictPod names the UID, since another pod on another node may have the name by now.
func (c *Client) evictPod(ctx context.Context, p pod) error {
	m := p.Metadata
	if m.Deleted != "" {
		return nil
	}
	e := eviction{APIVersion: "policy/v1", Kind: "Eviction", Metadata: metadata{Name: m.Name, Namespace: m.Namespace}}
	e.Options.Preconditions.UID = m.UID
	return send(ctx, c, http.MethodPost, "/api/v1/namespaces/"+m.Namespace+"/pods/"+m.Name+"/eviction", e)
}
