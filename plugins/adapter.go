package plugins

import (
	"context"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/board"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// adapter makes a running Check of the pure functions of a built-in one.
type adapter struct {
	pure    facts.Check
	session *facts.Session
}

// New starts the check afresh. It reads the node through the collector.
func (p Plugin) New(collector *facts.Collector) Check {
	pure := p.Define(collector.Settings)
	if collector.Settings.LossReporter == p.Name {
		pure.Conditions = append(slices.Clip(pure.Conditions), board.LogLost)
	}
	return adapter{pure: pure, session: collector.NewSession(pure)}
}

func (a adapter) Conditions() []check.Condition { return a.pure.Conditions }

func (a adapter) Watch(ctx context.Context, wake func()) { a.session.Watch(ctx, wake) }

// Observe is one poll of any built-in check.
func (a adapter) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	// The wait for NVML comes before every other read, so for the check the poll begins when that wait ends.
	req.Now = a.session.AwaitGPUs(ctx, req)
	snapshot, err := a.session.Collect(ctx, req)
	if err != nil {
		a.session.NoteTrouble(req, check.Report{}) // A doubt that returns after this poll counts as new.
		return check.Report{}, err
	}
	report := a.pure.Report(snapshot, req)
	a.session.NoteTrouble(req, report)
	a.session.NameJobs(req, snapshot.Hardware, report)
	return report, nil
}
