package sliding

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// Tally is a log of amounts, whose sum over any span of Length stays within Limit. It has one entry for each thin slice
// of time, and not for each event. So its size does not depend on the Limit.
type Tally struct {
	// Namespace and Name identify it. The Limit can change without losing the entries, but the Length cannot.
	Namespace, Name string
	Length          time.Duration
	Limit           int64
}

// slicesPerLength sets the price of slicing: an amount counts for up to a thousandth longer than it must.
const slicesPerLength = 1000

func (t Tally) sliceWidth() micros { return max(t.Length.Microseconds()/slicesPerLength, 1) }

// window counts an entry, which is dated at the start of its slice, for as long as any of its amounts must count.
func (t Tally) window() Window {
	return Window{Length: t.Length + time.Duration(t.sliceWidth())*time.Microsecond}
}

func (t Tally) log() Log {
	return Log{Shape: &Shape{Namespace: t.Namespace, Name: "tally"}, Key: []string{t.Name}}
}

// Draw asks for room for events, in order. Each is added to all the tallies or to none, and the first that does not fit
// ends the draw. Its taker then has a place in each tally's line, and later takers must leave room for that event. So
// small events cannot starve a large one.
type Draw struct {
	// Tallies must all be in one namespace.
	Tallies []Tally
	// Events has each event's amount for each tally. With no events, the draw only reads the Levels.
	Events [][]int64
	// Taker identifies the caller.
	Taker string
	// Since is when the first event joined the line, or zero. The store sets it for the taker's next draw.
	Since time.Time

	// Admitted, At and Levels are the store's answer. At is by the store's clock.
	Admitted int
	At       time.Time
	Levels   []Level
}

// placeLife is how long a taker keeps its place in a line without drawing again.
const placeLife = time.Second

// Level is the state of a tally after a draw.
type Level struct {
	Used int64
	// Wait is how long until the tally has room for the event that did not fit. It is 0 if it has room now.
	Wait time.Duration
}

// Allow fills in an answer that admits every event.
func (d *Draw) Allow() {
	d.Admitted = len(d.Events)
	d.At = time.Now()
	d.Since = time.Time{}
	d.Levels = make([]Level, len(d.Tallies))
}

// Correction changes what a draw has added, whether or not there is room. It has one change for each tally. A negative
// change is taken from the draw's own slice. A positive one counts from now.
type Correction struct {
	Tallies []Tally
	// At is that of the draw.
	At      time.Time
	Changes []int64
}

// place is a taker's place in the line of a tally.
type place struct {
	taker          string
	since, expires micros
	amount         int64
}

// gauge is one tally during a draw from a Memory.
type gauge struct {
	Tally
	key digest
	// entries are those that count, oldest first. The note of each is its amount.
	entries []entry
	// others are the other takers in its line.
	others      []place
	used, added int64
}

func amountOf(e entry) int64 {
	amount, _ := strconv.ParseInt(e.note, 10, 64) // Only change writes it.
	return amount
}

// Draw implements Store.
func (m *Memory) Draw(_ context.Context, d *Draw) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.writeChanges(); err != nil {
		return err
	}
	d.At = time.Now()
	now := d.At.UnixMicro()
	gauges := make([]gauge, len(d.Tallies))
	for i, t := range d.Tallies {
		gauges[i] = m.gaugeOf(t, d.Taker, now)
	}

	d.Levels = make([]Level, len(gauges))
	var longestWait time.Duration
	for d.Admitted = 0; d.Admitted < len(d.Events); d.Admitted++ {
		event := d.Events[d.Admitted]
		for i := range gauges {
			d.Levels[i].Wait = gauges[i].waitFor(event[i], d, now)
			longestWait = max(longestWait, d.Levels[i].Wait)
		}
		if longestWait > 0 {
			break
		}
		for i := range gauges {
			gauges[i].added += event[i]
		}
		d.Since = time.Time{}
	}

	if longestWait > 0 && d.Since.IsZero() {
		d.Since = d.At
	}
	for i, g := range gauges {
		d.Levels[i].Used = g.used + g.added
		m.change(g.Tally, now, g.added, now)
		m.lines[g.key] = g.others
		// Room that is kept for longer than the tally's own length would only go unused.
		if longestWait > 0 && longestWait <= g.window().Length {
			own := place{taker: d.Taker, since: d.Since.UnixMicro(), expires: now + placeLife.Microseconds(), amount: d.Events[d.Admitted][i]}
			m.lines[g.key] = append(g.others, own)
		}
	}
	return m.writeChanges()
}

func (m *Memory) gaugeOf(t Tally, taker string, now micros) gauge {
	g := gauge{Tally: t, key: m.digestOf(t.log())}
	g.others = slices.DeleteFunc(m.lines[g.key], func(p place) bool { return p.taker == taker || p.expires <= now })
	if l := m.logs[g.key]; l != nil {
		since, _ := t.window().span(now)
		g.entries = l.entries[l.from(since):]
	}
	for _, e := range g.entries {
		g.used += amountOf(e)
	}
	return g
}

// waitFor returns how long until there is room for the draw's next event, and for those that are ahead of it in the line.
func (g *gauge) waitFor(amount int64, d *Draw, now micros) time.Duration {
	if amount == 0 {
		return 0
	}
	lacking := g.used + g.added + amount - g.Limit
	since := d.Since.UnixMicro()
	for _, p := range g.others {
		if d.Since.IsZero() || p.since < since || p.since == since && p.taker < d.Taker {
			lacking += p.amount
		}
	}
	if lacking <= 0 {
		return 0
	}
	for _, e := range g.entries {
		lacking -= amountOf(e)
		if lacking <= 0 {
			return g.window().Length - time.Duration(now-e.at)*time.Microsecond
		}
	}
	return g.window().Length
}

// Correct implements Store.
func (m *Memory) Correct(_ context.Context, c Correction) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now().UnixMicro()
	for i, t := range c.Tallies {
		at := now
		if c.Changes[i] < 0 {
			at = c.At.UnixMicro()
		}
		m.change(t, at, c.Changes[i], now)
	}
	return m.writeChanges()
}

// change adds an amount, which may be negative, to the slice that contains a time.
func (m *Memory) change(t Tally, at micros, amount int64, now micros) {
	if amount == 0 {
		return
	}
	e := entry{at: at - at%t.sliceWidth()}
	e.id = uint64(e.at) //nolint:gosec // The time is after 1970.
	v := m.visit(t.log(), e.id)
	if v.own >= 0 {
		amount += amountOf(v.log.entries[v.own])
	}
	if amount <= 0 {
		m.forget(v, e)
		return
	}
	e.note = strconv.FormatInt(amount, 10)
	m.enter(v, []Window{t.window()}, e, now, 0)
}
