package status

import (
	"encoding/json"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Strategies is a list in JSON. Here it is text, so that a Recovery can be compared with ==.
type Strategies string

// ListStrategies makes the list.
func ListStrategies(names ...check.Remedy) Strategies { return Strategies(text.Join(names)) }

// Names returns the list.
func (s Strategies) Names() []check.Remedy {
	names := []check.Remedy{}
	for name := range strings.FieldsSeq(string(s)) {
		names = append(names, check.Remedy(strings.TrimSuffix(name, ",")))
	}
	return names
}

// MarshalJSON writes a list.
func (s Strategies) MarshalJSON() ([]byte, error) { return json.Marshal(s.Names()) }

// UnmarshalJSON reads a list.
func (s *Strategies) UnmarshalJSON(encoded []byte) error {
	var names []check.Remedy
	err := json.Unmarshal(encoded, &names)
	*s = ListStrategies(names...)
	return err
}
