package chain_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

// bench has a fake clock, and writes down each try and each wait.
type bench struct {
	now      check.Uptime
	tries    int
	breakers map[chain.Transport]chain.Breaker
}

func (b *bench) run(faults map[chain.Transport]error) string {
	var story string
	delays := []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, time.Second}
	result := chain.Runner{
		Policy: chain.Policy{Tries: b.tries, Delays: delays, Threshold: b.tries, BreakerReset: time.Minute},
		Now:    func() check.Uptime { return b.now },
		Sleep:  func(d time.Duration) { b.now, story = b.now.Add(d), story+d.String()+" " },
	}.Run(chain.Transports, b.breakers, func(t chain.Transport) (float64, error) {
		story += string(t) + " "
		return 1, faults[t]
	})
	return fmt.Sprintf("%s=> %q fallback=%v", story, result.Transport, result.Fallback)
}

var errBroken = errors.New("broken")

func TestTheBreakerOpensAndLetsOneTrialThrough(t *testing.T) {
	b := &bench{now: 1, tries: 3, breakers: map[chain.Transport]chain.Breaker{}}
	broken := map[chain.Transport]error{chain.P2P: errBroken}
	for _, step := range []struct {
		after  time.Duration
		faults map[chain.Transport]error
		want   string
	}{
		{0, broken, `p2p 100ms p2p 500ms p2p ipc => "ipc" fallback=true`},
		{59 * time.Second, nil, `ipc => "ipc" fallback=true`},
		{time.Second, broken, `p2p ipc => "ipc" fallback=true`},
		{59 * time.Second, nil, `ipc => "ipc" fallback=true`},
		{time.Second, nil, `p2p => "p2p" fallback=false`},
	} {
		b.now = b.now.Add(step.after)
		if got := b.run(step.faults); got != step.want {
			t.Fatalf("got %s, want %s", got, step.want)
		}
	}
	if got := b.breakers[chain.P2P]; got != (chain.Breaker{Tries: 5, Successes: 1}) {
		t.Errorf("%+v", got)
	}
}

func TestWhatEndsTheTries(t *testing.T) {
	for want, faults := range map[string]map[chain.Transport]error{
		`p2p => "" fallback=false`:                           {chain.P2P: chain.ErrCorrupt},
		`p2p ipc host_staged => "host_staged" fallback=true`: {chain.P2P: chain.ErrHung, chain.IPC: chain.ErrHung},
		`p2p ipc host_staged 100ms host_staged 500ms host_staged 1s host_staged 1s host_staged => "" fallback=false`: {
			chain.P2P: chain.ErrHung, chain.IPC: chain.ErrHung, chain.HostStaged: errBroken,
		},
	} {
		if got := (&bench{now: 1, tries: 5, breakers: map[chain.Transport]chain.Breaker{}}).run(faults); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAProbeOfSomeGPUsDoesNotReviveOldResultsOfOthers(t *testing.T) {
	record := chain.Record{At: 30, Routes: []chain.Route{{From: "old", At: 10}, {From: "new", At: 30}}}
	if kept := record.Since(20).Routes; len(kept) != 1 || kept[0].From != "new" {
		t.Errorf("after a reset between two probes: %+v", kept)
	}
	if kept := record.Since(40); kept.At != 0 || kept.Routes != nil {
		t.Errorf("after a reset since both: %+v", kept)
	}
}

func TestWrongBytesOpenNoBreaker(t *testing.T) {
	b := &bench{now: 1, tries: 3, breakers: map[chain.Transport]chain.Breaker{}}
	for range 2 * b.tries {
		if got := b.run(map[chain.Transport]error{chain.P2P: chain.ErrCorrupt}); got != `p2p => "" fallback=false` {
			t.Fatal(got)
		}
	}
}

func TestClearingOneCodeKeepsTheOthers(t *testing.T) {
	record := chain.Record{At: 1, Failure: "802", Multicast: &chain.FailedTeam{}, Routes: []chain.Route{
		{At: 1, Result: chain.Result{Corrupt: true}},
		{At: 1, Result: chain.Result{Transport: chain.IPC, Fallback: true}, Slow: "slow"},
	}}
	codes := []check.Code{chain.TransportFailed, chain.TransportFallback, chain.TransportSlow, chain.MulticastFailed}
	for _, cleared := range codes {
		r := record.Without(cleared)
		for code, stands := range map[check.Code]bool{
			chain.TransportFailed:   r.Failure != "" || r.Routes[0].At > 0,
			chain.TransportFallback: r.Routes[1].Result.Fallback,
			chain.TransportSlow:     r.Routes[1].Slow != "",
			chain.MulticastFailed:   r.Multicast != nil,
		} {
			if stands == (code == cleared) {
				t.Errorf("after clearing %s, %s stands: %t", cleared, code, stands)
			}
		}
	}
}
