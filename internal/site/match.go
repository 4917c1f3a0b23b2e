package site

import "regexp"

// Matcher names the rules that a line of one log matches.
type Matcher func(line []byte) []string

// Matcher returns nil if no rule reads that log.
func (c Checks) Matcher(log Log) Matcher {
	var names []string
	var patterns []*regexp.Regexp
	for _, r := range c.LogRules {
		if r.Source == log {
			names = append(names, r.Name)
			patterns = append(patterns, regexp.MustCompile(r.Pattern))
		}
	}
	if names == nil {
		return nil
	}
	return func(line []byte) (matched []string) {
		for i, pattern := range patterns {
			if pattern.Match(line) {
				matched = append(matched, names[i])
			}
		}
		return matched
	}
}
