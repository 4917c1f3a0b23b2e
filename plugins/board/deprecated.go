package board

import (
	"context"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
)

// Eye is the former name of Env.
//
// Deprecated: Use Env.
type Eye = Env

// Recall is the former name of Decode.
//
// Deprecated: Use Decode.
func Recall[T any](saved []byte) T { return Decode[T](saved) }

// Remember is the former name of Encode.
//
// Deprecated: Use Encode.
func Remember[T any](memory T) []byte { return Encode(memory) }

// Blind is the gap left by a source that failed, or no gap if it did not.
//
// Deprecated: Name the source in check.Condition.Sources and check.Gap.Source.
func Blind(err error, conditions ...check.Condition) []check.Gap {
	if err == nil {
		return nil
	}
	return []check.Gap{{Codes: Codes(conditions...), Reason: err.Error()}}
}

// Read is Explain without the other lines of the failure.
//
// Deprecated: Use Explain.
func (f *Fabric) Read(ctx context.Context, req check.Request, h Hardware) (fm.Config, fm.Message, error) {
	config, failure, err := f.Explain(ctx, req, h)
	return config, failure.Cause, err
}

// Names lists GPUs for a message.
//
// Deprecated: no check needs it.
func Names(gpus []GPU) string {
	names := make([]string, len(gpus))
	for i, g := range gpus {
		names[i] = string(g.Name)
	}
	return strings.Join(names, ", ")
}
