package probe

import (
	"context"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

// Outcome is how a test ended.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	Failed Outcome = "failed"
	// NotRun is for a test that applies to this node and could not be made.
	NotRun Outcome = "not_run"
	// NotApplicable is for one of something that the node is not built with.
	NotApplicable Outcome = "not_applicable"
)

// Words is the outcome as people write it.
func (o Outcome) Words() string { return strings.ReplaceAll(string(o), "_", " ") }

// Multicast is the result of the test of NVLink multicast.
type Multicast struct {
	Outcome Outcome `json:"result"`
	Detail  string  `json:"detail"`
}

func (s *Session) testMulticast(ctx context.Context, copies []Copy) Multicast {
	teams := s.teams()
	switch {
	case teams == nil:
		return Multicast{NotApplicable, "it takes two GPUs of Hopper or later on NVSwitches"}
	case s.probe.Forced != "":
		return Multicast{NotRun, "only one transport was asked for"}
	case slices.ContainsFunc(copies, Copy.Failed):
		return Multicast{NotRun, "a copy failed"}
	}
	result := Multicast{Passed, "memory was bound on " + names(slices.Concat(teams...))}
	var bound []string
	for _, team := range teams {
		var addresses []string
		for _, g := range team {
			addresses = append(addresses, g.Address)
		}
		switch err := s.bind(ctx, addresses); {
		case err == nil:
			bound = append(bound, addresses...)
		case IsUnavailable(err):
			result = Multicast{NotRun, err.Error()}
		default:
			s.record.Multicast = &chain.FailedTeam{GPUs: addresses, Error: err.Error(), At: s.probe.Node.Clock.Now()}
			return Multicast{Failed, err.Error()}
		}
	}
	if failed := s.record.Multicast; failed != nil && !slices.ContainsFunc(failed.GPUs, func(address string) bool {
		return !slices.Contains(bound, address)
	}) {
		s.record.Multicast = nil
	}
	return result
}

// bind tries as often as a copy is tried, since one failure calls for a reset of every GPU.
func (s *Session) bind(ctx context.Context, team []string) (err error) {
	s.runner(ctx).Run([]chain.Transport{chain.P2P}, map[chain.Transport]chain.Breaker{},
		func(chain.Transport) (float64, error) {
			_, err = s.workers.ask(ctx, primary, cuda.Request{Op: cuda.Multicast, Team: team})
			if IsUnavailable(err) {
				return 0, nil
			}
			return 0, err
		})
	return err
}

// teams groups the GPUs that can share a multicast object. Only those that register with a fabric have multicast.
func (s *Session) teams() (teams [][]GPU) {
	left := slices.DeleteFunc(slices.Clone(s.Tested), func(g GPU) bool { return g.Fabric.State == gpu.NoFabric })
	for len(left) > 0 {
		first := left[0]
		apart := func(g GPU) bool { return g.Fabric.Apart(first.Fabric) }
		if team := slices.DeleteFunc(slices.Clone(left), apart); len(team) > 1 {
			teams = append(teams, team)
		}
		left = slices.DeleteFunc(left, func(g GPU) bool { return !apart(g) })
	}
	return teams
}
