package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/app/internal/ready"
)

// leasesPath is in the namespace that rbac.yaml makes.
const leasesPath = "/apis/coordination.k8s.io/v1/namespaces/fabricwarden/leases"

// leaseLife outlasts a slow reboot. The place of a node that has died is free after it.
const leaseLife = time.Hour

// A pool has one Lease for each of its places, named such as cordon-0. The server lets only one node take each.
type pool string

const cordons, repairs pool = "cordon-", "repair-"

var (
	errNoLimit = errors.New("these credentials may not take Leases")
	// ErrTooMany says that the cluster's limit is reached.
	ErrTooMany = errors.New("too many nodes")
)

type lease struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Holder  string    `json:"holderIdentity"`
		Seconds int       `json:"leaseDurationSeconds"`
		Renewed microTime `json:"renewTime"`
	} `json:"spec"`
}

// microTime has the six decimals that the API insists on.
type microTime struct{ time.Time }

func (t microTime) MarshalJSON() ([]byte, error) {
	return []byte(t.UTC().Format(`"2006-01-02T15:04:05.000000Z"`)), nil
}

type leases []lease

// leases returns errNoLimit where rbac.yaml does not apply.
func (c *Client) leases(ctx context.Context) (leases, error) {
	all, err := get[list[lease]](ctx, c, leasesPath)
	if err == nil && len(all.Items) == 0 {
		// A namespace that does not exist has an empty list too.
		err = send(ctx, c, http.MethodPost, leasesPath+"?dryRun=All", c.ours(lease{Metadata: metadata{Name: "trial"}}))
	}
	if refused(err, http.StatusForbidden, http.StatusNotFound) {
		return nil, errNoLimit
	}
	return all.Items, err
}

func (c *Client) ours(l lease) lease {
	l.Metadata = metadata{Name: l.Metadata.Name, ResourceVersion: l.Metadata.ResourceVersion}
	l.Spec.Holder = c.NodeName
	l.Spec.Seconds = int(leaseLife.Seconds())
	l.Spec.Renewed = microTime{c.now}
	return l
}

func (c *Client) age(l lease) time.Duration { return c.now.Sub(l.Spec.Renewed.Time) }

// taken lists the leases of a pool that have a holder and have not expired.
func (c *Client) taken(all leases, p pool) leases {
	return slices.DeleteFunc(slices.Clone(all), func(l lease) bool {
		expired := c.age(l) >= time.Duration(l.Spec.Seconds)*time.Second
		return !strings.HasPrefix(l.Metadata.Name, string(p)) || l.Spec.Holder == "" || expired
	})
}

func (c *Client) held(all leases, p pool) (lease, bool) {
	for _, l := range c.taken(all, p) {
		if l.Spec.Holder == c.NodeName {
			return l, true
		}
	}
	return lease{}, false
}

func (c *Client) renew(ctx context.Context, l lease) error {
	return send(ctx, c, http.MethodPut, leasesPath+"/"+l.Metadata.Name, c.ours(l))
}

func (c *Client) release(ctx context.Context, l lease) error {
	l = c.ours(l)
	l.Spec.Holder = ""
	return send(ctx, c, http.MethodPut, leasesPath+"/"+l.Metadata.Name, l)
}

// limit counts the cluster only if it must. The server tells the count without sending the nodes.
func (c *Client) limit(ctx context.Context, p pool, taken int) (int, error) {
	switch {
	case p == repairs:
		return c.MaxRepairs, nil
	case c.MaxCordons >= 0:
		return c.MaxCordons, nil
	case taken < ready.LeastLimit:
		return ready.LeastLimit, nil
	}
	nodes, err := get[list[struct{}]](ctx, c, "/api/v1/nodes?limit=1")
	return ready.DefaultLimit(len(nodes.Items) + nodes.Metadata.Remaining), err
}

// free picks a place at random, so that nodes which ask together seldom meet.
func (c *Client) free(ctx context.Context, all leases, p pool) (lease, error) {
	taken := c.taken(all, p)
	limit, err := c.limit(ctx, p, len(taken))
	if err != nil {
		return lease{}, err
	}
	if len(taken) >= limit {
		return lease{}, fmt.Errorf("%w have a %s of fabricwarden's (the limit is %d)", ErrTooMany, p[:len(p)-1], limit)
	}
	for {
		place := lease{Metadata: metadata{Name: fmt.Sprint(p, rand.N(limit))}}
		same := func(l lease) bool { return l.Metadata.Name == place.Metadata.Name }
		if i := slices.IndexFunc(all, same); i >= 0 {
			place = all[i]
		}
		if !slices.ContainsFunc(taken, same) {
			return place, nil
		}
	}
}

// acquire takes a place, or renews the one that the node has.
func (c *Client) acquire(ctx context.Context, all leases, p pool) error {
	for {
		place, has := c.held(all, p)
		var err error
		if !has {
			place, err = c.free(ctx, all, p)
		}
		switch {
		case err != nil:
			return err
		case place.Metadata.ResourceVersion == "":
			err = send(ctx, c, http.MethodPost, leasesPath, c.ours(place))
		default:
			err = c.renew(ctx, place)
		}
		// Each conflict is another node's success, so the places run out.
		if !refused(err, http.StatusConflict) {
			return err
		}
		if all, err = c.leases(ctx); err != nil {
			return err
		}
	}
}
