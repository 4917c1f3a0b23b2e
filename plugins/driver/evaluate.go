package driver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/kmsg"
	"github.com/fabricwarden/fabricwarden/internal/xid"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// powerCycleElsewhere replaces the advice for a lost GPU, since a guest cannot power-cycle the node.
const powerCycleElsewhere = "Save `fabricwarden report`, and have this virtual machine stopped and started. " +
	"If the GPU stays away, send the report to whoever runs the hypervisor."

type facts struct {
	hardware  board.Hardware
	settings  board.Settings
	place     board.Place
	reading   board.Reading
	events    []kmsg.Event
	log       *kmsg.Log
	lastReset func(gpu check.Entity) check.Uptime
}

func evaluate(f facts, m *memory, known *learned) check.Report {
	devices := inventory(f)
	found := slices.Concat(evaluateDriver(f), evaluateKernel(f, m, devices), evaluateBoard(f, known, devices))
	for _, device := range devices {
		if o, troubled := evaluateGPU(f, device); troubled && !f.hardware.Ignored(device.Address) {
			found = append(found, withLines(f, device, o))
		}
	}
	if declared := f.settings.GPUs; len(devices) < declared {
		found = append(found, check.Observation{
			Code:    gpuLost.Code,
			Message: fmt.Sprintf("%d of the %d declared GPUs are on PCI", len(f.hardware.GPUs), declared),
		})
	}
	blameLostGPU(found, f.lastReset(check.Node))
	for i, o := range found {
		switch {
		case o.Code == resetRequired.Code:
			f.place.ResetAlone(&found[i], cmp.Or(o.Cure, check.CureGPUReset))
		case o.Code == gpuLost.Code && f.place == board.Guest:
			found[i].NextStep = powerCycleElsewhere
		}
	}
	return check.Report{Devices: devices, Observations: found}
}

// blameLostGPU moves to a lost GPU the requests for a reboot that followed, since the driver then makes one on every
// GPU. The events in found are in the order of the log.
func blameLostGPU(found []check.Observation, lastReset check.Uptime) {
	lost := slices.IndexFunc(found, func(o check.Observation) bool {
		now := o.Rule == check.Rule{} || (o.Rule == check.Latch() && o.At > lastReset)
		return o.Code == gpuLost.Code && o.Entity.GPUs() != nil && now
	})
	for i, o := range found {
		if lost >= 0 && o.Code == rebootRequired.Code && (i > lost || o.Rule != check.Latch()) {
			found[i].Entity = found[lost].Entity
		}
	}
}

func read(f facts, d check.Device) (gpu.GPU, bool) {
	return gpu.At(f.reading.GPUs, d.Address)
}

func evaluateDriver(f facts) []check.Observation {
	o := check.Observation{Evidence: []string{f.reading.Problem()}}
	isLoss := func(e kmsg.Event) bool { return e.Code == gpuLost.Code }
	switch {
	case !f.hardware.Driver.Loaded && len(f.hardware.GPUs) == 0:
		return nil // with every GPU gone, the module has nothing to load for
	case !f.hardware.Driver.Loaded, f.reading.Init == gpu.NoDriver:
		o.Code = notLoaded.Code
		o.Message = fmt.Sprintf("%d NVIDIA GPUs are on PCI, and the driver is not loaded", len(f.hardware.GPUs))
	case f.reading.HungSince > 0:
		o.Code, o.Message, o.At = hung.Code, "the driver does not answer", f.reading.HungSince
	case f.reading.Init == gpu.VersionMismatch:
		o.Code = libraryMismatch.Code
		o.Message = "NVML is not the version of the loaded driver, " + f.hardware.Driver.Version
	case f.reading.Init == gpu.Lost && !slices.ContainsFunc(f.events, isLoss):
		o.Code, o.Message = gpuLost.Code, "NVML cannot start because a GPU is lost"
	default:
		return nil
	}
	return []check.Observation{o}
}

func evaluateGPU(f facts, d check.Device) (check.Observation, bool) {
	o := check.Observation{Code: gpuLost.Code, Entity: d.Entity}
	g, listed := read(f, d)
	if !listed {
		g.Err = namelessError(f)
	}
	_, loggedReset := f.latestOf([]check.Device{d}, xid.ResetRequired, xid.MemoryError)
	_, loggedLoss := f.latestOf([]check.Device{d}, xid.GPULost)
	byError, byAction := []string{"NVML: " + g.Err.String()}, []string{"NVML: " + g.Recovery.String()}
	stuck := check.HoldFor(check.Stuck)
	switch {
	case !slices.Contains(f.hardware.GPUs, d.Address):
		o.Message, o.Evidence = "is no longer on PCI", []string{fmt.Sprintf("%d GPUs are on PCI", len(f.hardware.GPUs))}
	case !f.reading.Complete():
		return o, false
	case g.Err == gpu.Lost:
		o.Evidence = byError
	case g.Err == gpu.ResetRequired:
		o.Code, o.Evidence = resetRequired.Code, byError
	case xid.ForAction(g.Recovery) != "":
		o.Code, o.Evidence, o.Cure = xid.ForAction(g.Recovery), byAction, xid.CureFor(g.Recovery)
	case g.Err != gpu.OK && loggedLoss:
		o.Rule, o.Evidence = stuck, byError
	case g.Err != gpu.OK && loggedReset: // a GPU whose firmware has stopped fails calls in many ways
		o.Code, o.Rule, o.Evidence = resetRequired.Code, stuck, byError
	case g.Err.Inconclusive():
		return o, false
	case g.Err == gpu.UnknownError && listed: // NVML passes a timeout in the kernel on as this error
		return o, false
	case g.Err == gpu.UnknownError && !mayBeLost(f):
		// Opening a GPU takes its firmware. Drivers 535 and 550 give this error if the firmware times out or has been
		// marked for reset, and another if the GPU is lost.
		o.Code = resetRequired.Code
		o.Rule = stuck
		o.Message = "cannot be opened, as when its firmware has stopped"
		o.Evidence = byError
	case g.Err != gpu.OK:
		o.Rule, o.Message, o.Evidence = stuck, "is on PCI, but the driver cannot read it", byError
	case !listed:
		o.Rule, o.Message = stuck, "is on PCI, but the driver does not have it"
		o.Evidence = []string{fmt.Sprintf("NVML lists %d GPUs", len(f.reading.GPUs))}
	case g.Recovery == gpu.DrainP2P: // it passes by itself once the traffic has ended, or else never
		o.Code, o.Rule, o.Evidence = resetRequired.Code, stuck, byAction
	case g.Recovery == gpu.RecoverIMEX:
		o.Code, o.Message, o.Evidence = imexRecovery.Code, "needs its IMEX domain to be recovered", byAction
	default:
		return o, false
	}
	o.Message = fmt.Sprintf("%s at %s %s", d.Entity, d.Address, cmp.Or(o.Message, troubles[o.Code]))
	return o, true
}

// withLines adds what the driver has logged about a GPU to what its state shows. A line may be too old to raise
// anything itself, and need not be one that is understood.
func withLines(f facts, d check.Device, o check.Observation) check.Observation {
	e, logged := f.latestOf([]check.Device{d}, o.Code)
	if logged {
		o.Evidence, o.Jobs = append(o.Evidence, e.Line), board.JobsOf(e)
	}
	if o.Code == gpuLost.Code {
		lines := slices.Clone(f.log.About(d.Address).Lines)
		o.Evidence = append(o.Evidence, slices.DeleteFunc(lines, func(line string) bool { return line == e.Line })...)
	}
	return o
}

// mayBeLost reports whether NVML calls a GPU lost without naming it, and no ignored GPU can be the one. Any GPU that
// NVML does not list may then be the lost one, which no reset must be tried on.
func mayBeLost(f facts) bool {
	lost := 0
	for _, g := range f.reading.GPUs {
		if g.Address == "" && g.Err == gpu.Lost {
			lost++
		}
	}
	return lost > ignoredAndUnlisted(f)
}

func ignoredAndUnlisted(f facts) int {
	count := 0
	for _, address := range f.hardware.GPUs {
		if _, listed := gpu.At(f.reading.GPUs, address); !listed && f.hardware.Ignored(address) {
			count++
		}
	}
	return count
}

// namelessError is the error of the GPUs for which NVML gave not even an address, if they agree on one
// and there are enough of them to be every GPU that it does not list.
func namelessError(f facts) gpu.Return {
	if len(f.reading.GPUs) < len(f.hardware.GPUs) {
		return gpu.OK
	}
	// Each ignored GPU that NVML does not name is taken to account for one error, other than the one a reset cures.
	ignored := ignoredAndUnlisted(f)
	nameless := slices.DeleteFunc(slices.Clone(f.reading.GPUs), func(g gpu.GPU) bool { return g.Address != "" })
	otherError := func(g gpu.GPU) bool { return g.Err != gpu.ResetRequired }
	needsReset := len(slices.DeleteFunc(slices.Clone(nameless), otherError))
	switch {
	case len(nameless) == 0:
		return gpu.OK
	case needsReset >= len(nameless)-ignored && needsReset > 0:
		return gpu.ResetRequired
	case !slices.ContainsFunc(nameless, func(g gpu.GPU) bool { return !g.Err.Inconclusive() }):
	case slices.ContainsFunc(nameless, func(g gpu.GPU) bool { return g.Err != nameless[0].Err }):
		return gpu.UnknownError
	}
	return nameless[0].Err
}
