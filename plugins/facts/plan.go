package facts

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/host/proc"
)

// surveyEvery is how often everything is read, including the facts that do not change and the GPUs that must be
// booted for it.
const surveyEvery = 10 * time.Minute

// planRead decides how the GPUs can be read without harm.
//
// Starting NVML opens every GPU. One that is idle with persistence mode off is cold: the driver boots it for the read,
// and shuts it down afterwards. That takes seconds and holds locks that jobs on the other GPUs need, and NVML has no
// way to leave a GPU out. So while any GPU is cold, the latest snapshot is repeated for as long as the caller allows.
func (c *Collector) planRead(r shared.Read) (shared.Plan, error) {
	if !platform.ReadDriver(c.Node.Files).Loaded {
		return shared.Plan{}, ErrNoDriver // Starting NVML would load the driver.
	}
	if c.Node.Confidential() {
		if err := c.requirePersistenceDaemon(); err != nil {
			return shared.Plan{}, err
		}
	}
	latest := c.Node.GPUs.Latest()
	usable := latest.Problem() == "" && len(latest.GPUs) > 0
	surveyDue := r.Survey || latest.Surveyed == 0 || c.Node.Clock.Now().Sub(latest.Surveyed) >= surveyEvery
	order := gpu.Order{Known: latest.GPUs, Steady: usable && !surveyDue, Round: latest.Round + 1}
	plan := shared.Plan{Read: r, Order: order}
	if c.anyCold(latest) {
		plan.Repeat = usable && latest.Started >= max(r.RepeatFrom, c.Node.GPUs.Expired())
		plan.Timeout += shared.SettleTime
		if !plan.Repeat && !c.lacksFabricManager() {
			plan.Order.Settle = shared.SettleTime
		}
	}
	return plan, nil
}

// lacksFabricManager reports whether the board's own switches have no Fabric Manager. No GPU can join the fabric then,
// and to wait for that would only delay the repair.
func (c *Collector) lacksFabricManager() bool {
	if !c.bus.hasSwitches() {
		return false
	}
	_, runs, err := c.Node.Procs.Find(fm.Process(c.Settings.FabricUnit))
	return err == nil && !runs
}

// anyCold reports whether a read may boot a GPU. It searches /proc only where persistence mode is off or not known.
func (c *Collector) anyCold(latest shared.Snapshot) bool {
	known := latest.Good(c.Node.GPUs.LastGood())
	if len(known) > 0 && !slices.ContainsFunc(known, gpu.GPU.ShutsDownWhenIdle) {
		return false
	}
	held := c.filesHeldBy(func(proc.Holder) bool { return true })
	if len(known) == 0 {
		return len(held) < c.bus.gpuCount()
	}
	return slices.ContainsFunc(known, func(g gpu.GPU) bool { return g.ShutsDownWhenIdle() && !held[g.DeviceFile()] })
}

// requirePersistenceDaemon guards a confidential guest. When the last process closes a GPU there, the driver destroys
// its session keys, and the GPU is of no use until the machine is restarted.
func (c *Collector) requirePersistenceDaemon() error {
	isDaemon := func(h proc.Holder) bool { return c.Node.Procs.Identify(h.PID).Runs("nvidia-persistenced") }
	held := c.filesHeldBy(isDaemon)
	if gpus := c.bus.gpuCount(c.Settings.IgnoreGPUs...); len(held) < gpus {
		return fmt.Errorf("nvidia-persistenced holds %d of %d GPUs, and in a confidential guest a read could "+
			"disable the others; start it with --uvm-persistence-mode", len(held), gpus)
	}
	return nil
}

// filesHeldBy returns the GPUs' device files that some processes have open. A process that cannot be searched holds
// none, which errs towards leaving the GPUs alone.
func (c *Collector) filesHeldBy(counts func(proc.Holder) bool) map[string]bool {
	holders, _ := c.Node.Procs.Holders()
	held := map[string]bool{}
	for _, h := range holders {
		if counts(h) {
			for _, file := range shared.DeviceFiles(h) {
				held[file] = true
			}
		}
	}
	return held
}
