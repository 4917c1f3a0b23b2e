package render

import (
	"fmt"
	"time"

	"github.com/fabricwarden/fabricwarden/agent/status"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

var eventNames = map[check.EventKind]string{check.EventXid: "Xid", check.EventSXid: "SXid"}

// Events writes each logged error on a line, with its job and repeats below it.
func (s Screen) Events(events []status.Logged) {
	for _, e := range events {
		what := string(e.Entity)
		colour := Colour("")
		if name, numbered := eventNames[e.Kind]; numbered {
			what += fmt.Sprintf(" %s %d", name, e.Number)
		}
		if e.Code != "" {
			what = fmt.Sprintf("%s (%s)", what, e.Code)
			colour = Yellow
		}
		when := s.Paint(Dim, e.Time.Local().Format(time.DateTime))
		s.Line(when, "  ", s.Paint(colour, text.Line(what)), ": ", text.Line(e.Summary))
		if len(e.Jobs) > 0 {
			s.Field("job", status.DescribeJobs(e.Jobs))
		}
		if e.Count > 1 {
			s.Field("repeats", fmt.Sprintf("%d times, last at %s", e.Count, e.Last.Local().Format(time.DateTime)))
		}
	}
}
