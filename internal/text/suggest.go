package text

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the choice that word is a slip for, ignoring letter case, or "". That is one a few edits away, or
// the only one that contains the word.
func Nearest[S ~string](word S, choices []S) S {
	const maxEdits, shortestPart = 3, 4
	typed := strings.ToLower(Line(string(word)))
	var best S
	var containing []S
	least := maxEdits + 1
	for _, choice := range choices {
		lower := strings.ToLower(string(choice))
		edits := levenshtein.ComputeDistance(typed, lower)
		if edits < least && edits <= (len(lower)+2)/3 {
			best = choice
			least = edits
		}
		if len(typed) >= shortestPart && strings.Contains(lower, typed) && !slices.Contains(containing, choice) {
			containing = append(containing, choice)
		}
	}
	if best == "" && len(containing) == 1 {
		return containing[0]
	}
	return best
}

// Suggest ends a message with the nearest choice, after prefix. It is empty if none is near.
func Suggest[S ~string](prefix string, word S, choices []S) string {
	if nearest := Nearest(word, choices); nearest != "" {
		return "; did you mean " + prefix + string(nearest) + "?"
	}
	return ""
}

// SuggestCode is Suggest for the code of a finding.
func SuggestCode[S ~string](code S, codes []S) string {
	return cmp.Or(Suggest("", code, codes), "; `fabricwarden explain` lists the codes")
}
