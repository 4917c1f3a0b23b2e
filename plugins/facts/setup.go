package facts

import (
	"cmp"
	"context"

	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/unit"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// FabricSetupNeeds asks for Fabric Manager's configuration, for a check that watches the fabric and not the daemon.
// While systemd or the journal is slow, the check gets their last answer and no gap, so that neither delays findings
// from NVML and the kernel log. If the configuration cannot be read, the check gets the defaults.
type FabricSetupNeeds struct {
	// Failure also asks why Fabric Manager last failed to start. That fact then carries any error of the configuration.
	Failure bool
}

// setupReader is the part of a Session that serves FabricSetupNeeds.
type setupReader struct {
	// located is set once it is known where the configuration is, or systemd has failed to say.
	located bool
	// file is where the configuration last was.
	file string

	failures fm.Failures
	journal  slowSource[fm.Failure]
	// failure is the last answer. explained is set if it is one, and not merely pending.
	failure   Fact[fm.Failure]
	explained bool
}

func (p *poll) readSetup(ctx context.Context, needs FabricSetupNeeds) FabricManager {
	var f FabricManager
	if h := p.snapshot.Hardware; !h.HasSwitches() && !h.BoardLacksSwitches() {
		p.setup.located = true
		return f
	}
	config := p.readSetupConfig(ctx)
	f.Config.Value = config.Value
	if needs.Failure {
		f.Failure = p.readLastFailure(ctx, config.Value)
		f.Failure.Err = cmp.Or(config.Err, f.Failure.Err)
	}
	return f
}

func (p *poll) readSetupConfig(ctx context.Context) Fact[fm.Config] {
	r := &p.setup
	u := p.readUnit(ctx, p.Settings.FabricUnit)
	launch := fm.Launch{
		Unit:        u.Value.State,
		PID:         u.Value.MainPID,
		Remembered:  r.file,
		InContainer: p.snapshot.Hardware.Driver.InContainer,
	}
	systemdHasAnswered := u.Value.Name != ""
	if !systemdHasAnswered {
		// The daemon's own command line also says where its configuration is.
		daemon, _, _ := p.Node.Procs.Find(fm.Process(p.Settings.FabricUnit))
		launch.PID = daemon.PID
	}
	if systemdHasAnswered || launch.PID != 0 || !u.Pending() {
		r.located = true
	}
	config := p.readFabricConfig(launch)
	if config.Value.Doubt == "" {
		r.file = config.Value.File
	}
	return config
}

func (p *poll) readLastFailure(ctx context.Context, config fm.Config) Fact[fm.Failure] {
	r := &p.setup
	u := p.readUnit(ctx, p.Settings.FabricUnit)
	latest := Fact[fm.Failure]{Value: r.failure.Value, Err: u.Err}
	if u.OK() {
		state := u.Value.State
		q := query{what: "the journal", version: fm.Stamp(state, fm.Digest{})}
		latest = r.journal.get(ctx, p, q, func(ctx context.Context) (fm.Failure, error) {
			var logged fm.Digest
			if state.Phase() != unit.Running {
				logged = fm.ReadEnd(ctx, p.Node.Files, p.Node.Clock, config.LogFile)
			}
			return r.failures.Last(ctx, p.Node.Journal, state, logged)
		})
	}
	r.failure.Value = latest.Value
	if repeatLastAnswer := latest.Pending() && r.explained; !repeatLastAnswer {
		r.failure.Err = latest.Err
		r.explained = !latest.Pending()
	}
	return r.failure
}

// holdBack hides the GPUs until the configuration has been located. Under a hypervisor's FABRIC_MODE, GPUs that have
// not joined the fabric are no fault, so they cannot be judged before the mode is known.
func (r *setupReader) holdBack(gpus Fact[board.Reading]) Fact[board.Reading] {
	if r.located {
		return gpus
	}
	return Fact[board.Reading]{At: gpus.At, Err: cmp.Or(gpus.Err, ErrPending)}
}
