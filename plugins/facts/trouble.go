package facts

import (
	"cmp"
	"slices"
	"sync"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/plugins/internal/source"
)

// lastEvent is the latest moment at which something happened that calls for a real read of cold GPUs. The next poll
// reads them unless they have been read since that moment. See planRead for what makes a GPU cold.
type lastEvent struct {
	mu sync.Mutex
	at check.Uptime
}

func (l *lastEvent) note(at check.Uptime) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = max(l.at, at)
}

func (l *lastEvent) get() check.Uptime {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.at
}

// doubt is an observation that rests on NVML. The zero doubt stands for a gap in NVML.
type doubt struct {
	code   check.Code
	entity check.Entity
}

// NoteTrouble has the next poll read even cold GPUs if a report shows trouble in what NVML said, so that no finding is
// confirmed by a snapshot that was only repeated. A fatal condition has them read for as long as it lasts. A warning
// or a gap may last for months beside jobs, so it has them read only until a grace and its hold are well over.
func (s *Session) NoteTrouble(req check.Request, report check.Report) {
	var doubts []doubt
	for _, gap := range report.Gaps {
		if gap.Source != source.NVML {
			continue
		}
		if gap.Waiting {
			return // The report that follows the read will tell.
		}
		doubts = append(doubts, doubt{})
	}
	for _, o := range report.Observations {
		declared, _ := s.check.condition(o.Code)
		restsOnNVML := slices.Contains(declared.Sources, source.NVML) && o.Rule.Kind != check.KindLatch
		if !restsOnNVML {
			continue
		}
		if cmp.Or(o.Severity, declared.Severity) == check.Fatal {
			s.lastEvent.note(s.Node.Clock.Now())
		}
		doubts = append(doubts, doubt{o.Code, o.Entity})
	}
	since := map[doubt]check.Uptime{}
	for _, d := range doubts {
		since[d] = cmp.Or(s.doubtsSince[d], req.Now)
		if req.Now.Sub(since[d]) <= s.Settings.BootGrace+2*s.Settings.Stuck {
			s.lastEvent.note(s.Node.Clock.Now())
		}
	}
	s.doubtsSince = since
}
