package sliding

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"
)

// Memory is a Store in this process. It needs no closing: once its logs have expired, nothing refers to it.
type Memory struct {
	seeds    [2]maphash.Seed
	maxBytes int

	mu   sync.Mutex
	logs map[digest]*log
	// unconfirmed holds, for each event, the last copy that was recorded and neither confirmed nor forgotten.
	unconfirmed map[eventKey]unconfirmedCopy
	// lines has the takers that wait for room in each tally.
	lines    map[digest][]place
	bytes    int
	sweeping bool

	// journal is nil unless the store is from Restore. unwritten has the changes that it lacks.
	journal   Journal
	unwritten []Row
}

// eventKey identifies an event, whichever copy it is. It includes the first log, because one event can be checked
// against several sets of rules.
type eventKey struct {
	firstLog digest
	id       uint64
}

type unconfirmedCopy struct {
	id      uint64 // the id of the copy's entries
	expires micros
}

// digest is a fixed-size hash of a log's identity.
type digest = [2]uint64

const sweepPeriod = 10 * time.Second

var errFull = errors.New("the memory store is full: it holds about 1 GiB of events; use Redis, or shorter periods")

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, maxBytes: 1 << 30,
		logs: make(map[digest]*log), unconfirmed: make(map[eventKey]unconfirmedCopy), lines: make(map[digest][]place),
	}
}

// Apply implements Store. It fails only when it is full, or its journal fails.
func (m *Memory) Apply(_ context.Context, op Op, claims []Claim) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if (op.Verb == Record || op.Verb == Confirm) && m.bytes > m.maxBytes {
		return errFull
	}
	// While the journal fails, changes must not pile up.
	if err := m.writeChanges(); err != nil {
		return err
	}
	clock := time.Now().UnixMicro()
	for i := range claims {
		m.apply(op, &claims[i], clock)
	}
	return m.writeChanges()
}

// visit is what a claim found in one of its logs.
type visit struct {
	key  digest
	log  *log
	own  int // the index of the claim's entry, or -1
	full bool
}

// noLog stands in for a log that does not exist yet. It is always empty.
var noLog log

// visit looks for the entry that has an id.
func (m *Memory) visit(l Log, id uint64) visit {
	key := m.digestOf(l)
	found := cmp.Or(m.logs[key], &noLog)
	return visit{key: key, log: found, own: found.find(id)}
}

func (m *Memory) apply(op Op, c *Claim, clock micros) {
	e := entry{at: clock, note: c.Note}
	if !c.At.IsZero() {
		e.at = c.At.UnixMicro()
	}
	if c.ID != "" {
		e.id = m.idOf(c.ID, c.Note)
	}
	c.Answer = Answer{Readings: c.Readings[:0]}
	var event eventKey
	if c.isCopy() {
		event = eventKey{m.digestOf(c.Logs[0]), e.id}
		e.id = m.idOf(c.ID, c.Note, c.Copy)
		m.settleEarlierCopy(op, c, event, e)
	}

	visits := make([]visit, 0, 4)
	admitted := true
	for _, l := range c.Logs {
		v := m.visit(l, e.id)
		c.Repeated = c.Repeated || v.own >= 0
		if op.Verb == Forget {
			m.forget(v, e)
		} else if op.Verb == Confirm && (!l.Advisory || v.own >= 0) {
			m.enter(v, l.Windows, e, clock, 0)
		}
		if !op.Verb.Answers() {
			continue
		}
		for _, w := range l.Windows {
			r := v.log.read(op, w, e.at, v.own)
			c.Readings = append(c.Readings, r)
			v.full = v.full || r.Wait > 0
		}
		visits = append(visits, v)
		admitted = admitted && (!v.full || l.Advisory)
	}
	if op.Verb != Record || !admitted {
		return
	}
	var expires micros
	for i, v := range visits {
		if !v.full {
			expires = max(expires, m.enter(v, c.Logs[i].Windows, e, clock, op.Lead.Microseconds()))
		}
	}
	if c.isCopy() && expires > 0 {
		m.trackCopy(event, unconfirmedCopy{e.id, expires})
	}
}

// settleEarlierCopy deals with the event's unconfirmed copy, if there is one. If e confirms or forgets that copy,
// the copy is no longer tracked. If e records another copy, e takes over the earlier copy's entries, unless they
// are still pending.
func (m *Memory) settleEarlierCopy(op Op, c *Claim, event eventKey, e entry) {
	earlier, found := m.unconfirmed[event]
	switch {
	case !found:
	case !op.Verb.Answers() && earlier.id == e.id:
		delete(m.unconfirmed, event)
		m.changed(Row{Log: event.firstLog, ID: event.id})
	case op.Verb == Record && earlier.id != e.id:
		for _, l := range c.Logs {
			key := m.digestOf(l)
			log := m.logs[key]
			if log == nil {
				continue
			}
			reassigned := log.reassign(earlier.id, e)
			if reassigned {
				m.trackCopy(event, unconfirmedCopy{e.id, earlier.expires})
				m.changed(Row{Log: key, ID: earlier.id})
				m.changed(Row{Log: key, ID: e.id, At: log.entries[log.find(e.id)].at, Expires: log.expires, Note: e.note})
			}
		}
	}
}

func (m *Memory) trackCopy(event eventKey, c unconfirmedCopy) {
	m.unconfirmed[event] = c
	m.changed(Row{Log: event.firstLog, ID: event.id, Copy: c.id, Expires: c.expires})
}

func (m *Memory) digestOf(l Log) digest {
	return m.hash(l.appendIdentity(appendPart(make([]byte, 0, 256), l.Namespace)))
}

// idOf never returns 0, which stands for no id.
func (m *Memory) idOf(parts ...string) uint64 {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = appendPart(text, part)
	}
	return m.hash(text)[0] | 1
}

func (m *Memory) forget(v visit, e entry) {
	if v.own >= 0 {
		m.drop(v)
		m.changed(Row{Log: v.key, ID: e.id})
	}
}

func (m *Memory) drop(v visit) {
	if v.own >= 0 {
		m.bytes -= v.log.bytes
		v.log.remove(v.own, v.own+1)
		m.bytes += v.log.bytes
	}
}

// enter adds e to the log, in place of the claim's earlier entry, and removes the entries that no window counts any
// more. It returns the time at which the log expires.
func (m *Memory) enter(v visit, windows []Window, e entry, clock, lead micros) micros {
	m.drop(v)
	l := v.log
	m.bytes -= l.bytes
	if l == &noLog {
		l = newLog()
		m.logs[v.key] = l
	}
	oldest, expires := micros(math.MaxInt64), micros(0)
	for _, w := range windows {
		since, until := w.span(e.at)
		if lead > 0 {
			_, until = w.span(e.at + lead)
		}
		oldest = min(oldest, since)
		expires = max(expires, clock+until-e.at)
	}
	l.expires = max(l.expires, expires)
	l.remove(0, l.from(oldest))
	e.at += lead
	l.add(e)
	m.changed(Row{Log: v.key, ID: e.id, At: e.at, Expires: expires, Note: e.note})
	m.bytes += l.bytes
	if !m.sweeping {
		m.sweeping = true
		time.AfterFunc(sweepPeriod, m.sweep)
	}
	return l.expires
}

// sweep deletes the expired logs, and schedules itself again while any log remains.
func (m *Memory) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now().UnixMicro()
	seen := 0
	for key, l := range m.logs {
		if l.expires <= now {
			m.bytes -= l.bytes
			delete(m.logs, key)
		}
		seen++
		if seen%256 == 0 {
			// Release the lock briefly, so that a long sweep does not block checks.
			m.mu.Unlock()
			m.mu.Lock()
		}
	}
	maps.DeleteFunc(m.unconfirmed, func(_ eventKey, c unconfirmedCopy) bool { return c.expires <= now })
	m.sweeping = len(m.logs) > 0
	if m.sweeping {
		time.AfterFunc(sweepPeriod, m.sweep)
	} else {
		m.logs = make(map[digest]*log) // An emptied map does not release its memory.
	}
}
