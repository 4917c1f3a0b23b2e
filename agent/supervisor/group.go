package supervisor

import (
	"context"
	"errors"
	"os/exec"
)

// Group runs several checks in one process, which calls check.ServeGroup. The first check to launch starts the
// process and the last to stop ends it. A check that fails is restarted alone, unless the process is dead or hung.
type Group struct {
	start func(context.Context) (*process, error)
	// lock is a channel, so that a check can give up on waiting while another check starts the process.
	lock    chan struct{}
	current *process
	users   map[*process]int
}

// NewGroup takes the arguments of Process, apart from a check's name. It starts nothing.
func NewGroup(command func() (*exec.Cmd, error), settings []byte, socketDir string) *Group {
	return &Group{
		start: func(ctx context.Context) (*process, error) { return startProcess(ctx, command, settings, socketDir) },
		lock:  make(chan struct{}, 1), users: map[*process]int{},
	}
}

// Launcher launches the check of that name.
func (g *Group) Launcher(name string) Launcher {
	return func(ctx context.Context, wake func()) (Plugin, error) {
		p, err := g.acquire(ctx)
		if err != nil {
			return nil, err
		}
		c, err := connect(ctx, p, name, wake, func(ctx context.Context) { g.release(ctx, p) })
		if err != nil {
			g.release(ctx, p)
		}
		return c, err
	}
}

func (g *Group) acquire(ctx context.Context) (_ *process, err error) {
	select {
	case g.lock <- struct{}{}:
		defer func() { <-g.lock }()
	case <-ctx.Done():
		return nil, errors.New("no handshake in time")
	}
	if g.current == nil {
		if g.current, err = g.start(ctx); err != nil {
			return nil, err
		}
	}
	g.users[g.current]++
	return g.current, nil
}

func (g *Group) release(ctx context.Context, p *process) {
	hung := !p.answers(ctx)
	g.lock <- struct{}{}
	_, running := g.users[p]
	g.users[p]--
	done := hung || g.users[p] <= 0
	if done {
		delete(g.users, p)
	}
	if done && g.current == p {
		g.current = nil
	}
	<-g.lock
	switch {
	case running && hung:
		p.abandon() // its other checks see it go, and launch again
	case running && done:
		p.stop(ctx)
	}
}
