package shared

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/clock"
	"github.com/fabricwarden/fabricwarden/internal/host/follow"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// The waits between tries at GPUs that another process has locked or reserved.
const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = time.Second
)

// Purpose is why the lock is held.
type Purpose string

// The purposes.
const (
	ForRead  Purpose = "read"
	ForProbe Purpose = "probe"
	ForReset Purpose = "reset"
	ForPause Purpose = "pause"
)

// Holder describes who has the lock.
type Holder struct {
	Purpose  Purpose      `json:"purpose"`
	PID      int          `json:"pid,omitempty"`
	Started  check.Uptime `json:"started"`
	Deadline check.Uptime `json:"deadline"`
}

func (h Holder) String() string {
	if h.PID == 0 {
		return "a " + string(h.Purpose)
	}
	return fmt.Sprintf("a %s (pid %d)", h.Purpose, h.PID)
}

// ErrBusy says that someone else has the lock.
var ErrBusy = errors.New("the GPUs are locked")

// Access is the way to the driver that all processes on the node share.
type Access interface {
	// Latest returns the most recent snapshot, which is zero if there is none.
	Latest() Snapshot
	// LastGood returns, for each GPU that Latest lacks, the last read of it in this boot that worked.
	LastGood() []gpu.GPU
	// Refresh makes Latest fresh enough, or returns ErrBusy. It lasts as long as the reader does.
	Refresh(ctx context.Context, p Plan) error
	// Expire says that an operator may have changed the GPUs, so that no earlier snapshot may be repeated.
	// Expired returns when that last happened.
	Expire() error
	Expired() check.Uptime
	// User returns the process that is in the driver on our behalf.
	User() (Holder, bool)
	// AwaitFree returns when that process is done, or ctx ends.
	AwaitFree(ctx context.Context)
	// Reserve keeps new users out until Release, even if this process dies. It does not wait for the present one.
	Reserve(h Holder) error
	Release(p Purpose) error
	Reserved() (Holder, bool)
}

// AwaitIdle returns once no process of ours is in the driver, or names the one that is past its deadline.
func AwaitIdle(ctx context.Context, access Access, c clock.Clock) error {
	for {
		user, busy := access.User()
		switch {
		case !busy:
			return nil
		case c.Now() >= user.Deadline:
			return fmt.Errorf("%s is stuck in the driver", user)
		case !clock.Sleep(ctx, c, firstPoll):
			return context.Cause(ctx)
		}
	}
}

// View gives the checks the shared snapshot, and itself never waits.
type View struct {
	access  Access
	clock   clock.Clock
	plan    Planner
	wanted  chan Read
	fetcher follow.Shared

	mu      sync.Mutex
	failure Snapshot
	// given is the snapshot that Get last found fresh enough.
	given Snapshot
	// reading is the read that Fetching has asked for, until it ends.
	reading *Read
	// waiting are the checks to wake when a read ends or passes its deadline.
	waiting map[follow.Waker]bool
}

// NewView makes a View. It fetches nothing unless Watch is running.
func NewView(access Access, c clock.Clock, plan Planner) *View {
	v := &View{access: access, clock: c, plan: plan, wanted: make(chan Read, 1), waiting: map[follow.Waker]bool{}}
	v.fetcher.Run = v.run
	return v
}

// Get returns a snapshot that is fresh enough, or one that says why there can be none.
// If it returns false a read is under way, and the check will be woken.
func (v *View) Get(r Read, waker follow.Waker) (Snapshot, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	latest := v.access.Latest()
	if latest.freshFor(r) {
		v.given = latest
		return latest, true
	}
	v.waiting[waker] = true
	if stuck, overdue := v.overdue(latest); overdue {
		return stuck, true
	}
	if v.failure.freshFor(r) {
		return v.failure, true
	}
	v.want(r)
	if latest.HungSince > 0 {
		// The driver counts as hung until a read ends, not only until the next one starts.
		latest.Started = v.clock.Now()
		return latest, true
	}
	return Snapshot{}, false
}

// Fetching starts a read if one is needed, and returns true if the caller should wait to be woken. It returns false
// if the driver is hung, or if another process has locked or reserved the GPUs.
func (v *View) Fetching(r Read, waker follow.Waker) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.given.freshFor(r) || v.failure.freshFor(r) {
		return false
	}
	if v.reading == nil || v.reading.NotBefore < r.NotBefore {
		latest := v.access.Latest()
		_, busy := v.access.User()
		_, reserved := v.access.Reserved()
		if latest.freshFor(r) || latest.HungSince > 0 || busy || reserved {
			return false
		}
		v.reading = &r
		v.want(r)
	}
	v.waiting[waker] = true
	return true
}

func (v *View) want(r Read) {
	select {
	case queued := <-v.wanted:
		r.NotBefore = max(r.NotBefore, queued.NotBefore)
		r.RepeatFrom = max(r.RepeatFrom, queued.RepeatFrom)
	default:
	}
	v.wanted <- r
}

func (v *View) wake() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for waker := range v.waiting {
		waker.Wake()
	}
	clear(v.waiting)
	v.reading = nil
}

func (v *View) overdue(latest Snapshot) (Snapshot, bool) {
	now := v.clock.Now()
	if user, busy := v.access.User(); busy && now >= user.Deadline {
		hung := timedOut(user, latest)
		hung.Started = now
		return hung, true
	}
	if h, reserved := v.access.Reserved(); reserved && now >= h.Deadline {
		return Snapshot{Started: now, Failure: "the GPUs are locked for " + h.String()}, true
	}
	return Snapshot{}, false
}

// timedOut is the snapshot of a holder that passed its deadline.
func timedOut(h Holder, previous Snapshot) Snapshot {
	s := Snapshot{Started: h.Started, HungSince: h.Started}
	timeout := h.Deadline.Sub(h.Started).Round(time.Millisecond)
	s.Failure = fmt.Sprintf("the driver did not answer %s within %s", h, timeout)
	if previous.HungSince > 0 {
		s.HungSince = previous.HungSince
	}
	return s
}

// Watch fetches what Get and Fetching ask for, until ctx ends. The last to return waits until the reader is gone.
func (v *View) Watch(ctx context.Context) { v.fetcher.Join(ctx) }

func (v *View) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-v.wanted:
			if err := v.fetch(ctx, r); err != nil && ctx.Err() == nil {
				v.mu.Lock()
				v.failure = Snapshot{Started: v.clock.Now(), Failure: err.Error()}
				v.mu.Unlock()
			}
			v.wake()
		}
	}
}

func (v *View) fetch(ctx context.Context, r Read) error {
	for wait := firstPoll; ; wait = min(wait+wait/2, lastPoll) {
		if v.access.Latest().freshFor(r) {
			return nil // the read for another check has served this one too
		}
		plan, err := v.plan(r)
		if err != nil {
			return err
		}
		if err := v.refresh(ctx, plan); !errors.Is(err, ErrBusy) {
			return err
		}
		v.mu.Lock()
		v.reading = nil // no poll is to wait for as long as someone else has the GPUs
		v.mu.Unlock()
		if _, overdue := v.overdue(Snapshot{}); overdue {
			return nil
		}
		if _, busy := v.access.User(); busy {
			v.awaitFree(ctx)
		} else {
			clock.Sleep(ctx, v.clock, wait) // the end of a reservation sends no event
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// awaitFree gives up after a while, since the user may be stuck or may renew its deadline.
func (v *View) awaitFree(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go v.after(ctx, lastPoll, cancel)
	v.access.AwaitFree(ctx)
}

// refresh also wakes the checks when the reader passes its deadline, since the reader may never end.
func (v *View) refresh(ctx context.Context, p Plan) error {
	reading, done := context.WithCancel(ctx)
	defer done()
	go v.after(reading, p.Timeout+firstPoll, v.wake)
	return v.access.Refresh(ctx, p)
}

// after calls do once d has passed on the node's clock, unless ctx ends first.
func (v *View) after(ctx context.Context, d time.Duration, do func()) {
	if clock.Sleep(ctx, v.clock, d) {
		do()
	}
}
