package repair

import (
	"context"
	"runtime"

	"github.com/fabricwarden/fabricwarden/agent/recovery"
	"github.com/fabricwarden/fabricwarden/check"
)

// The runner and the agent's loop take turns, and only the one whose turn it is touches recovery's state or the
// agent's. After each event the loop gives the runner a turn, with the node as it now is. The runner decides and
// records during its turn, which takes no time, and ends the turn whenever it has to wait: in sleep, for the node to
// change, or in offTurn, for the machine. So a repair can be written as one straight function, it always decides on the
// latest facts, no status shows half of a decision, and a command that hangs cannot stall the loop.
//
// When the agent stops, the runner's goroutine ends at its next wait and records nothing more. A stop thus leaves the
// same saved state as a crash, and there is only one way to carry on from either. See also Runner.Stop.

// turns is the handshake between the runner and the loop.
type turns struct {
	begin chan recovery.Input
	// end carries the time by which the runner wants its next turn.
	end chan check.Uptime
	// working is set while the runner is in offTurn, and wants no turn.
	working bool
	// exited is closed once the goroutine has ended.
	exited chan struct{}
}

// Turn lets the runner act on the node as it now is. It returns when the runner wants its next turn even if nothing
// happens, which is at once if that time is not after in.Now.
func (r *Runner) Turn(in recovery.Input) check.Uptime {
	r.machine.Notice(in)
	if r.turns.working {
		return recovery.Never
	}
	r.turns.begin <- in
	next := <-r.turns.end
	r.machine.Notice(in)
	return next
}

func (r *Runner) awaitTurn() {
	in, running := <-r.turns.begin
	if !running {
		runtime.Goexit()
	}
	r.in = in
}

// sleep returns when the node may have changed, and at the latest at until.
func (r *Runner) sleep(until check.Uptime) {
	r.turns.end <- until
	r.awaitTurn()
}

// refresh lets the loop take in what the runner has just recorded, which may end the freeze of some findings.
func (r *Runner) refresh() { r.sleep(r.in.Now) }

// offTurn does work that can block, while the loop goes on. The work must not touch the Runner except through onTurn.
func (r *Runner) offTurn(ctx context.Context, work func()) {
	r.leaveTurn()
	work()
	r.retakeTurn(ctx)
}

// onTurn is for the work of offTurn, when that needs the latest facts.
func (r *Runner) onTurn(ctx context.Context, decide func()) {
	r.retakeTurn(ctx)
	decide()
	r.leaveTurn()
}

func (r *Runner) leaveTurn() {
	r.turns.working = true
	r.turns.end <- recovery.Never
}

func (r *Runner) retakeTurn(ctx context.Context) {
	// Work that the agent's own stop has cut short has no result worth recording.
	if ctx.Err() != nil || !r.loop.Post(func() { r.turns.working = false }) {
		runtime.Goexit()
	}
	r.awaitTurn()
}
