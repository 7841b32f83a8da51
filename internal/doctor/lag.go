package doctor

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// checkLag warns of a max that is too small. A message counts towards the lag until its consumer commits, so the
// scheduler can send only max messages in each commit interval.
func (c *checker) checkLag(ctx context.Context, r *check.Report, name string, s *config.Scheduler, entry config.Backpressure) error {
	group, err := watchGroup(func() (backlog.Lag, error) {
		ctx, cancel := context.WithTimeout(ctx, check.Timeout)
		defer cancel()
		return c.connector.Clients.Lag(ctx, s, entry.Group)
	})
	if err != nil {
		return err
	}
	detail := fmt.Sprintf("the lag of %s is %d of %.0f", entry.Group, group.Messages, entry.Max)
	if group.Note != "" {
		detail += "; " + group.Note
	}
	lag := detail
	interval := group.commitInterval
	if group.commits < enoughCommits {
		interval = max(interval, group.UsualCommitInterval)
		detail += fmt.Sprintf("; the group was not seen to commit twice, so an interval of %s is assumed", interval)
	} else {
		detail += fmt.Sprintf("; the group commits every %s", interval)
	}
	cycle := (interval + pace.LagDelay).Seconds()
	wanted := highestRate(s)
	switch {
	case wanted*cycle > entry.Max:
		r.Warn(name, fmt.Sprintf("%s, and max then allows only about %s of the window's %s msg/s", detail, report.Figure(entry.Max/cycle), report.Figure(wanted)),
			fmt.Sprintf("raise max to %.0f, or have the group commit more often", math.Ceil(wanted*cycle)))
	case group.commits == 0 && group.Messages > 0:
		r.Warn(name, fmt.Sprintf("%s, and it has committed nothing in %s", lag, longestWatch),
			"see to the consumer; if it only commits rarely, max must cover the window's rate for that long")
	default:
		r.OK(name, "%s, and max then allows about %s msg/s", detail, report.Figure(entry.Max/cycle))
	}
	return nil
}

const (
	// A group with messages is watched until it has committed enoughCommits times. longestWatch is enough for that at the
	// usual interval of 5 seconds.
	enoughCommits               = 2
	shortestWatch, longestWatch = time.Second, 11 * time.Second
	watchPeriod                 = 200 * time.Millisecond
)

// watchedGroup is what was seen of a consumer group.
type watchedGroup struct {
	backlog.Lag
	commits int
	// commitInterval is the longest time for which messages waited for a commit.
	commitInterval time.Duration
}

func watchGroup(read func() (backlog.Lag, error)) (group watchedGroup, err error) {
	began := time.Now()
	waitingSince := began
	group.Lag, err = read()
	for err == nil && time.Since(began) < longestWatch {
		if time.Since(began) >= shortestWatch && (group.commits >= enoughCommits || group.Messages == 0) {
			break
		}
		time.Sleep(watchPeriod)
		before := group.Lag
		group.Lag, err = read()
		committed := group.Consumed > before.Consumed
		if committed {
			group.commits++
			group.commitInterval = max(group.commitInterval, time.Since(waitingSince).Round(watchPeriod))
		}
		if committed || group.Messages == 0 {
			waitingSince = time.Now()
		}
	}
	return group, err
}

// highestRate returns the highest rate of the enabled windows that have one.
func highestRate(s *config.Scheduler) (rate float64) {
	for _, w := range s.Windows {
		if limit := s.Ceiling(w.Limit()); w.Enable && limit != nil {
			rate = max(rate, limit.Rate)
		}
	}
	return rate
}
