package plugins_test

import (
	"slices"
	"testing"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins"
)

// A cause is named by a bare code, so a slip there would silently make two findings of one.
func TestEveryCauseExistsAndNoneLeadsBackToItsSymptom(t *testing.T) {
	causes := map[check.Code][]check.Code{}
	for _, p := range plugins.BuiltIn {
		for _, c := range p.Conditions {
			if causes[c.Code] = c.CausedBy; c.Meaning == "" || c.Evidence == "" || c.NextStep == "" {
				t.Errorf("%s is not explained", c.Code)
			}
		}
	}
	var walk func(path []check.Code)
	walk = func(path []check.Code) {
		for _, cause := range causes[path[len(path)-1]] {
			if _, declared := causes[cause]; !declared || slices.Contains(path, cause) {
				t.Fatalf("%v is caused by %s", path, cause)
			}
			walk(append(path, cause))
		}
	}
	for code := range causes {
		walk([]check.Code{code})
	}
}
