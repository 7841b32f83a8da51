package pace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Lag is the Law that follows a consumer group of the target. It only makes the flow even: credit keeps the lag
// under Max, whatever rate this law gives.
//
// The rate is the group's own, plus a correction that brings the lag close to Max. A long queue keeps the group busy
// when it speeds up. A law that only adds and cuts would swing, because the lag already sums up past differences
// between the two rates.
type Lag struct {
	Group string
	Max   int64
	Read  func(context.Context) (backlog.Lag, error)
}

// LagDelay is how long a send keeps its credit after its consumer has committed it, at most.
const LagDelay = time.Second

const (
	lagInterval = 500 * time.Millisecond
	// visibilityDelay is the time that a broker gets to count a confirmed send in its offsets.
	visibilityDelay = 50 * time.Millisecond
	// lagTarget is the fraction of Max at which the lag should peak.
	lagTarget = 0.9
	// stalledLag is the fraction at which the flow stops for a group that commits nothing. The correction alone would
	// only come ever closer to the target.
	stalledLag = 0.85
	// The group's rate is measured over at least two intervals between commits, and at least shortestSpan.
	fewestCommits = 3
	shortestSpan  = 2 * time.Second
	// shortestCorrection is the least time in which the law tries to bring the lag to its target.
	shortestCorrection = 2 * time.Second
)

// lagMemory has the group's recent commits. A group's offsets rise in steps, often 5 seconds apart, so its rate can be
// measured only from one commit to another.
type lagMemory struct {
	Consumed int64    `json:"consumed"`
	Commits  []commit `json:"commits"`
	// Peak is what the lag was just before the last commit.
	Peak int64 `json:"peak"`
}

// commit is a reading at which the group's offsets had risen.
type commit struct {
	At time.Time `json:"at"`
	// Cleared is the scheduler's sends minus the lag. It rises at the group's rate, less that of any other producers.
	Cleared float64 `json:"cleared"`
}

func (l Lag) describe() description {
	return description{kind: report.KindLag, subject: "the lag of " + l.Group, interval: lagInterval}
}

func (l Lag) step(ctx context.Context, t traffic, m *memory) (report.Verdict, error) {
	err := pause(ctx, visibilityDelay)
	if err != nil {
		return report.Verdict{}, err
	}
	reading, err := l.Read(ctx)
	if err != nil {
		return report.Verdict{}, err
	}
	now := time.Now()
	m.Lag.record(reading, t, now)
	groupRate, commitInterval := m.Lag.groupRate(now)
	peak := max(reading.Messages, m.Lag.Peak)
	if m.Lag.overdue(commitInterval, now) {
		peak = reading.Messages
	}
	correction := (lagTarget*float64(l.Max) - float64(peak)) / max(2*commitInterval, shortestCorrection).Seconds()
	rate := max(groupRate+correction, 0)
	stalled := groupRate == 0 && float64(peak) >= stalledLag*float64(l.Max)
	if stalled || reading.Messages >= l.Max {
		rate = 0
	}
	reason := fmt.Sprintf("the lag of %s is %s of %s", l.Group, report.Figure(float64(reading.Messages)), report.Figure(float64(l.Max)))
	if commitInterval > shortestSpan && peak-reading.Messages > l.Max/4 {
		reason += fmt.Sprintf(", and climbs to %s, as the group commits only every %s", report.Figure(float64(peak)), commitInterval.Round(time.Second))
	}
	if reading.Note != "" {
		reason += "; " + reading.Note
	}
	return report.Verdict{Rate: &rate, Held: rate == 0, Value: new(float64(reading.Messages)), Max: float64(l.Max), Reason: reason}, nil
}

func (m *lagMemory) record(reading backlog.Lag, t traffic, now time.Time) {
	step := reading.Consumed - m.Consumed
	m.Consumed = reading.Consumed
	switch {
	case t.afterGap:
		m.Commits = nil
		m.Peak = 0
	case step > 0:
		_, interval := m.groupRate(now)
		if now.Sub(m.lastCommit()) > 5*max(interval, shortestSpan) {
			m.Commits = nil // The group has stood still, which says nothing of its rate now.
		}
		m.Peak = reading.Messages + step
		m.Commits = append(slices.Clone(m.Commits), commit{At: now, Cleared: t.Sent - float64(reading.Messages)})
		for len(m.Commits) > fewestCommits && now.Sub(m.Commits[1].At) >= shortestSpan {
			m.Commits = m.Commits[1:]
		}
	}
}

func (m *lagMemory) lastCommit() time.Time {
	if len(m.Commits) == 0 {
		return time.Time{}
	}
	return m.Commits[len(m.Commits)-1].At
}

// overdue reports whether the group has missed a commit.
func (m *lagMemory) overdue(commitInterval time.Duration, now time.Time) bool {
	return now.Sub(m.lastCommit()) > max(2*commitInterval, shortestSpan)
}

// groupRate returns how fast the group clears the scheduler's messages, and the time between its commits. The rate is 0
// if it is not known yet, or if the group has stopped.
func (m *lagMemory) groupRate(now time.Time) (rate float64, commitInterval time.Duration) {
	if len(m.Commits) < 2 {
		return 0, 0
	}
	first, last := m.Commits[0], m.Commits[len(m.Commits)-1]
	span := last.At.Sub(first.At)
	commitInterval = span / time.Duration(len(m.Commits)-1)
	if span <= 0 || m.overdue(commitInterval, now) {
		return 0, commitInterval
	}
	return (last.Cleared - first.Cleared) / span.Seconds(), commitInterval
}
