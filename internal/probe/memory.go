package probe

import (
	"context"
	"math/rand/v2"

	"github.com/fabricwarden/fabricwarden/internal/host/cuda"
)

// blocksAtOnce keeps each request well within the deadline of a step.
const blocksAtOnce = 64

// TestMemory writes a pattern to nearly all of a GPU's memory and reads it back, and then does the same with every
// bit flipped. It returns how many bytes that was, of how many.
func (s *Session) TestMemory(ctx context.Context, g GPU) (tested, total uint64, err error) {
	defer s.workers.stop() // which is what frees the memory
	taken, err := s.workers.ask(ctx, primary, cuda.Request{Op: cuda.Allocate, To: g.Address})
	req := cuda.Request{To: g.Address, Seed: rand.Uint64()}
	for _, req.Inverted = range []bool{false, true} {
		for _, req.Op = range []cuda.Op{cuda.Write, cuda.Verify} {
			for req.First = 0; req.First < taken.Blocks && err == nil; req.First += blocksAtOnce {
				req.Count = min(blocksAtOnce, taken.Blocks-req.First)
				_, err = s.workers.ask(ctx, primary, req)
			}
		}
	}
	return uint64(taken.Blocks * s.probe.Size), taken.Total, err
}
