package kmsg

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

// The kernel begins some lines with the name of a process, and quotes a file's name later in them: any user can
// choose both. A name has at most 15 bytes, so each pattern is anchored, and its fixed start is longer than that.
const (
	fullAddress = `(?:PCI:)?(?P<address>[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}(?:\.\d)?)`
	// Newer drivers put the GPU's number after the prefix.
	nvrm = `^NVRM: +(?:GPU\d+ +)?`
)

type pattern struct {
	kind Kind
	// hint spares the expression to a line that lacks it.
	hint string
	form *regexp.Regexp
}

var patterns = sync.OnceValue(func() []pattern {
	compile := regexp.MustCompile
	return []pattern{
		{SXid, "SXid", compile(`^nvidia-nvswitch\d*: +SXid +\(` + fullAddress + `\): *` +
			`(?P<number>\d{1,6}),? *(?P<detail>.*)`)},
		{OffBus, "fallen", compile(nvrm + `GPU(?: at)? +` + fullAddress + `:? +(?:GPU +)?has fallen off the bus`)},
		{OffBusAtLoad, "fallen", compile(nvrm + firstFragment + ` +` + fullAddress + `.*fallen off the bus`)},
		{ResetWanted, "RESET_REQUIRED", compile(nvrm + `(?:\w+: +)?(?:Assertion|Check) failed: +Reset required`)},
		{ModuleLoading, "Core", compile(`^nvidia-nvlink: +Nvlink Core is being initialized`)},
		{ModuleLoaded, "loading", compile(`^NVRM: +loading NVIDIA UNIX`)},
		{uuid, "GPU-", compile(nvrm + `GPU at +` + fullAddress + `: +(?P<detail>GPU-[[:xdigit:]-]{36})$`)},
		{serial, "Serial", compile(nvrm + `GPU Board Serial Number: +(?P<detail>\w{4,30})$`)},
		{serial, "serial", compile(nvrm + `GPU +` + fullAddress + `: +GPU serial number is +(?P<detail>\w{4,30})\.?$`)},
	}
})

var (
	anyAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(fullAddress) })
	// aboutProcess matches how the kernel begins the report of a crash. A byte of the name may be escaped as four.
	aboutProcess = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^.{1,60}?\[\d+\]:? `) })
)

// match recognises a line that is a whole message.
func match(line string) (Event, bool) {
	if event, ok := matchXid(line); ok {
		return event, true
	}
	for _, p := range patterns() {
		if !strings.Contains(line, p.hint) {
			continue
		}
		if parts := p.form.FindStringSubmatch(line); parts != nil {
			return p.event(line, parts), true
		}
	}
	return Event{}, false
}

func (p pattern) event(line string, parts []string) Event {
	part := func(name string) string {
		if i := p.form.SubexpIndex(name); i >= 0 {
			return parts[i]
		}
		return ""
	}
	number, _ := strconv.Atoi(part("number"))
	address, _ := platform.Address(part("address"))
	return Event{Kind: p.kind, Number: number, Address: address, Detail: part("detail"), Line: line}
}

// matchXid reads "NVRM: Xid (PCI:0000:3b:00): 13, pid=7, name=python, ...". Jobs cause storms of these, so it
// does without a regular expression.
func matchXid(line string) (Event, bool) {
	rest, isNVRM := strings.CutPrefix(line, "NVRM:")
	rest, isXid := strings.CutPrefix(strings.TrimLeft(rest, " "), "Xid ")
	device, rest, closed := strings.Cut(rest, "):")
	if !isNVRM || !isXid || !closed {
		return Event{}, false
	}
	// Under MIG the instance follows the address.
	device, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimLeft(device, " ("), "PCI:"), " ")
	address, ok := platform.Address(device)
	rest = strings.TrimLeft(rest, " ")
	detail := rest
	for detail != "" && '0' <= detail[0] && detail[0] <= '9' {
		detail = detail[1:]
	}
	number, err := strconv.Atoi(rest[:len(rest)-len(detail)])
	if !ok || err != nil || strings.Count(device, ":") != 2 {
		return Event{}, false
	}
	event := Event{Kind: Xid, Number: number, Address: address, Line: line}
	event.Job, event.Detail = cutProcess(strings.TrimLeft(detail, ", "))
	return event, true
}

// cutProcess takes "pid=7, name=python, " off the front. Either may be missing or '<unknown>'.
func cutProcess(detail string) (job check.Job, rest string) {
	field := func(key string) (value string) {
		if after, found := strings.CutPrefix(detail, key); found {
			value, detail, _ = strings.Cut(after, ", ")
		}
		return value
	}
	pid, err := strconv.Atoi(field("pid="))
	name := field("name=")
	if err == nil && pid > 0 {
		job = check.Job{PID: pid, Name: name}
	}
	return job, strings.TrimLeft(detail, " ")
}

// matchRemark recognises any other line that names a device.
func matchRemark(line string) (Event, bool) {
	parts := anyAddress().FindStringSubmatch(line)
	if parts == nil {
		return Event{}, false
	}
	address, ok := platform.Address(parts[1])
	return Event{Kind: remark, Address: address, Line: line}, ok
}
