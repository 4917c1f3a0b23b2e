package board

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// FMLog follows Fabric Manager's log for one check, wherever the latest poll found it to be.
type FMLog struct {
	env *Env
	log *fm.Log
	// named is the log's name, moved a path to it after a rename or deletion, and journal a unit.
	named, moved, journal follow.Target[string]
	// changes counts the times that a watcher has found a relevant line.
	changes atomic.Uint64
	reading Slow[fm.Reading]
}

// FollowFM makes an FMLog.
func (e *Env) FollowFM(log *fm.Log) *FMLog {
	return &FMLog{env: e, log: log, reading: Slow[fm.Reading]{Source: source.FMLog, What: "Fabric Manager's log"}}
}

// Watch wakes on relevant lines, until ctx ends.
func (r *FMLog) Watch(ctx context.Context, wake func()) {
	defer r.log.Close()
	changed := func() {
		r.changes.Add(1)
		wake()
	}
	file := func(ctx context.Context, name string) {
		r.env.FollowFile(ctx, name, func() {
			if r.log.Poll(ctx) {
				changed()
			}
		})
	}
	follow.All(
		func() { r.named.Follow(ctx, file) },
		func() { r.moved.Follow(ctx, file) },
		func() {
			r.journal.Follow(ctx, func(ctx context.Context, name string) { r.log.WatchJournal(ctx, name, changed) })
		},
	)
}

// Read returns the log with the errors that saved does not include. It reads again whenever notBefore changes.
// Pending says that a newer answer is on its way.
func (r *FMLog) Read(
	ctx context.Context, poll *Poll, config fm.Config, process proc.Process, saved fm.Digest, notBefore check.Uptime,
) (_ fm.Reading, pending bool, _ error) {
	from := fm.Source{File: config.LogFile, PID: process.PID, Started: process.Started}
	if config.Journal {
		from.Unit = r.env.FabricUnit
	}
	r.named.Set(from.File)
	r.journal.Set(from.Unit)
	version := fmt.Sprint(from, r.changes.Load(), notBefore)
	reading, pending, err := r.reading.Read(ctx, poll, version, func(ctx context.Context) (fm.Reading, error) {
		return r.log.Read(ctx, from, saved)
	})
	if err != nil {
		return fm.Reading{Digest: saved}, pending, err
	}
	r.moved.Set(reading.Moved)
	// One reading may serve several polls.
	reported := func(e fm.Error) bool { return e.Noted <= saved.Noted }
	reading.Unreported = slices.DeleteFunc(slices.Clone(reading.Unreported), reported)
	return reading, pending, nil
}
