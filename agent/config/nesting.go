package config

import (
	"fmt"
	"strings"
)

// The TOML library keeps the whole path of every key, so its memory grows with the square of these.
const (
	// maxNesting is how deep tables, dotted keys and lists may lie within each other.
	maxNesting = 32
	// maxKeyBytes is how long the name of a key may be, with the names of its tables.
	maxKeyBytes = 512
	// maxNames is how many keys and dotted parts of keys a file may have.
	maxNames = 20000
)

// keyPath measures the path of a key.
type keyPath struct{ depth, bytes int }

// nestingScanner follows just enough of TOML to measure paths. Mistakes of syntax are left to the library.
type nestingScanner struct {
	// table is the path of the latest header, at that of the key or value being read, and open that of each bracket.
	table, at keyPath
	open      []bracket
	inValue   bool
	names     int
}

type bracket struct {
	keyPath
	holdsValues bool
}

// checkNesting refuses a file that is past the limits, before it is parsed.
func checkNesting(content string) error {
	var s nestingScanner
	for rest := content; rest != ""; {
		token := nextToken(rest)
		s.take(token)
		if s.at.depth > maxNesting || s.at.bytes > maxKeyBytes {
			line := 1 + strings.Count(content[:len(content)-len(rest)], "\n")
			return fmt.Errorf("line %d: it is past the limit on nesting, which is %d levels of tables and lists, "+
				"and %d bytes for the whole name of a key", line, maxNesting, maxKeyBytes)
		}
		if s.names > maxNames {
			return fmt.Errorf("it is past the limit of %d keys, counting each part of a dotted one", maxNames)
		}
		rest = rest[len(token):]
	}
	return nil
}

func (s *nestingScanner) take(token string) {
	last := len(s.open) - 1
	switch c := token[0]; {
	case c == '#', c == ' ', c == '\t', c == '\r':
	case c == '\n' && last < 0:
		s.at = s.table
		s.inValue = false
	case c == '[' && last < 0 && !s.inValue:
		s.at = keyPath{depth: 1}
	case c == ']' && last < 0:
		s.table = s.at
	case c == '[', c == '{':
		s.at.depth++
		s.open = append(s.open, bracket{s.at, c == '['})
		s.inValue = c == '['
	case (c == ']' || c == '}') && last >= 0:
		s.open = s.open[:last]
		s.inValue = true
	case c == ',' && last >= 0:
		s.at = s.open[last].keyPath
		s.inValue = s.open[last].holdsValues
	case c == '=':
		s.names++
		s.inValue = true
	case s.inValue, c == '\n':
	case c == '.':
		s.names++
		s.at.depth++
	default:
		s.at.bytes += len(token)
	}
}

// nextToken returns the comment or quoted text that s begins with, or else its first byte.
func nextToken(s string) string {
	if s[0] == '#' {
		comment, _, _ := strings.Cut(s, "\n")
		return comment
	}
	if s[0] != '"' && s[0] != '\'' {
		return s[:1]
	}
	quote := s[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(s, triple) {
		quote = triple
	}
	for i := len(quote); i < len(s); i++ {
		switch {
		case s[i] == '\\' && s[0] == '"':
			i++
		case s[i] == '\n' && len(quote) == 1:
			return s[:i]
		case strings.HasPrefix(s[i:], quote) && (len(quote) == 1 || !strings.HasPrefix(s[i+1:], quote)):
			return s[:i+len(quote)]
		}
	}
	return s
}
