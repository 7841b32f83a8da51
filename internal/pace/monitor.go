package pace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/panics"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Monitor is a link that takes readings. One lane takes them for the whole scheduler, and shares each verdict through
// the Board. If that lane stops, another carries on from its last reading.
type Monitor struct {
	// ID names the readings on the Board. It must change when the law's settings do.
	ID string
	// Entry is the monitor's place in the backpressure list, from 1, or 0.
	Entry int
	Law   Law
	// Observe shows the verdicts, and does not enforce them.
	Observe bool
	// AllowOnError sets no limit while there is no usable reading. Otherwise nothing is sent then.
	AllowOnError bool
}

// Law turns readings into a rate. Lag, Metric, Health and Spread implement it.
type Law interface {
	describe() description
	// step takes one reading. It keeps all that it needs for the next step in the memory.
	step(ctx context.Context, t traffic, m *memory) (report.Verdict, error)
}

// description is what a monitor must know of its law.
type description struct {
	kind report.LinkKind
	// subject is what is read, such as "the lag of orders-db".
	subject string
	// interval is the time between two readings.
	interval time.Duration
}

// memory is what a law keeps between readings. It travels through the Board, so that another lane can take over.
type memory struct {
	Lag    lagMemory    `json:"lag,omitzero"`
	Metric metricMemory `json:"metric,omitzero"`
	Spread spreadMemory `json:"spread,omitzero"`
}

// readingNote is the outcome of one reading.
type readingNote struct {
	// Reader is the id of the lane that took the reading.
	Reader string `json:"reader"`
	// Age is how long before the note was written the reading began.
	Age     time.Duration  `json:"age"`
	Verdict report.Verdict `json:"verdict"`
	Error   string         `json:"error,omitempty"`
	// Sends has each lane's counts from just before the reading, by the lane's id.
	Sends   map[string]sendCounts `json:"sends"`
	Traffic traffic               `json:"traffic"`
	Memory  memory                `json:"memory"`
}

const (
	readTimeout = 4 * time.Second
	// retryInterval is the longest wait after a reading that failed.
	retryInterval = time.Second
	// A reading is too old after three intervals, but never before shortestReadingLife. Its age counts from when it
	// began, so that life must cover the reading itself and the next one.
	shortestReadingLife = 2*readTimeout + 2*time.Second
	// memoryLife is how much longer the board keeps a reading, so that a law's memory outlasts a failover.
	memoryLife = time.Minute
	// takeoverDelay is how overdue a reading must be before another lane takes it.
	takeoverDelay = 1500 * time.Millisecond
	longestError  = 400
)

// monitor is the running state of a Monitor. The pacer's mutex guards it.
type monitor struct {
	Monitor
	description
	pacer     *Pacer
	startedAt time.Time

	latest readingNote
	// readAt is when the latest reading began, by this worker's clock. It is zero if there has been none.
	readAt time.Time
	// unshared is set if this lane took the latest reading, and has not written it to the board yet.
	unshared bool
}

func (m *monitor) boundsLag() bool { return m.kind == report.KindLag && !m.Observe }

func (m *monitor) readingLife() time.Duration { return max(3*m.interval, shortestReadingLife) }

func (m *monitor) verdict(now time.Time) report.Verdict {
	v := m.latest.Verdict
	fresh := now.Sub(m.readAt) < m.readingLife()
	switch {
	case m.boundsLag() && m.pacer.boardErr != nil:
		v = m.failure("the lanes cannot share it: " + m.pacer.boardErr.Error())
	case !fresh && now.Sub(m.startedAt) < shortestReadingLife:
		// Even with on_error: allow, the lane waits for a first reading. It would otherwise open with a full burst.
		v = report.Verdict{Rate: new(0.0), Reason: "waiting for a first reading of " + m.subject}
	case !fresh:
		v = m.failure("there has been no reading for over " + m.readingLife().String())
	case m.latest.Error != "":
		v = m.failure(m.latest.Error)
	}
	v.Kind = m.kind
	v.Entry = m.Entry
	v.Observed = m.Observe
	return v
}

// failure returns the verdict for as long as there is no usable reading.
func (m *monitor) failure(cause string) report.Verdict {
	v := stop(m.subject + " is unknown: " + cause)
	if m.AllowOnError {
		v = report.Verdict{Reason: v.Reason}
	}
	v.Failed = true
	return v
}

// adopt takes over another lane's reading, if that is the latest. writtenAt is when the board stored the note.
func (m *monitor) adopt(note readingNote, writtenAt time.Time) {
	readAt := writtenAt.Add(-note.Age)
	if note.Reader != m.pacer.id && note.Reader != "" && readAt.After(m.readAt) {
		m.latest = note
		m.readAt = readAt
		m.unshared = false
	}
}

// run takes each reading that is due and that no other lane has taken.
func (m *monitor) run(ctx context.Context) {
	for ctx.Err() == nil {
		wait := m.untilDue(time.Now())
		if wait <= 0 {
			m.read(ctx)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

// untilDue returns how long this lane should wait before it takes a reading. The lane that took the last one goes
// first, and the others follow in the order of their indexes. It does no harm if two lanes both take a reading.
func (m *monitor) untilDue(now time.Time) time.Duration {
	p := m.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	due := m.readAt.Add(m.interval)
	if m.latest.Error != "" || m.latest.Verdict.Failed {
		due = m.readAt.Add(min(m.interval, retryInterval))
	}
	if m.latest.Reader == p.id {
		return due.Sub(now)
	}
	if reader, known := p.lanes[m.latest.Reader]; known && !reader.Gone {
		due = due.Add(takeoverDelay)
	}
	if due.Before(m.startedAt) {
		due = m.startedAt
	}
	return due.Add(min(time.Duration(p.Index)*exchangePeriod, takeoverDelay)).Sub(now)
}

func (m *monitor) read(ctx context.Context) {
	p := m.pacer
	began := time.Now()
	note := m.beginReading(began)
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var err error
	errPanic := panics.Catch(func() { note.Verdict, err = m.Law.step(limited, note.Traffic, &note.Memory) })
	err = cmp.Or(errPanic, err)
	switch {
	case ctx.Err() != nil:
		return
	case errors.Is(err, context.DeadlineExceeded):
		note.Error = "there was no answer within " + readTimeout.String()
	case err != nil:
		note.Error = fmt.Sprintf("%.*s", longestError, err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if began.After(m.readAt) {
		m.latest = note
		m.readAt = began
		m.unshared = true
	}
	notify(p.exchangeNow)
}

// pause waits, and returns the context's error if that ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// traffic is what the scheduler's lanes had done just before a reading.
type traffic struct {
	// Sent counts the confirmed sends since the monitor's first reading.
	Sent float64 `json:"sent"`
	// QuotaLeft is nil if the opening has no quota.
	QuotaLeft *float64 `json:"quota_left,omitempty"`
	// waiting counts the messages that lanes have received and not yet sent.
	waiting int
	// afterGap is set if the previous reading failed, or was long ago.
	afterGap bool
}

// sendCounts counts one lane's sends, from its start.
type sendCounts struct {
	Ended     int64 `json:"ended"`
	Confirmed int64 `json:"confirmed"`
}

// beginReading returns the note for a new reading, with the lanes' traffic so far and no outcome yet.
func (m *monitor) beginReading(now time.Time) readingNote {
	p := m.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	note := readingNote{Reader: p.id, Sends: make(map[string]sendCounts), Memory: m.latest.Memory}
	t := traffic{afterGap: m.latest.Error != "" || now.Sub(m.readAt) >= m.readingLife()}
	var newlySent float64
	for id, lane := range p.lanes {
		if id == p.id {
			lane.sendCounts = p.sends // The board has older counts.
		}
		note.Sends[id] = lane.sendCounts
		if before, known := m.latest.Sends[id]; known {
			newlySent += float64(lane.Confirmed-before.Confirmed) * p.unseenFactor()
		}
		if !lane.Gone {
			t.waiting += lane.Waiting
		}
	}
	t.Sent = m.latest.Traffic.Sent + newlySent
	if p.QuotaLeft > 0 {
		left := p.mostQuotaLeft()
		if before := m.latest.Traffic.QuotaLeft; before != nil {
			left = min(left, *before-newlySent)
		}
		t.QuotaLeft = new(max(left, 0))
	}
	note.Traffic = t
	return note
}

// unseenFactor makes up for the lanes that this one cannot hear from, because the board is in this worker's memory or
// is failing. They are taken to send as much as the others.
func (p *Pacer) unseenFactor() float64 {
	if _, inMemory := p.Board.(*MemoryBoard); !inMemory && p.boardErr == nil {
		return 1
	}
	return max(float64(p.Lanes)/float64(len(p.lanes)), 1)
}

// mostQuotaLeft works out what is left of the quota from the running lanes alone. The result is too high if a lane has
// ended and none has begun since, because only a lane that begins is told what the ended ones have used.
func (p *Pacer) mostQuotaLeft() float64 {
	left := p.QuotaLeft
	var sent int64
	for _, lane := range p.lanes {
		if !lane.Gone {
			left = min(left, lane.QuotaLeft)
			sent += lane.Confirmed
		}
	}
	return float64(left) - float64(sent)*p.unseenFactor()
}

// Health is the Law that stops the flow while a URL answers with anything but success.
type Health struct {
	// Read returns the status code of the URL's answer.
	Read func(context.Context) (status int, err error)
}

func (Health) describe() description {
	return description{kind: report.KindHealth, subject: "the downstream's health", interval: time.Second}
}

func (h Health) step(ctx context.Context, _ traffic, _ *memory) (report.Verdict, error) {
	status, err := h.Read(ctx)
	if err != nil {
		return report.Verdict{}, err
	}
	reason := fmt.Sprintf("the health check answers %d", status)
	if !Healthy(status) {
		return stop(reason), nil
	}
	return report.Verdict{Reason: reason}, nil
}

// Healthy reports whether a status code lets messages flow.
func Healthy(status int) bool { return status >= http.StatusOK && status < http.StatusMultipleChoices }
