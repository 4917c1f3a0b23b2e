package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/shared"
)

// card is a GPU, with the faults that a reset cures and those that it does not.
type card struct {
	gpu.GPU
	// id is its PCI device id.
	id string
	// wired is how many links are up when nothing is wrong.
	wired         int
	noP2P, hidden bool
	// needs is the least that cures its faults.
	needs cure
	slot  slot
}

type driver struct {
	version string
	init    gpu.Return
	// takes is how long a read lasts, if it ends.
	takes    time.Duration
	hung     bool
	user     shared.Holder
	reserved map[shared.Purpose]shared.Holder
	latest   shared.Snapshot
	lastGood []gpu.GPU
}

func (c *card) setLinksUp(up int) {
	c.Links = slices.Clone(c.Links)
	for i := range c.Links {
		c.Links[i].Up = i < up
	}
}

func (n *Node) setPersistence(on bool) {
	for _, c := range n.gpus {
		c.Persistent = new(on)
	}
}

func (n *Node) snapshot() shared.Snapshot {
	s := shared.Snapshot{Started: n.driver.user.Started, Init: n.driver.init}
	for _, c := range n.gpus {
		switch g := c.GPU; {
		case c.hidden || s.Init != gpu.OK:
		case c.Err != gpu.OK: // NVML gives no handle for it, and so no address
			s.GPUs = append(s.GPUs, gpu.GPU{Err: c.Err})
		default:
			g.Peers, g.PCIe = map[string]gpu.Path{}, c.pcie()
			if !g.Memory.Supported {
				g.Memory = gpu.Memory{Err: g.Memory.Err}
			}
			if !g.Thermal.Supported {
				g.Thermal = gpu.Thermal{Err: g.Thermal.Err}
			}
			for _, peer := range n.gpus {
				if peer != c && peer.Err == gpu.OK && !peer.hidden {
					g.Peers[peer.Address] = c.pathTo(peer)
				}
			}
			s.GPUs = append(s.GPUs, g)
		}
	}
	return s
}

func (c *card) pathTo(peer *card) gpu.Path {
	if c.onFabric() && peer.onFabric() && c.Fabric.Clique == peer.Fabric.Clique {
		return gpu.NVLink
	}
	return gpu.PCIe
}

func (c *card) onFabric() bool { return c.LinksUp() > 0 && !c.noP2P && !c.MIG && !c.Fabric.Waiting() }

type access struct{ n *Node }

func (a access) Latest() shared.Snapshot {
	return read(a.n, func() shared.Snapshot { return a.n.driver.latest })
}

func (a access) LastGood() []gpu.GPU {
	return read(a.n, func() []gpu.GPU { return a.n.driver.lastGood })
}

// Refresh lets a reader outlive its caller, as one that is stuck in the kernel does.
func (a access) Refresh(ctx context.Context, r shared.Read) (err error) {
	n, pid := a.n, 0
	n.change(func() {
		switch now := n.Clock.Now(); {
		case n.driver.user.PID != 0 || len(n.driver.reserved) > 0:
			err = shared.ErrBusy
		case n.files["sys/module/nvidia"] == nil:
			n.actions, err = append(n.actions, "load the module"), errors.New("NVML had to load the module")
		case n.driver.latest.Started < r.NotBefore:
			pid = n.next()
			n.driver.user = shared.Holder{Purpose: shared.ForRead, PID: pid, Started: now, Deadline: now.Add(r.Timeout)}
			n.later(n.driver.takes, n.finishRead)
		}
	})
	if pid != 0 && !n.await(ctx, func() bool { return n.driver.user.PID != pid }) {
		return context.Cause(ctx)
	}
	return err
}

func (n *Node) finishRead() {
	if n.driver.hung {
		n.later(10*time.Second, n.finishRead)
		return
	}
	s := n.snapshot()
	n.driver.lastGood = s.LastGood(n.driver.latest, n.driver.lastGood)
	n.driver.latest, n.driver.user = s, shared.Holder{}
}

func (a access) User() (shared.Holder, bool) {
	user := read(a.n, func() shared.Holder { return a.n.driver.user })
	return user, user.PID != 0
}

func (a access) AwaitFree(ctx context.Context) {
	a.n.await(ctx, func() bool { return a.n.driver.user.PID == 0 })
}

func (a access) Reserve(h shared.Holder) error {
	a.n.change(func() { a.n.driver.reserved[h.Purpose] = h })
	return nil
}

func (a access) Release(p shared.Purpose) error {
	a.n.change(func() { delete(a.n.driver.reserved, p) })
	return nil
}

func (a access) Reserved() (shared.Holder, bool) {
	a.n.mu.Lock()
	defer a.n.mu.Unlock()
	// A pause comes first, as on a real node.
	if h, reserved := a.n.driver.reserved[shared.ForPause]; reserved {
		return h, true
	}
	h, reserved := a.n.driver.reserved[shared.ForReset]
	return h, reserved
}
