package nvsentinel

import (
	"maps"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/report/nvsentinel/pb"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
)

func (s *sink) sends(name string) bool { return s.settings.AllChecks || checkNames[name] != "" }

func device(now status.Status, gpu check.Entity) check.Device {
	if i := slices.IndexFunc(now.Devices, func(d check.Device) bool { return d.Entity == gpu }); i >= 0 {
		return now.Devices[i]
	}
	return check.Device{}
}

func checkOf(now status.Status, name string) status.Check {
	if i := slices.IndexFunc(now.Checks, func(c status.Check) bool { return c.Name == name }); i >= 0 {
		return now.Checks[i]
	}
	return status.Check{}
}

// standing returns the faults that hold now. A symptom is one too, for its cause may be in a check that is not sent.
func (s *sink) standing(now status.Status) map[fault]status.Finding {
	faults := map[fault]status.Finding{}
	add := func(f status.Finding) {
		if s.sends(f.Check) && faults[faultOf(f.Key)].Severity != check.Fatal {
			faults[faultOf(f.Key)] = f
		}
	}
	for _, f := range now.Findings {
		add(f)
	}
	for _, cause := range now.Findings {
		for _, symptom := range cause.Symptoms {
			f, told := s.told[faultOf(symptom.Key)]
			if !told {
				f = status.Finding{Key: symptom.Key, Message: symptom.Message, Severity: check.Warning}
				f.Remedy, f.Device = cause.Remedy, device(now, faultOf(f.Key).gpu)
				if !checkOf(now, f.Check).Verdict.Usable() {
					f.Severity = check.Fatal
				}
			}
			add(f)
		}
	}
	return faults
}

// raise tells of a fault, unless NVSentinel has it already as it is.
func (s *sink) raise(f status.Finding, at time.Time) (events []*pb.HealthEvent) {
	key := faultOf(f.Key)
	old, told := s.told[key]
	if told && !s.repeat && action(old) == action(f) && old.Device.UUID == f.Device.UUID {
		return nil
	}
	s.told[key] = f
	if told && old.Severity == check.Fatal && f.Severity != check.Fatal {
		events = append(events, s.healthy(key, old.Device, at))
	}
	return append(events, s.unhealthy(f, at))
}

// reconcile raises before it ends, so that the node never seems well in between.
func (s *sink) reconcile(now status.Status) (events []*pb.HealthEvent) {
	standing := s.standing(now)
	for _, key := range slices.SortedFunc(maps.Keys(standing), fault.compare) {
		events = append(events, s.raise(standing[key], now.Observed)...)
	}
	s.repeat = false
	for _, key := range slices.SortedFunc(maps.Keys(s.told), fault.compare) {
		_, stands := standing[key]
		pending := slices.ContainsFunc(now.Pending, func(f status.Finding) bool { return faultOf(f.Key) == key })
		if !stands && !pending && checkOf(now, key.check).Reason == "" {
			events = append(events, s.healthy(key, s.told[key].Device, now.Observed))
			delete(s.told, key)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.doubtful)) {
		c := checkOf(now, name)
		if c.Reason == "" && c.Verdict != status.Pending && !s.hasFatal(name) {
			events = append(events, s.startAfresh(name, now)...)
			delete(s.doubtful, name)
		}
	}
	return events
}

func (s *sink) hasFatal(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.told)), func(f status.Finding) bool {
		return f.Check == name && f.Severity == check.Fatal
	})
}

// startAfresh ends whatever NVSentinel has for a check, and tells it of the warnings again.
func (s *sink) startAfresh(name string, now status.Status) []*pb.HealthEvent {
	node := fault{subject: subject{check: name}}
	events := []*pb.HealthEvent{s.healthy(node, check.Device{}, now.Observed)}
	for _, d := range now.Devices {
		if !unitChecks[name] {
			events = append(events, s.healthy(fault{subject: subject{name, d.Entity}}, d, now.Observed))
		}
	}
	if !unitChecks[name] && len(now.Devices) > 0 {
		// Only an event with no entity reaches the fault of a GPU that has been replaced.
		all := s.healthy(node, check.Device{}, now.Observed)
		all.EntitiesImpacted, events = nil, append(events, all)
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.told), fault.compare) {
		if key.check == name {
			events = append(events, s.unhealthy(s.told[key], now.Observed))
		}
	}
	return events
}
