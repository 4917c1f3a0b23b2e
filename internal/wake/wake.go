// Package wake lets one goroutine tell another that there is work, without ever waiting for it.
package wake

// Signal is received from like any channel. However often it is woken between two receives, one receive takes it all.
type Signal chan struct{}

// New makes a Signal that has not been woken.
func New() Signal { return make(Signal, 1) }

// Wake never blocks.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}
