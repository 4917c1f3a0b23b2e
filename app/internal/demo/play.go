package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
)

// Play returns an error at the first line that is malformed or does not hold. Unless the scenario is lenient,
// it also does so if anything happened that no line expected.
func Play(ctx context.Context, s Scenario, stage Stage) error {
	lines, err := parse(s)
	if err != nil {
		return err
	}
	p := &Player{Stage: stage}
	defer p.Close()
	for _, l := range lines {
		err := p.playAndSettle(ctx, l)
		if inWhen, ok := errors.AsType[lineError](err); ok {
			l = inWhen.line
			err = inWhen.err
		}
		if err != nil {
			return lineError{s.Name, l, err}
		}
	}
	for _, l := range p.unfired {
		err := lineError{s.Name, l, errors.New("the agent began no such step")}
		if !s.Lenient {
			return err
		}
		p.show(render.Yellow, "note: "+err.Error())
	}
	if s.Lenient {
		return nil
	}
	if err := p.nothingUnexpected(); err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	return nil
}

func (p *Player) nothingUnexpected() error {
	for _, t := range p.Journal() {
		if t.Event == status.FindingRaised && !slices.Contains(p.named, strings.ToLower(name(*t.Finding))) {
			return errors.New("false alarm: " + t.Message)
		}
	}
	return p.did("nothing")
}
