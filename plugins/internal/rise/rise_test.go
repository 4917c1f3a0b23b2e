package rise_test

import (
	"testing"
	"time"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/internal/rise"
)

func TestACounterIsJudgedByItsRiseInAMinute(t *testing.T) {
	const perMinute = 10
	var c rise.Counter
	var before check.Uptime
	for _, s := range []struct {
		seconds  int
		total    uint64
		exceeded bool
	}{
		{10, 5000, false}, // a total
		{40, 5006, false},
		{70, 5012, true},   // two rises that are each within the limit
		{70, 9999, false},  // the same read again
		{670, 5100, false}, // 88 in ten minutes
		{700, 0, false},    // a reset
		{730, 11, true},
	} {
		at := check.Uptime(time.Duration(s.seconds) * time.Second)
		excess, exceeded := c.Add(rise.Sample{Total: s.total, At: at}, perMinute)
		if exceeded != s.exceeded {
			t.Errorf("%+v: got %t", s, exceeded)
		}
		// What a reset caused must not be dated after the reset.
		if exceeded && excess.At != before+1 {
			t.Errorf("%+v is dated %d, and the read before it %d", s, excess.At, before)
		}
		before = at
	}
}
