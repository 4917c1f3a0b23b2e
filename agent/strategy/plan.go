package strategy

import (
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
)

// The steps. Their names are saved with an attempt, and so are part of the state format.
const (
	opEvidence       recovery.Op = "evidence"
	opLock           recovery.Op = "lock"
	opHolders        recovery.Op = "holders"
	opStopClient     recovery.Op = "stop-client"
	opStopFabric     recovery.Op = "stop-fabric"
	opPersistenceOff recovery.Op = "persistence-off"
	opReset          recovery.Op = "reset"
	opAwaitReset     recovery.Op = "await-reset"
	opStart          recovery.Op = "start"
	opPersistenceOn  recovery.Op = "persistence-on"
	opAfterReset     recovery.Op = "after-reset"
	opUnlock         recovery.Op = "unlock"
	opProve          recovery.Op = "prove"
)

var proof = recovery.Step{
	Op: opProve, Text: "copy real bytes between all GPUs, if CUDA is installed",
	Proof: true, Resumable: true, Effect: recovery.Passive,
}

// makeRoom is how every reset begins: it looks for jobs, and stops the clients.
func makeRoom(on check.Entity, mayHold, clients []string) []recovery.Step {
	steps := []recovery.Step{
		{Op: opEvidence, Text: "save the evidence"},
		{Op: opLock, Text: "take the GPU lock"},
		{Op: opHolders, Args: mayHold, Text: "look for jobs on " + string(on)},
	}
	if clients == nil {
		return steps
	}
	return append(steps, recovery.Step{Op: opStopClient, Args: clients, Text: "stop " + strings.Join(clients, ", ")})
}

// takeDown is the steps up to the reset, and the reset.
func (s survey) takeDown() []recovery.Step {
	steps := makeRoom("the GPUs", s.mayHold(), s.clientNames())
	add := func(step recovery.Step) { steps = append(steps, step) }
	var fabric []string
	if s.fabricRuns() {
		fabric = []string{s.fabric.Name}
	}
	add(recovery.Step{Op: opHolders, Args: fabric, Text: "make sure that nothing holds a GPU but Fabric Manager"})
	if s.fabricRuns() {
		add(recovery.Step{Op: opStopFabric, Args: fabric, Text: "stop " + s.fabric.Name})
	}
	// nvidia-smi gives up at the first GPU that fails, and one that needs a reset may well.
	unread := s.gpus.unread
	on := slices.DeleteFunc(s.gpus.persistent(), func(address string) bool { return slices.Contains(unread, address) })
	if len(on) > 0 {
		args := persistenceArgs(on, s.gpus.whole && unread == nil, "0")
		add(recovery.Step{Op: opPersistenceOff, Args: args, Text: "turn persistence mode off"})
	}
	if unread != nil {
		add(recovery.Step{
			Op: opPersistenceOff, Args: persistenceArgs(unread, false, "0"), Optional: true,
			Text: "try to turn persistence mode off on " + strings.Join(unread, ", "),
		})
	}
	return append(steps, recovery.Step{
		Op: opReset, Args: append(s.clientNames(), s.fabric.Name), Text: "reset all GPUs with nvidia-smi -r",
		Resumable: true, ResetsDevices: true,
	})
}

// bringUp is the steps after the reset, and those that put the node back if there is none.
func (s survey) bringUp(env Env) []recovery.Step {
	fabric := []string{s.fabric.Name}
	steps := []recovery.Step{{Op: opStart, Args: fabric, Text: "start " + s.fabric.Name}}
	add := func(step recovery.Step) { steps = append(steps, step) }
	if s.fabricRuns() {
		bare := recovery.Step{
			Op: opStart, Args: fabric, Text: "start " + s.fabric.Name + " again, with no reset",
			If: opStopFabric, Unless: opReset,
		}
		if s.gpus.bareStartHarms() {
			bare.Latch = "FABRIC_STATE_STALE"
			bare.LatchMessage = "a repair had to start Fabric Manager again without resetting the GPUs"
		}
		add(bare)
	}
	var persistence []string
	if on := s.gpus.persistent(); on != nil {
		persistence = persistenceArgs(on, s.gpus.whole && len(on) == len(s.gpus.known), "1")
	}
	return append(s.putBack(env, steps, s.clientNames(), persistence), proof)
}

// putBack is how every reset ends, but for its proof. First comes before the clients are started, and persistence
// is the arguments that turn persistence mode on again, or nil.
func (s survey) putBack(env Env, first []recovery.Step, clients, persistence []string) []recovery.Step {
	steps := []recovery.Step{{Op: opAwaitReset, Text: "wait until the reset has ended", If: opReset, Unless: opReset}}
	steps = append(steps, first...)
	add := func(step recovery.Step) { steps = append(steps, step) }
	for _, client := range slices.Backward(clients) {
		add(recovery.Step{Op: opStart, Args: []string{client}, Text: "start " + client, If: opStopClient})
	}
	if persistence != nil {
		// Stopping nvidia-persistenced turns it off too.
		firstChange := opPersistenceOff
		if len(clients) > 0 {
			firstChange = opStopClient
		}
		add(recovery.Step{
			Op: opPersistenceOn, Args: persistence, Text: "turn persistence mode on again", If: firstChange,
		})
	}
	if len(env.Config.AfterReset) > 0 {
		add(recovery.Step{Op: opAfterReset, Args: s.mayHold(), Text: "run after_reset"})
	}
	add(recovery.Step{Op: opUnlock, Text: "release the GPU lock", If: opLock})
	for i := range steps {
		steps[i].Resumable = true
	}
	return steps
}

// markEffects says what each step of a reset changes, and when it is owed.
func markEffects(steps []recovery.Step) {
	stopsFabric := slices.ContainsFunc(steps, func(s recovery.Step) bool { return s.Op == opStopFabric })
	for i := range steps {
		switch s := &steps[i]; s.Op {
		case opEvidence, opLock, opHolders, opAwaitReset, opProve:
			s.Effect = recovery.Passive
		case opUnlock:
			s.Effect, s.Optional = recovery.Passive, true
		case opStopClient, opPersistenceOff:
			s.Effect = recovery.Reversible
		case opPersistenceOn:
			s.Restores, s.Optional = check.Node, true
		case opAfterReset:
			s.OwedAfter = opReset
		case opStart:
			s.Optional = s.If == opStopClient
			// A Fabric Manager that was down before is no debt. Its own finding stands, and leads to the next attempt.
			if s.If != "" || stopsFabric {
				s.Restores = check.Entity(s.Args[0])
			}
			if s.If == "" && stopsFabric {
				s.OwedAfter = opReset
			}
		}
	}
}

// Migrate completes an attempt that was saved by a release without incidents, so that what it owes can be told.
func Migrate(saved recovery.State, fabricUnit string) recovery.State {
	if saved.Attempt == nil || saved.Incident != nil {
		return saved
	}
	a := *saved.Attempt
	a.Steps, a.FabricUnit = slices.Clone(a.Steps), check.Entity(fabricUnit)
	switch {
	case a.Strategy == check.FabricReset:
		markEffects(a.Steps)
	case a.TouchesFabric():
		a.Steps = append(a.Steps, proof)
	}
	saved.Attempt = &a
	return saved
}
