package fabricmanager

import (
	"slices"
	"strings"
	"testing"
)

// On a hypervisor or under the GPU operator, advice to run a repair is replaced. A condition that is missing from the
// list would send the operator to a command that the agent refuses.
func TestEveryConditionThatAdvisesARepairIsListed(t *testing.T) {
	for _, c := range Conditions {
		advises := strings.Contains(c.NextStep, "`fabricwarden repair")
		if listed := slices.Contains(repairedByAgent, c.Code); listed != advises {
			t.Errorf("%s advises a repair: %t, and is listed: %t", c.Code, advises, listed)
		}
	}
}
