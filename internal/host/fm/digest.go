package fm

import (
	"maps"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
)

const (
	// keptErrors is how many error lines are saved as evidence.
	keptErrors = 6
	// maxUnreported is how many different errors wait for a poll.
	maxUnreported = 64
)

// Digest is what is worth saving of the log. It changes only when a line is an error or means something.
type Digest struct {
	// File is the name of the log. Cursor is the place in it, and Former are those in files that once had the name.
	File   string   `json:"file,omitempty"`
	Cursor Cursor   `json:"cursor"`
	Former []Cursor `json:"former,omitempty"`
	// Journal is journald's cursor.
	Journal string `json:"journal,omitempty"`
	// ReadAt is when the cursors were there. Whatever follows them was written later.
	ReadAt check.Uptime `json:"read_at,omitempty"`

	// Latest holds the last message of each kind in this boot.
	Latest map[Kind]Message `json:"latest,omitempty"`
	// ConfiguredBefore is the time of the last Configured message but one.
	ConfiguredBefore check.Uptime `json:"configured_before,omitempty"`
	// Errors are the last error lines. Noted counts all the lines that have changed the digest.
	Errors []Message `json:"errors,omitempty"`
	Noted  int       `json:"noted,omitempty"`
	// Skipped says that an earlier release passed over part of this boot's log.
	Skipped bool `json:"skipped,omitempty"`
}

// note takes in a line. It copies what it changes, since earlier digests are still in use.
func (d *Digest) note(m Message) {
	d.Noted++
	if m.Kind != Configured {
		d.Errors = append(slices.Clone(d.Errors[max(0, len(d.Errors)+1-keptErrors):]), m)
	}
	if m.Kind == "" || m.At < d.Latest[m.Kind].At {
		return
	}
	if m.Kind == Configured {
		d.ConfiguredBefore = d.Latest[Configured].At
	}
	latest := map[Kind]Message{}
	maps.Copy(latest, d.Latest)
	latest[m.Kind] = m
	d.Latest = latest
}

// knownUntil is a moment before which nothing after the cursors was written, or zero if they say nothing.
func (d Digest) knownUntil() check.Uptime {
	at := d.ReadAt
	for _, m := range d.Latest {
		at = max(at, m.At) // an earlier release saved no ReadAt
	}
	return at
}

// Error is an error line, and its repeats.
type Error struct {
	Message
	Last  check.Uptime
	Count int
	// Noted is Digest.Noted as of the last repeat. A digest that has counted that far includes the error.
	Noted int
	words string
}

// unreported are the errors that no saved digest includes yet.
type unreported struct {
	errors []Error
	// handed is how far a caller has been told. Repeats are not added to what it may have reported.
	handed int
	// apart keeps each repeat, with its own time.
	apart bool
}

func (u *unreported) add(m Message, noted int) {
	words := m.Words()
	for i := range u.errors {
		if e := &u.errors[i]; !u.apart && e.Noted > u.handed && e.Kind == m.Kind && e.words == words {
			e.Last = max(e.Last, m.At)
			e.Count = e.Count + 1
			e.Noted = noted
			return
		}
	}
	if len(u.errors) == maxUnreported {
		oldest := u.leastMissed()
		u.errors = slices.Delete(u.errors, oldest, oldest+1)
	}
	u.errors = append(u.errors, Error{Message: m, Last: m.At, Count: 1, Noted: noted, words: words})
}

// leastMissed is the oldest error that no pattern knows, or else the oldest of the commonest kind. A flood must not
// push out the line that means something.
func (u *unreported) leastMissed() int {
	counts := map[Kind]int{}
	commonest := u.errors[0].Kind
	for i, e := range u.errors {
		if e.Kind == "" {
			return i
		}
		counts[e.Kind]++
		if counts[e.Kind] > counts[commonest] {
			commonest = e.Kind
		}
	}
	return slices.IndexFunc(u.errors, func(e Error) bool { return e.Kind == commonest })
}

// hand forgets the errors up to saved, and returns the others.
func (u *unreported) hand(saved, noted int) []Error {
	u.errors = slices.DeleteFunc(u.errors, func(e Error) bool { return e.Noted <= saved })
	u.handed = noted
	return slices.Clone(u.errors)
}
