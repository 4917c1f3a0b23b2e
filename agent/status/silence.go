package status

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
)

// Silence keeps one finding from counting, for a time.
type Silence struct {
	Code check.Code `json:"code"`
	// Entity is empty for a silence of the code wherever it is seen.
	Entity check.Entity `json:"entity"`
	// UUID is that of the entity's GPU. Another that takes its place is not silenced.
	UUID   string    `json:"uuid,omitempty"`
	Reason string    `json:"reason"`
	Until  time.Time `json:"until"`
}

// Covers reports whether the silence is for a finding.
func (s Silence) Covers(f Finding) bool {
	sameGPU := s.UUID == "" || f.Device.UUID == "" || s.UUID == f.Device.UUID
	// A unit may be silenced before anything has told its full name.
	sameEntity := s.Entity == "" || s.Entity == f.Entity || s.Entity+".service" == f.Entity
	return s.Code == f.Code && sameEntity && sameGPU
}

// Subject names what is silenced, for people.
func (s Silence) Subject() string {
	return fmt.Sprintf("%s on %s", s.Code, cmp.Or(s.Entity, "any device"))
}

// Silenced is a silence, and the findings that stand under it now.
type Silenced struct {
	Silence
	Findings []Finding `json:"findings"`
}

// SilencedFindings lists the findings that stand and do not count.
func (s Status) SilencedFindings() []Finding {
	var findings []Finding
	for _, silenced := range s.Silenced {
		findings = append(findings, silenced.Findings...)
	}
	return findings
}
