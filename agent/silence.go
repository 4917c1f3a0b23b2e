package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/health"
	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/agent/store"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// The limits on silences.
const (
	MaxSilences    = 64
	LongestSilence = 366 * 24 * time.Hour
)

// Silence keeps a finding from counting for d. With no entity it silences the findings that have the code now, or if
// there are none, the code wherever it comes. It returns the silences that it made.
func (a *Agent) Silence(
	ctx context.Context, code check.Code, entity, reason string, d time.Duration,
) ([]status.Silence, error) {
	var made []status.Silence
	var receipt *store.Receipt
	err := a.do(func() error {
		entities, err := a.entitiesToSilence(code, entity)
		reason = text.Line(reason)
		switch {
		case err != nil:
			return err
		case reason == "" || d <= 0 || d > LongestSilence:
			return errors.New("a silence needs a reason, and a length of at most a year")
		}
		replaced := func(s store.Silence) bool { return s.Code == code && slices.Contains(entities, s.Entity) }
		silences := slices.DeleteFunc(slices.Clone(a.State.Silences), replaced)
		if len(silences)+len(entities) > MaxSilences {
			return fmt.Errorf("the limit is %d silences; end some, or disable the code in [conditions]", MaxSilences)
		}
		for _, e := range entities {
			s := a.beginSilence(status.Silence{Code: code, Entity: e, Reason: reason}, d)
			made, silences = append(made, s.Silence), append(silences, s)
		}
		a.setSilences(silences)
		receipt = a.save()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := receipt.Wait(ctx); err != nil {
		return made, fmt.Errorf("the silence holds, but may not outlast a reboot: %w", err)
	}
	return made, nil
}

func (a *Agent) beginSilence(s status.Silence, d time.Duration) store.Silence {
	now := a.now()
	s.Until = now.Wall.Add(d).UTC().Truncate(time.Second)
	if gpus := s.Entity.GPUs(); len(gpus) == 1 {
		s.UUID = a.health.Device(gpus[0]).UUID
	}
	message := fmt.Sprintf("An operator silenced %s until %s: %s.", s.Subject(), s.Until.Format(time.RFC3339), s.Reason)
	a.emit(status.Transition{Event: status.Action, Message: message})
	return store.Silence{Silence: s, For: d, Deadline: now.Up.Add(d)}
}

// EndSilence ends the silence of a code on an entity, or all silences of the code if entity is empty.
func (a *Agent) EndSilence(ctx context.Context, code check.Code, entity string) error {
	var receipt *store.Receipt
	err := a.do(func() error {
		meant := func(s store.Silence) bool {
			return s.Code == code && (entity == "" || a.isNamed(s.Entity, entity))
		}
		if !slices.ContainsFunc(a.State.Silences, meant) {
			return errors.New("there is no such silence; `fabricwarden silence --list` shows those in force")
		}
		a.endSilences(meant, "an operator ended it")
		receipt = a.save()
		return nil
	})
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

func (a *Agent) entitiesToSilence(code check.Code, typed string) ([]check.Entity, error) {
	view := a.health.View()
	var seen []check.Entity
	for _, f := range slices.Concat(view.Findings, view.Silenced, view.Seen) {
		if f.Code == code && !slices.Contains(seen, f.Entity) {
			seen = append(seen, f.Entity)
		}
	}
	switch codes := a.health.Codes(); {
	case slices.ContainsFunc(recovery.Conditions(), func(c check.Condition) bool { return c.Code == code }):
		return nil, fmt.Errorf("%s is owed by a repair, and cannot be silenced; see `fabricwarden explain %[1]s`", code)
	case seen == nil && !slices.Contains(codes, code):
		return nil, fmt.Errorf("there is no code %s%s", text.Line(string(code)), text.SuggestCode(code, codes))
	case typed == "" && seen == nil:
		return []check.Entity{""}, nil
	case typed == "":
		return seen, nil
	}
	for _, d := range a.health.Devices() {
		seen = append(seen, d.Entity)
	}
	if i := slices.IndexFunc(seen, func(e check.Entity) bool { return a.isNamed(e, typed) }); i >= 0 {
		return seen[i : i+1], nil
	}
	entity := check.Entity(text.Line(typed))
	unknown := func(gpu check.Entity) bool { return a.health.Device(gpu).Entity == "" }
	gpus := check.Entity(strings.ToLower(typed)).GPUs()
	if slices.ContainsFunc(gpus, unknown) || strings.Trim(typed, "0123456789") == "" {
		return nil, fmt.Errorf("this node has no GPU %q", entity)
	}
	return []check.Entity{entity}, nil
}

// isNamed reports whether a person who typed that means the entity.
func (a *Agent) isNamed(e check.Entity, typed string) bool {
	bare := strings.TrimSuffix(string(e), ".service")
	d := a.health.Device(e)
	return strings.EqualFold(string(e), typed) || strings.EqualFold(bare, typed) || d.Named(typed) ||
		d.Named("0000:"+typed) // as lspci writes an address
}

func (a *Agent) endSilences(ended func(store.Silence) bool, why string) {
	if !slices.ContainsFunc(a.State.Silences, ended) {
		return
	}
	for _, s := range a.State.Silences {
		if ended(s) {
			message := fmt.Sprintf("The silence of %s is over: %s.", s.Subject(), why)
			a.emit(status.Transition{Event: status.Action, Message: message})
		}
	}
	a.setSilences(slices.DeleteFunc(slices.Clone(a.State.Silences), ended))
}

func (a *Agent) expireSilences(now check.Uptime) {
	a.endSilences(func(s store.Silence) bool { return now >= s.Deadline }, "its time is up")
}

func (a *Agent) setSilences(silences []store.Silence) {
	plain := make([]status.Silence, len(silences))
	for i, s := range silences {
		plain[i] = s.Silence
	}
	a.State.Silences = silences
	a.health.SetSilences(plain)
	a.recovery.Reevaluate()
}

// silencesAfterReboot carries over what is left of each. A wrong wall clock cannot make one longer than it was.
func silencesAfterReboot(silences []store.Silence, now health.Moment) []store.Silence {
	silences = slices.Clone(silences)
	for i, s := range silences {
		silences[i].Deadline = now.Up.Add(min(s.Until.Sub(now.Wall), s.For))
	}
	return silences
}

// silenced lists each finding under the silence that ends last, of those that cover it.
func (a *Agent) silenced(findings []status.Finding) []status.Silenced {
	lastFirst := func(a, b store.Silence) int { return cmp.Compare(b.Deadline, a.Deadline) }
	list := []status.Silenced{}
	for _, s := range slices.SortedStableFunc(slices.Values(a.State.Silences), lastFirst) {
		list = append(list, status.Silenced{Silence: s.Silence, Findings: []status.Finding{}})
	}
	for _, f := range findings {
		if i := slices.IndexFunc(list, func(s status.Silenced) bool { return s.Covers(f) }); i >= 0 {
			list[i].Findings = append(list[i].Findings, f)
		}
	}
	return list
}
