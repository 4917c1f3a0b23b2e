// Package backoff spaces out the retries of something that keeps failing.
package backoff

import "time"

// Doubling gives waits that begin at First and double up to Max. With a First of 1s and a Max of 5s, they are
// 1s, 2s, 4s, 5s, 5s and so on. It never sleeps, so the caller can use any clock.
type Doubling struct {
	First time.Duration
	Max   time.Duration

	previous time.Duration
}

// Next returns the wait after one more failure.
func (d *Doubling) Next() time.Duration {
	wait := max(2*d.previous, d.First)
	d.previous = min(wait, d.Max)
	return d.previous
}

// Reset makes the waits begin at First again. Call it after a success.
func (d *Doubling) Reset() { d.previous = 0 }
