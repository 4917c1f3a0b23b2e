package kmsg

import (
	"encoding/json"
	"os"
)

// checkpointEvery is how many records pass between two checkpoints. The smallest ring holds many times as many.
const checkpointEvery = 64

// Store keeps a few bytes until the node reboots, at no cost to the disk.
type Store interface {
	Load() []byte
	Save(content []byte)
}

// File is a Store in the runtime folder. Errors are dropped: without a checkpoint the journal is asked instead.
type File string

// Load implements Store.
func (f File) Load() []byte {
	content, _ := os.ReadFile(string(f))
	return content
}

// Save implements Store.
func (f File) Save(content []byte) { _ = os.WriteFile(string(f), content, 0o644) }

// checkpoint says that the records from From up to Next were read, and that none of them mattered. A check saves
// its cursor only when it is polled, so a restart just after a storm, or in a pause, would take the storm for a loss.
type checkpoint struct {
	From  uint64 `json:"from"`
	Next  uint64 `json:"next"`
	Stamp uint64 `json:"stamp"`
}

func (c checkpoint) covers(seq uint64) bool { return c.From <= seq && seq <= c.Next && c.Next > 0 }

// start takes the first record that this process reads.
func (l *Log) start(first position) {
	l.started = true
	l.oldest = first
	l.quietFrom = first.seq
	l.checkpointed = first.seq
	if json.Unmarshal(l.store.Load(), &l.inherited) != nil {
		l.inherited = checkpoint{}
	}
	if l.inherited.covers(first.seq) {
		l.quietFrom = l.inherited.From
	}
}

func (l *Log) saveCheckpoint() {
	if l.newest.seq >= l.checkpointed+checkpointEvery {
		l.checkpointed = l.newest.seq
		content, _ := json.Marshal(checkpoint{From: l.quietFrom, Next: l.newest.seq + 1, Stamp: l.newest.stamp})
		l.store.Save(content)
	}
}
