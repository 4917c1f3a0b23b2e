package kmsg

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Kind is the sort of an Event.
type Kind int

// The kinds.
const (
	// Xid is an error of a GPU.
	Xid Kind = iota + 1
	// SXid is an error of a switch.
	SXid
	// OffBus says, without an Xid, that a GPU has fallen off the bus.
	OffBus
	// ModuleLoaded says that the driver was loaded.
	ModuleLoaded
)

// Event is a kernel message from NVIDIA's driver.
type Event struct {
	Kind    Kind
	Number  int
	Address string
	// Detail is what follows the number, less the name of the process, which its owner chooses.
	Detail string
	Line   string
	Seq    uint64
	At     check.Uptime
}

type pattern struct {
	kind Kind
	form *regexp.Regexp
}

// patterns are anchored, so that a line which merely quotes a file or process name cannot pass for the driver's.
var patterns = sync.OnceValue(func() []pattern {
	return []pattern{
		{Xid, regexp.MustCompile(`^NVRM: +Xid +\((?:PCI:)?(?P<address>[[:xdigit:]:.]+)[^)]*\): *(?P<number>\d{1,6}),? *` +
			`(?:pid=[^,]*, *)?(?:name=.{0,15}?, +)?(?P<detail>.*)`)},
		{SXid, regexp.MustCompile(`^nvidia-nvswitch\d*: +SXid +\((?:PCI:)?(?P<address>[[:xdigit:]:.]+)\): *(?P<number>\d{1,6}),? *(?P<detail>.*)`)},
		{OffBus, regexp.MustCompile(`^NVRM: +(?:The NVIDIA GPU|GPU(?: at)?) +(?:PCI:)?(?P<address>[[:xdigit:]:.]+[[:xdigit:]]).*fallen off the bus`)},
		{ModuleLoaded, regexp.MustCompile(`^NVRM: +loading NVIDIA UNIX`)},
	}
})

// maxFragments is how many records one message may run over.
const maxFragments = 4

// parser turns records into events. It has state because one message may be several records.
type parser struct{ fragments []string }

// parse reads one record: "priority,sequence,microseconds,flags;message".
func (p *parser) parse(record []byte) (Event, bool) {
	header, body, _ := bytes.Cut(record, []byte(";"))
	body = bytes.TrimLeft(body, " ")
	if !bytes.HasPrefix(body, []byte("NVRM:")) && !bytes.HasPrefix(body, []byte("nvidia-nvswitch")) {
		return Event{}, false
	}
	var numbers [3]uint64
	fields := append(strings.SplitN(string(header), ",", 4), "", "")
	for i := range numbers {
		var err error
		if numbers[i], err = strconv.ParseUint(fields[i], 10, 64); err != nil {
			return Event{}, false
		}
	}
	// Facility 1 is root writing to /dev/kmsg, which is how operators run drills.
	if facility := numbers[0] >> 3; facility > 1 {
		return Event{}, false
	}
	body, _, _ = bytes.Cut(body, []byte("\n"))
	event, ok := p.match(text.Line(strings.ReplaceAll(string(body), `\x0a`, " ")))
	event.Seq, event.At = numbers[1], clock.FromMonotonic(numbers[2])
	return event, ok
}

func (p *parser) match(line string) (Event, bool) {
	if event, ok := match(line); ok {
		return event, true
	}
	if strings.Contains(line, "The NVIDIA GPU") {
		p.fragments = []string{line}
	} else if n := len(p.fragments); n > 0 && n < maxFragments {
		p.fragments = append(p.fragments, line)
		if event, ok := match(text.Line(strings.Join(p.fragments, " "))); ok {
			p.fragments = nil
			return event, true
		}
	}
	return Event{}, false
}

func match(line string) (Event, bool) {
	for _, p := range patterns() {
		parts := p.form.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		part := func(name string) string {
			if i := p.form.SubexpIndex(name); i >= 0 {
				return parts[i]
			}
			return ""
		}
		number, _ := strconv.Atoi(part("number"))
		address, ok := platform.Address(part("address"))
		return Event{Kind: p.kind, Number: number, Address: address, Detail: part("detail"), Line: line}, ok || p.kind == ModuleLoaded
	}
	return Event{}, false
}

// Continues reports whether the line only adds data to an SXid that was just logged.
func (e Event) Continues() bool {
	return e.Kind == SXid && (strings.HasPrefix(e.Detail, "Severity") || strings.HasPrefix(e.Detail, "Data"))
}
