package site_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host"
	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	tables "github.com/fabricwarden/fabricwarden/internal/site"
	"github.com/fabricwarden/fabricwarden/plugins"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
	"github.com/fabricwarden/fabricwarden/plugins/site"
)

// bubbleClock has been up for a day when a synctest bubble begins.
type bubbleClock struct{ began time.Time }

func (c bubbleClock) Now() check.Uptime                    { return check.Uptime(time.Since(c.began) + 24*time.Hour) }
func (bubbleClock) Wall() time.Time                        { return time.Now() }
func (bubbleClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

type idleGPUs struct{ shared.Access }

func (idleGPUs) Reserved() (shared.Holder, bool) { return shared.Holder{}, false }
func (idleGPUs) Latest() shared.Snapshot         { return shared.Snapshot{} }

// watch runs the check with these scripts until the test ends.
func watch(t *testing.T, run command.ScriptRunner, scripts ...*tables.Script) check.Check {
	t.Helper()
	node := host.Node{
		Clock: bubbleClock{time.Now()}, Files: fstest.MapFS{}, GPUs: idleGPUs{}, RunScript: run,
		KernelLog: func() kmsg.Ring { return nil }, Confidential: func() bool { return false },
	}
	for _, s := range scripts {
		s.Command = []string{"/opt/" + s.Name}
	}
	plugin, _ := plugins.Named(site.Name)
	p := plugin.New(facts.NewCollector(node, board.Settings{Site: tables.Checks{Scripts: scripts}}))
	go p.Watch(t.Context(), func() {})
	synctest.Wait()
	return p
}

func TestAScriptThatIsStuckInTheKernelIsNotRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		var freed atomic.Bool
		p := watch(t, func(context.Context, []string, time.Duration) (command.Exit, error) {
			runs.Add(1)
			return command.Exit{Lingers: func() bool { return !freed.Load() }}, errors.New("it did not finish")
		}, tables.NewScript("scratch"))
		time.Sleep(time.Hour + time.Second)
		report, _ := p.Observe(t.Context(), check.Request{Now: 1})
		if runs.Load() != 1 || !strings.Contains(report.Observations[0].Message, "stuck in the kernel") {
			t.Errorf("it ran %d times, and the report has %v", runs.Load(), report.Observations)
		}
		freed.Store(true)
		time.Sleep(10 * time.Minute)
		if runs.Load() != 3 {
			t.Errorf("it ran %d times, and not twice more in two intervals", runs.Load())
		}
	})
}

func TestTheMostScriptsLeaveRoomInMemoryForTheRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scripts []*tables.Script
		for i := range tables.MaxScripts {
			scripts = append(scripts, tables.NewScript(strings.Repeat("s", 120-i)))
		}
		var broken atomic.Bool
		p := watch(t, func(context.Context, []string, time.Duration) (command.Exit, error) {
			code := map[bool]int{false: 2, true: 3}[broken.Load()]
			return command.Exit{Code: code, Stdout: strings.Repeat("<", command.MaxScriptOutput)}, nil
		}, scripts...)
		broken.Store(true)
		time.Sleep(6 * time.Minute)
		report, _ := p.Observe(t.Context(), check.Request{Now: 1})
		const perRule = 120 + 40 + 18*tables.MaxCount
		if size := len(report.Memory) + tables.MaxLogRules*perRule; size > check.MaxMemory {
			t.Errorf("the memory can take %d bytes", size)
		}
		if len(report.Observations) != 2*tables.MaxScripts {
			t.Errorf("there are %d observations", len(report.Observations))
		}
	})
}
