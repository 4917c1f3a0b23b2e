package report_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/report"
	"github.com/fabricwarden/fabricwarden/agent/status"
)

func TestAnOutputThatWasAwayGetsTheNewestInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pushed = report.QueueLength + 100
		back := time.Now().Add(time.Hour)
		var got []report.Update
		q := report.NewQueue(report.Output{Transitions: true, Send: func(_ context.Context, u report.Update) error {
			if time.Now().Before(back) {
				return errors.New("away")
			}
			got = append(got, u)
			return nil
		}})
		go q.Run(t.Context(), func(report.Update, error) {})
		for seq := uint64(1); seq <= pushed; seq++ {
			q.Push(status.Status{Seq: seq}, nil, []status.Transition{{Seq: seq}})
			synctest.Wait()
		}
		time.Sleep(2 * time.Hour)
		synctest.Wait()

		var last uint64
		for _, u := range got[:len(got)-1] {
			if u.Transition.Seq != last+1+uint64(u.Dropped) {
				t.Fatalf("%d follows %d, with %d dropped", u.Transition.Seq, last, u.Dropped)
			}
			last = u.Transition.Seq
		}
		if final := got[len(got)-1]; last != pushed || len(got) != report.QueueLength+2 || final.Status.Seq != pushed {
			t.Errorf("%d updates, ending with transition %d and status %d", len(got), last, final.Status.Seq)
		}
	})
}
