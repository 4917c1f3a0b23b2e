// Package text keeps words from logs, plugins and users harmless wherever they are shown.
package text

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// MaxLine is the length in bytes at which a message or a line of evidence is cut.
const MaxLine = 1024

const ellipsis = "..."

// Line returns s as one line of valid UTF-8 with no control character, at most MaxLine bytes long.
func Line(s string) string {
	s = strings.TrimSpace(strings.Map(printable, s))
	if len(s) <= MaxLine {
		return s
	}
	return strings.ToValidUTF8(s[:MaxLine-len(ellipsis)], "") + ellipsis
}

func printable(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case r == utf8.RuneError, !unicode.IsPrint(r):
		return '?'
	}
	return r
}

// Lines applies Line to each element.
func Lines(lines []string) []string {
	var clean []string
	for _, line := range lines {
		clean = append(clean, Line(line))
	}
	return clean
}

// Nearest returns the choice that is the fewest edits away from word, ignoring letter case.
func Nearest[S ~string](word S, choices []S) S {
	var best S
	least := -1
	for _, choice := range choices {
		edits := levenshtein.ComputeDistance(strings.ToLower(Line(string(word))), strings.ToLower(string(choice)))
		if least < 0 || edits < least {
			best, least = choice, edits
		}
	}
	return best
}

// Join lists names with commas between them.
func Join[S ~string](names []S) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = string(name)
	}
	return strings.Join(parts, ", ")
}

// Duration writes d as a person would: 5m, not 5m0s.
func Duration(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
