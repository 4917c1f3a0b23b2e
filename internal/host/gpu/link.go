package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Counter is the NVML field id of an error counter.
type Counter int

// The error counters of a link: three before Blackwell, the rest on it.
const (
	Replays         Counter = 161
	Recoveries      Counter = 162
	CRCErrors       Counter = 163
	ReceiveErrors   Counter = 208
	IntegrityErrors Counter = 211
	RecoveryEvents  Counter = 215
	EffectiveErrors Counter = 219
)

// Counters lists them.
var Counters = []Counter{Replays, Recoveries, CRCErrors, ReceiveErrors, IntegrityErrors, RecoveryEvents, EffectiveErrors}

// Link is one NVLink that the GPU supports.
type Link struct {
	Index int
	// Up is also true for a link that sleeps to save power.
	Up bool
	// Version is NVML's number for the generation: 4 is NVLink 3.0, 6 is 4.0, 7 is 5.0.
	Version int
	// Peer is the address of the GPU at the other end, and empty for a switch or a CPU.
	Peer   string
	Errors map[Counter]uint64
}

// LinksUp counts the links that are up.
func (g GPU) LinksUp() int {
	return len(slices.DeleteFunc(slices.Clone(g.Links), func(l Link) bool { return !l.Up }))
}

// MarshalText writes a link as "7 up v6 - 161=0 162=0 163=12": index, state, version, peer and counters.
// Links are most of a snapshot, and each plugin decodes them at each poll; as JSON objects that takes over twice as long.
func (l Link) MarshalText() ([]byte, error) {
	state := " down v"
	if l.Up {
		state = " up v"
	}
	text := []byte(strconv.Itoa(l.Index) + state + strconv.Itoa(l.Version) + " " + cmp.Or(l.Peer, "-"))
	for _, counter := range Counters {
		if total, ok := l.Errors[counter]; ok {
			text = strconv.AppendInt(append(text, ' '), int64(counter), 10)
			text = strconv.AppendUint(append(text, '='), total, 10)
		}
	}
	return text, nil
}

// UnmarshalText reads what MarshalText wrote.
func (l *Link) UnmarshalText(text []byte) (err error) {
	const fixedWords = 4
	words := strings.Fields(string(text))
	if len(words) < fixedWords {
		return fmt.Errorf("%.80q is no link", text)
	}
	number := func(word string, bits int) uint64 {
		n, bad := strconv.ParseUint(word, 10, bits)
		err = cmp.Or(err, bad)
		return n
	}
	*l = Link{
		Index: int(number(words[0], 31)), Up: words[1] == "up", Version: int(number(strings.TrimPrefix(words[2], "v"), 32)),
		Peer: strings.TrimPrefix(words[3], "-"), Errors: map[Counter]uint64{},
	}
	for _, word := range words[fixedWords:] {
		counter, total, _ := strings.Cut(word, "=")
		l.Errors[Counter(number(counter, 31))] = number(total, 64)
	}
	return err
}
