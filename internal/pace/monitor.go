package pace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
