package facts_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/internal/checktest"
)

// bubbleClock has been up for a day when a synctest bubble begins.
type bubbleClock struct{ began time.Time }

func (c bubbleClock) Now() check.Uptime                    { return check.Uptime(time.Since(c.began) + 24*time.Hour) }
func (bubbleClock) Wall() time.Time                        { return time.Now() }
func (bubbleClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// slowSystemd takes a second to say that it does not know a unit.
type slowSystemd struct {
	unit.Manager
	asked atomic.Int32
}

func (s *slowSystemd) Get(_ context.Context, name string) (unit.State, error) {
	s.asked.Add(1)
	time.Sleep(time.Second)
	return unit.State{Name: name, Load: unit.NotFound}, nil
}

// The node has a driver but no access to NVML, so a read that no check has asked for would panic.
func TestASlowSourceIsReadOnceAndWakesEveryCheckThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		systemd := &slowSystemd{}
		node := host.Node{
			Clock:        bubbleClock{time.Now()},
			Files:        fstest.MapFS{"sys/module/nvidia/version": {Data: []byte("570.86.15")}},
			Units:        systemd,
			KernelLog:    func() kmsg.Ring { return nil },
			Confidential: func() bool { return false },
		}
		pure := facts.Check{
			Needs: func(*facts.Snapshot, check.Request) facts.Needs {
				return facts.Needs{Services: []facts.ServiceNeeds{{Name: "a.service"}}}
			},
			Evaluate: func(*facts.Snapshot, check.Request) check.Report { return check.Report{} },
		}
		collector := facts.NewCollector(node, board.Settings{})
		sessions := []*facts.Session{collector.NewSession(pure), collector.NewSession(pure)}
		req := check.Request{Now: node.Clock.Now(), NotBefore: node.Clock.Now()}
		poll := func(session *facts.Session) check.Report {
			snapshot, err := session.Collect(t.Context(), req)
			if err != nil {
				t.Fatal(err)
			}
			return pure.Report(snapshot, req)
		}

		var wakes atomic.Int32
		for _, session := range sessions {
			go session.Watch(t.Context(), func() { wakes.Add(1) })
			if got := checktest.Describe(poll(session)); got != "waiting systemd" {
				t.Errorf("during the read, the report is %q", got)
			}
		}
		if waited := node.Clock.Now().Sub(req.Now); waited != 50*time.Millisecond {
			t.Errorf("the polls waited %s in all", waited)
		}

		time.Sleep(time.Second)
		if wakes.Load() != 2 {
			t.Errorf("%d checks were woken", wakes.Load())
		}
		for _, session := range sessions {
			if report := poll(session); report.Gaps != nil || report.AsOf != req.Now {
				t.Errorf("after the read, the report has the gaps %v and is as of %d", report.Gaps, report.AsOf)
			}
		}
		if systemd.asked.Load() != 1 {
			t.Errorf("systemd was asked %d times", systemd.asked.Load())
		}
	})
}
