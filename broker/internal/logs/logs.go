// Package logs holds what the sources share that read by offset: Kafka's, and RocketMQ's classic one. A log is one
// partition or queue. The broker keeps one offset for each, so that offset must wait for the first unfinished record.
package logs

import (
	"context"
	"slices"
	"sync"
)

// Record is one that a source has read from a log.
type Record interface {
	// IsFinished reports whether the record need never be read again.
	IsFinished() bool
}

// Unfinished has the unfinished records of one log, in the order of their offsets. One that finishes stays until Prune.
type Unfinished[R Record] []R

// Prune forgets the records that have finished. The first that remains is where a later reader must begin.
func (u *Unfinished[R]) Prune() { *u = slices.DeleteFunc(*u, R.IsFinished) }

// Room divides what a lane can hold among its logs. Each log may have an equal share, or all that is free if that is more.
// So a log whose sends are slow cannot crowd out the others.
type Room struct{ share, free int }

// NewRoom is for a lane that has been lent so many records in all.
func NewRoom(capacity, logs, lent int) Room {
	return Room{share: 1 + (capacity-1)/max(logs, 1), free: capacity - lent}
}

// Admits reports whether a log may lend one more record, if it has lent so many.
func (r *Room) Admits(lent int) bool { return lent < max(r.share, r.free) }

// Fill counts one more record as lent.
func (r *Room) Fill() { r.free-- }

// Monitor is a mutex on which goroutines can wait for a change. Unlike with a sync.Cond, a wait can end with its context.
type Monitor struct {
	sync.Mutex
	changed chan struct{} // nil unless someone waits
}

// Notify wakes every caller of Await. The monitor must be locked.
func (m *Monitor) Notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Await unlocks the monitor, waits for the next Notify, and locks it again. It reports false if ctx ends first.
func (m *Monitor) Await(ctx context.Context) bool {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	changed := m.changed
	m.Unlock()
	defer m.Lock()
	select {
	case <-ctx.Done():
		return false
	case <-changed:
		return true
	}
}

// AwaitWhile calls Await for as long as a condition holds, or until ctx ends.
func (m *Monitor) AwaitWhile(ctx context.Context, holds func() bool) {
	for ctx.Err() == nil && holds() {
		m.Await(ctx)
	}
}
