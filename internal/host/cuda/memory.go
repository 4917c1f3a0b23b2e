package cuda

// #include "driver.h"
import "C"

import (
	"encoding/binary"
	"fmt"
)

const (
	// sparePercent of the free memory is left to the driver.
	sparePercent = 3
	pageSize     = 4096
)

// allocate adds blocks to the GPU's one buffer until its memory is nearly full.
func (s *session) allocate(d *device) (blocks int, total uint64) {
	if missing := C.find_memory_calls(s.library); missing != nil && s.failure == nil {
		s.failure = unavailable("this driver's CUDA has no " + C.GoString(missing))
	}
	var free, all C.size_t
	s.use(d)
	s.call("cuMemGetInfo", func() C.CUresult { return C.call_cuMemGetInfo_v2(&free, &all) })
	s.blocks = []C.CUdeviceptr{d.buffer}
	for left := free / 100 * (100 - sparePercent); s.failure == nil && left >= s.size; left -= s.size {
		var block C.CUdeviceptr
		s.call("cuMemAlloc", func() C.CUresult { return C.call_cuMemAlloc_v2(&block, s.size) })
		if s.failure == nil {
			s.blocks = append(s.blocks, block)
		} else if s.failure.Code == outOfMemory {
			s.failure = nil
			break
		}
	}
	return len(s.blocks), uint64(all)
}

// testBlocks writes or verifies one pattern. Each page begins with its own number, which shows two addresses that
// lead to the same cells, and costs far less than a new pattern for every block.
func (s *session) testBlocks(d *device, req Request) {
	var flip uint64
	pattern(s.sent, req.Seed)
	if req.Inverted {
		flip = ^flip
		for i := range s.sent {
			s.sent[i] = ^s.sent[i]
		}
	}
	for block := req.First; block < req.First+req.Count && s.failure == nil; block++ {
		for offset := 0; offset+8 <= len(s.sent); offset += pageSize {
			binary.LittleEndian.PutUint64(s.sent[offset:], req.Seed^flip^uint64(block*len(s.sent)+offset))
		}
		if req.Op == Write {
			s.upload(d, s.blocks[block], s.sent)
		} else {
			s.verify(d, s.blocks[block])
		}
		if s.failure != nil {
			s.failure.Message = fmt.Sprintf("block %d of %d: %s", block+1, len(s.blocks), s.failure.Message)
		}
	}
}
