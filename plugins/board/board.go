// Package board is the vocabulary that the built-in checks share: which hardware the node has, what its GPUs are
// called, and who can reset them. It reads nothing. Package facts does the reading.
package board

import (
	"encoding/json"

	"github.com/fabricwarden/fabricwarden/check"
)

// Decode decodes a plugin's memory. It returns the zero value if saved cannot be decoded.
func Decode[T any](saved []byte) T {
	var memory, blank T
	if json.Unmarshal(saved, &memory) != nil {
		return blank
	}
	return memory
}

// Encode encodes a plugin's memory.
func Encode[T any](memory T) []byte {
	encoded, _ := json.Marshal(memory)
	return encoded
}

// Codes lists the codes of conditions.
func Codes(conditions ...check.Condition) []check.Code {
	codes := make([]check.Code, len(conditions))
	for i, c := range conditions {
		codes[i] = c.Code
	}
	return codes
}
