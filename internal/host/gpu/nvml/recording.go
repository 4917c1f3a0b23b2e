package nvml

import (
	"context"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// Recording is every call of one read, and what the reader made of the results.
type Recording struct {
	Calls     []RecordedCall   `json:"calls,omitempty"`
	Snapshot  gpu.Reading      `json:"snapshot"`
	Processes gpu.ProcessLists `json:"processes"`
}

// RecordedCall is a call and its result.
type RecordedCall struct {
	Call
	Result
}

// Record does what Read and Processes do, and keeps the calls.
func Record(ctx context.Context, path string) (Recording, error) {
	lib := load(path)
	defer lib.close()
	return record(ctx, lib)
}

// Replay runs the reader on recorded calls. A call that is not among them answers "not supported", as it would on
// an older driver, so a recording stays usable when the reader learns to ask for more.
func Replay(ctx context.Context, calls []RecordedCall) (Recording, error) {
	lib := replayer{}
	for _, c := range calls {
		// The handles are asked for twice, and the snapshot was made from the first answer.
		if _, repeated := lib[c.Call]; !repeated {
			lib[c.Call] = c.Result
		}
	}
	return record(ctx, lib)
}

func record(ctx context.Context, lib library) (Recording, error) {
	r := &recorder{lib: lib}
	snapshot, err := read(ctx, r, gpu.Order{})
	if err != nil {
		return Recording{}, err
	}
	lists, err := processes(ctx, r)
	return Recording{Calls: r.calls, Snapshot: snapshot, Processes: lists}, err
}

type recorder struct {
	lib   library
	calls []RecordedCall
}

func (r *recorder) call(c Call) Result {
	result := r.lib.call(c)
	r.calls = append(r.calls, RecordedCall{c, result})
	return result
}

// fields records each field by itself, so that a later reader may ask for them in other groups.
func (r *recorder) fields(calls []Call) []Result {
	results := r.lib.fields(calls)
	for i, c := range calls {
		r.calls = append(r.calls, RecordedCall{c, results[i]})
	}
	return results
}

type replayer map[Call]Result

func (r replayer) call(c Call) Result {
	result, recorded := r[c]
	if !recorded {
		return Result{Return: gpu.NotSupported}
	}
	return result
}

func (r replayer) fields(calls []Call) []Result {
	results := make([]Result, len(calls))
	for i, c := range calls {
		results[i] = r.call(c)
	}
	return results
}
