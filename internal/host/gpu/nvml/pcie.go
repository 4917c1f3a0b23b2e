package nvml

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

func (d *device) readPCIe() {
	p := &d.PCIe
	ok := func(r Result) bool { return d.okApart(r, &p.Err) }
	number := func(symbol Symbol) int {
		if result := d.call(Call{Symbol: symbol}); ok(result) {
			return int(result.Number)
		}
		return 0
	}
	// The load is read first: a link speeds up when work begins, and slows down only some time after it ends.
	// A GPU that cannot tell its load is taken to be idle.
	if load := d.call(Call{Symbol: getUtilization}); load.Return == gpu.OK {
		p.Utilization = new(int(load.Number))
	}
	p.Generation, p.Width = number(getPCIeGeneration), number(getPCIeWidth)
	if known := d.known.PCIe; d.steady && known.Err == gpu.OK {
		p.MaxGeneration = known.MaxGeneration
		p.MaxWidth = known.MaxWidth
	} else {
		p.MaxGeneration = number(getMaxPCIeGeneration)
		p.MaxWidth = number(getMaxPCIeWidth)
	}
	const replays = nvml.FI_DEV_PCIE_REPLAY_COUNTER
	if total, counted := d.fieldsIf(ok, 0, replays)[replays]; counted {
		p.Replays = &total
	}
}
