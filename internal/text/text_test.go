package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/fabricwarden/fabricwarden/internal/text"
)

func FuzzLine(f *testing.F) {
	f.Add("a\x1b]0;title\a\r\nFIELD=1\xff\u202e\u0085")
	f.Add(strings.Repeat("é", text.MaxLine))
	f.Fuzz(func(t *testing.T, s string) {
		line := text.Line(s)
		unsafe := strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) })
		if unsafe || !utf8.ValidString(line) || len(line) > text.MaxLine || text.Line(line) != line {
			t.Errorf("%q", line)
		}
	})
}
