// Package render writes what the agent knows for a person to read.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

const (
	defaultWidth = 100
	leastWidth   = 60
	labelWidth   = 10
)

// Colour is a parameter of an SGR escape.
type Colour string

// The colours.
const (
	Red    Colour = "1;31"
	Yellow Colour = "33"
	Green  Colour = "32"
	Dim    Colour = "2"
	Bold   Colour = "1"
)

var verdictColours = map[status.Verdict]Colour{
	status.Unhealthy:     Red,
	status.Unknown:       Yellow,
	status.Pending:       Yellow,
	status.Warning:       Yellow,
	status.Healthy:       Green,
	status.NotApplicable: Dim,
}

// Screen is where text goes. Only a terminal gets colour and wrapped lines.
type Screen struct {
	out    io.Writer
	colour bool
	// width is zero if lines are not to be wrapped.
	width int
}

// On makes a Screen.
func On(out io.Writer) Screen {
	s := Screen{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		columns, _, _ := term.GetSize(int(file.Fd()))
		s.width = max(leastWidth, min(columns, defaultWidth))
		s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return s
}

// Paint colours words, if the screen has colour.
func (s Screen) Paint(c Colour, words string) string {
	if !s.colour || c == "" {
		return words
	}
	return "\x1b[" + string(c) + "m" + words + "\x1b[0m"
}

// Line writes one line.
func (s Screen) Line(parts ...string) {
	_, _ = fmt.Fprintln(s.out, strings.TrimRight(strings.Join(parts, ""), " "))
}

// Field writes a label and its text, with further lines hanging below the first.
func (s Screen) Field(label, words string) { s.field(labelWidth, label, words) }

func (s Screen) field(column int, label, words string) {
	lead := s.Paint(Dim, fmt.Sprintf("  %-*s ", column-1, label))
	for _, line := range wrap(text.Line(words), s.width-column-2) {
		s.Line(lead, line)
		lead = strings.Repeat(" ", column+2)
	}
}

// wrap keeps a `command` on one line, so that it can be copied.
func wrap(words string, width int) []string {
	var lines []string
	for width > 0 && len(words) > width {
		cut := -1
		quoted := false
		for i, r := range words {
			if r == '`' {
				quoted = !quoted
			}
			if r == ' ' && !quoted && (i <= width || cut < 0) {
				cut = i
			}
		}
		if cut < 0 {
			break
		}
		lines = append(lines, words[:cut])
		words = words[cut+1:]
	}
	return append(lines, words)
}

// Table writes rows in columns. Colour gives a cell's colour, and may be nil.
func (s Screen) Table(rows [][]string, colour func(row, column int) Colour) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for r, row := range rows {
		var parts []string
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-len(cell)+2)
			if colour != nil {
				cell = s.Paint(colour(r, i), cell)
			}
			parts = append(parts, cell, padding)
		}
		s.Line(parts...)
	}
}
