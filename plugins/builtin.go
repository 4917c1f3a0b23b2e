package plugins

import (
	"context"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// builtIn adds to a check what all the built-in ones do before and after a poll.
type builtIn struct {
	Check
	env *board.Env
	// woken holds a value if the check has asked for a poll since its last one.
	woken chan struct{}
}

func (b builtIn) Watch(ctx context.Context, wake func()) {
	b.Check.Watch(ctx, func() {
		select {
		case b.woken <- struct{}{}:
		default:
		}
		wake()
	})
}

func (b builtIn) Observe(ctx context.Context, req check.Request) (check.Report, error) {
	// The wait comes before every other read, so for the check the poll begins when it ends.
	req.Now = b.env.AwaitGPUs(ctx, req, b.woken)
	select {
	case <-b.woken:
	default:
	}
	report, err := b.Check.Observe(ctx, req)
	b.env.NoteTrouble(req, b.Conditions(), report)
	b.env.NameJobs(req, b.Conditions(), report)
	return report, err
}
