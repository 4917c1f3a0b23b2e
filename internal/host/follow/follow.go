// Package follow waits for files to change, and keeps a wait aimed at a target that moves.
package follow

import (
	"context"
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// File calls changed whenever the file is written, replaced or removed, until ctx ends.
// If it cannot watch, it returns and leaves the file to the poll.
func File(ctx context.Context, path string, changed func()) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return
	}
	defer watcher.Close()
	// The folder is watched only while the file is missing, since /var/log is busy with other files.
	aim := func() {
		_ = watcher.Remove(path)
		_ = watcher.Add(filepath.Dir(path))
		if watcher.Add(path) == nil {
			_ = watcher.Remove(filepath.Dir(path))
		}
	}
	aim()
	changed()
	for {
		select {
		case <-ctx.Done():
			return
		case <-watcher.Errors: //nolint:errcheck // whichever it is, events may have been lost
			aim()
			changed()
		case event := <-watcher.Events:
			if event.Name != path {
				continue
			}
			if event.Op != fsnotify.Write {
				aim()
			}
			changed()
		}
	}
}

// Target is something to wait on that only a look can find out, such as a pid. The zero T is nothing.
type Target[T comparable] struct {
	once   sync.Once
	latest chan T
}

func (t *Target[T]) channel() chan T {
	t.once.Do(func() { t.latest = make(chan T, 1) })
	return t.latest
}

// Set names the target. It never blocks, and is for one goroutine to call.
func (t *Target[T]) Set(target T) {
	select {
	case <-t.channel():
	default:
	}
	t.channel() <- target
}

// Follow runs wait on the target, and starts it anew whenever the target changes, until ctx ends.
func (t *Target[T]) Follow(ctx context.Context, wait func(context.Context, T)) {
	var current, nothing T
	for ctx.Err() == nil {
		waitCtx, stop := context.WithCancel(ctx)
		var waiting sync.WaitGroup
		if target := current; target != nothing {
			waiting.Go(func() { wait(waitCtx, target) })
		}
		for was := current; current == was && ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case current = <-t.channel():
			}
		}
		stop()
		waiting.Wait()
	}
}

// All runs the waits side by side and returns when all have.
func All(waits ...func()) {
	var group sync.WaitGroup
	for _, wait := range waits {
		group.Go(wait)
	}
	group.Wait()
}
