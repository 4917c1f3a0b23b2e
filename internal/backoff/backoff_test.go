package backoff_test

import (
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/backoff"
)

func TestWaitsDoubleUpToTheLimitAndBeginAgainAfterAReset(t *testing.T) {
	waits := backoff.Doubling{First: time.Second, Max: 5 * time.Second}
	for range 2 {
		for i, want := range []float64{1, 2, 4, 5, 5} {
			if got := waits.Next(); got.Seconds() != want {
				t.Errorf("wait %d is %s, want %vs", i, got, want)
			}
		}
		waits.Reset()
	}
}
