package gpu

// PCIeLink is a GPU's own link, at the instant of the read.
type PCIeLink struct {
	// Err is set if a call failed.
	Err Return `json:"error,omitempty"`
	// Generation and Width are as the link runs now. Their maxima are the most that the GPU and its slot allow.
	// Each is zero where NVML cannot see it.
	Generation    int `json:"generation,omitempty"`
	Width         int `json:"width,omitempty"`
	MaxGeneration int `json:"max_generation,omitempty"`
	MaxWidth      int `json:"max_width,omitempty"`
	// Replays is a total, and nil if the GPU has no such counter.
	Replays *uint64 `json:"replays,omitempty"`
	// Utilization is in percent. It is nil under MIG.
	Utilization *int `json:"utilization,omitempty"`
}

// UnderLoad reports whether the GPU works hard enough for its link to run at full speed.
func (g GPU) UnderLoad() bool {
	const busyPercent = 50
	if g.PCIe.Utilization != nil {
		return *g.PCIe.Utilization >= busyPercent
	}
	return g.MIG && g.Thermal.Supported && !g.Thermal.Reasons.Has(Idle)
}
