package render

import (
	"fmt"
	"strings"

	"github.com/fabricwarden/fabricwarden/app/internal/paths"
	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
)

// Paths writes the matrix, from each row to each column, and then what stands out in it.
func (s Screen) Paths(m paths.Matrix) {
	rows := [][]string{{"FROM", "LINKS"}}
	for _, from := range m.GPUs {
		rows[0] = append(rows[0], string(from.Name))
		names := []string{string(from.Name), fmt.Sprintf("%d/%d", from.LinksUp, from.Links)}
		rates := []string{"", ""}
		for _, to := range m.GPUs {
			name, rate := cell(m.Between(from.Name, to.Name))
			names = append(names, name)
			rates = append(rates, rate)
		}
		rows = append(rows, names)
		if strings.Join(rates, "") != "" {
			rows = append(rows, rates)
		}
	}
	s.Table(rows, func(row, column int) Colour {
		if strings.HasSuffix(rows[row][column], "!") {
			return Red
		}
		return ""
	})
	const legend = "GB/s one way: ~ is an estimate from the links' number and generation; " +
		"beside it, what `fabricwarden probe` last measured."
	s.Line("\n", s.Paint(Dim, legend))
	for _, p := range m.Pairs {
		if notes := notes(p); notes != "" {
			s.Line(s.Paint(Red, "!"), fmt.Sprintf(" %s to %s: %s", p.From, p.To, notes))
		}
	}
}

func cell(p paths.Pair) (name, rate string) {
	if p.Path == "" {
		return "-", ""
	}
	name = string(p.Path)
	if notes(p) != "" {
		name += "!"
	}
	if p.EstimateGBps > 0 {
		rate = fmt.Sprintf("~%.0f ", p.EstimateGBps)
	}
	if p.Measured != nil && !p.Measured.Failed() {
		rate += fmt.Sprintf("%.0f", p.Measured.GBps)
	}
	return name, strings.TrimSpace(rate)
}

func notes(p paths.Pair) string {
	var notes []string
	if p.Worse != "" {
		notes = append(notes, p.Worse)
	}
	for _, transport := range chain.Transports {
		if b := p.Breakers[transport]; b.Open() {
			note := fmt.Sprintf("the %s breaker is open (%d of %d copies worked)", transport, b.Successes, b.Tries)
			notes = append(notes, note)
		} else if b.Successes < b.Tries {
			notes = append(notes, fmt.Sprintf("%d of %d %s copies worked", b.Successes, b.Tries, transport))
		}
	}
	return strings.Join(notes, "; ")
}
