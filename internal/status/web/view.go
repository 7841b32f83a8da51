package web

import (
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/status/poll"
)

const shownFileErrors = 5

// view is the content of view.json, which only the page's scripts read. The times that it adds to the status are Unix
// milliseconds.
type view struct {
	// Now is the server's time, so that the page need not trust the viewer's clock.
	Now    int64  `json:"now"`
	ReadAt int64  `json:"read_at,omitempty"`
	Stale  bool   `json:"stale"`
	Error  string `json:"error,omitempty"`
	// FileErrors are the first few errors in the config files, of FileErrorCount in all.
	FileErrors     []string `json:"file_errors,omitempty"`
	FileErrorCount int      `json:"file_error_count,omitempty"`
	Farewell       string   `json:"farewell,omitempty"`
	// Headline and Schedulers are left out if the viewer has them already.
	Headline   status.Mark     `json:"headline,omitzero"`
	Schedulers []schedulerView `json:"schedulers,omitzero"`
}

type schedulerView struct {
	status.Scheduler
	Level status.Level `json:"level"`
	Words status.Words `json:"words"`
	// SharesBuffer is set if an earlier scheduler in the list has the same backlog.
	SharesBuffer bool          `json:"shares_buffer,omitempty"`
	Openings     []openingView `json:"openings,omitempty"`
	Samples      []sampleView  `json:"samples,omitempty"`
	HistoryURL   string        `json:"history_url,omitempty"`
}

type openingView struct {
	forecast.Opening
	WarmUpSeconds float64 `json:"warm_up_seconds,omitempty"`
	// StaysOpen is true if Closes is only where the timeline ends.
	StaysOpen bool `json:"stays_open,omitempty"`
}

type sampleView struct {
	At   int64   `json:"at"`
	Rate float64 `json:"rate"`
	// Allowed is nil if there is no limit.
	Allowed  *float64 `json:"allowed"`
	AfterGap bool     `json:"after_gap,omitempty"`
}

// historyView is the content of history.json.
type historyView struct {
	Rows  []status.Past `json:"rows,omitempty"`
	Error string        `json:"error,omitempty"`
}

// viewOf returns what a viewer does not have yet. The argument after is the ReadAt of the last view that the viewer
// received.
func viewOf(snapshot poll.Snapshot, now time.Time, after int64, historyURL func(string) string) view {
	v := view{Now: now.UnixMilli(), Stale: snapshot.Stale(now)}
	if snapshot.Err != nil {
		v.Error = snapshot.Err.Error()
	}
	if snapshot.ReadAt.IsZero() {
		return v
	}
	v.ReadAt = snapshot.ReadAt.UnixMilli()
	if v.ReadAt == after {
		return v
	}
	if after > v.ReadAt { // The clock was set back, or another pod served this viewer before.
		after = 0
	}
	v.Headline = status.Headline(snapshot.Schedulers)
	v.Schedulers = make([]schedulerView, len(snapshot.Schedulers))
	counted := make(map[string]bool)
	for i, e := range snapshot.Schedulers {
		s := schedulerView{Scheduler: e, Level: e.Level(), Words: e.Words(now), Samples: samplesAfter(snapshot.Samples[e.Scheduler], after)}
		if e.Buffer != "" && e.Backlog.Known != nil {
			s.SharesBuffer = counted[e.Buffer]
			counted[e.Buffer] = true
		}
		for j, o := range e.Openings {
			staysOpen := e.StaysOpen && j == len(e.Openings)-1
			s.Openings = append(s.Openings, openingView{Opening: o, WarmUpSeconds: o.WarmUp.Seconds(), StaysOpen: staysOpen})
		}
		if historyURL != nil {
			s.HistoryURL = historyURL(e.Scheduler)
		}
		v.Schedulers[i] = s
	}
	return v
}

func samplesAfter(samples []poll.Sample, after int64) []sampleView {
	var views []sampleView
	for _, s := range samples {
		if s.At.UnixMilli() <= after {
			continue
		}
		v := sampleView{At: s.At.UnixMilli(), Rate: s.Rate, AfterGap: s.AfterGap}
		if !math.IsInf(s.Allowed, 1) {
			v.Allowed = &s.Allowed
		}
		views = append(views, v)
	}
	return views
}
