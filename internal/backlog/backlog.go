// Package backlog measures the messages that wait in a buffer. It does not depend on any broker. The driver of a
// log-based broker describes its partitions and calls Measure. Any other driver fills in as much of a Measurement as it
// can.
package backlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// ErrNotOffered marks a failed reading that the config expects, and that is no fault.
var ErrNotOffered = errors.New("the buffer does not tell its backlog")

// Reader reads the backlog of one scheduler's buffer, and changes nothing.
type Reader struct {
	// Cluster is the same for all readers that ask the same servers.
	Cluster string
	Read    func(context.Context) (Measurement, error)
}

// Measurement is the state of a buffer at one moment.
type Measurement struct {
	// Cohorts are the waiting messages, oldest first.
	Cohorts []Cohort
	// Deferred counts the messages that wait apart from the Cohorts, each for a time of its own.
	Deferred int64
	// OmitsDelivered is true if the messages that lanes have received are not counted, until they are delivered again.
	// That includes those that a lane has deferred.
	OmitsDelivered bool
	Inflow         Inflow
	// Retention is how long the broker keeps a message, or 0 for ever.
	Retention time.Duration
	// RetentionAssumed is true if the broker did not report its retention, so Retention comes from the config.
	RetentionAssumed bool
	// Lost is how many messages, at most, the broker has deleted that the group had yet to read. A lane resets it when it
	// moves past them.
	Lost int64
	// Room is nil unless the buffer refuses messages when it is full.
	Room *Room
	// Keys is nil unless the messages take turns.
	Keys *Keys
	// DeadLetters is nil unless they were counted too.
	DeadLetters *DeadLetters
	// Unreadable names the parts of the buffer, such as "partition 3", whose messages could not be counted.
	Unreadable []string
	Hazards    []report.Hazard
}

// Keys describes the keys of the waiting messages, and names none of them.
type Keys struct {
	// Paused are those that an operator has paused, and Held those that the target has turned away.
	Paused KeyCount `json:"paused"`
	Held   KeyCount `json:"held"`
	// HeldFor is what the target said about one of those.
	HeldFor string `json:"held_for,omitempty"`
	// Largest has the largest of the other keys.
	Largest []KeyLoad `json:"-"`
	// Zones counts the messages of each zone, under local_hours. It leaves out those of ordered keys.
	Zones map[string]int64 `json:"zones,omitempty"`
	// Keyless counts the messages that lack the field of per_key, if there are many.
	Keyless int64 `json:"-"`
}

// UnknownZone stands for the zone of the messages that name none that is known.
const UnknownZone = "unknown"

// KeyCount is some keys, with their messages.
type KeyCount struct {
	Keys     int64 `json:"keys"`
	Messages int64 `json:"messages"`
}

// Add counts a key.
func (c *KeyCount) Add(messages int64) {
	c.Keys++
	c.Messages += messages
}

// Stopped returns how many messages wait for a pause or a hold to end. The Keys may be nil.
func (k *Keys) Stopped() int64 {
	if k == nil {
		return 0
	}
	return k.Paused.Messages + k.Held.Messages
}

// KeyLoad is what one key has to send. Its Rate is 0 if it has no limit.
type KeyLoad struct {
	Messages     int64
	Rate, Weight float64
}

// Room is how full a buffer is. Its dead letters count too.
type Room struct {
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
	// DiskFull means that the buffer refuses messages for lack of room on its disk.
	DiskFull bool `json:"disk_full"`
}

// NearlyFull is the Share at which an operator is warned.
const NearlyFull = 0.8

// Share returns how much of its MaxBytes the buffer has used.
func (r Room) Share() float64 { return float64(r.Bytes) / float64(r.MaxBytes) }

func (r Room) String() string {
	text := fmt.Sprintf("%s of %s", keys.Bytes(r.Bytes), keys.Bytes(r.MaxBytes))
	if r.DiskFull {
		text += ", but its disk is full"
	}
	return text
}

// DeadLetters is the state of a scheduler's dead letters. If schedulers share a dead-letter topic, it includes the letters
// of the others.
type DeadLetters struct {
	Waiting int64
	// Lost is how many, at most, the broker has deleted while they waited. A redrive or a discard resets it.
	Lost int64
	// Oldest is when the first of those that wait was stored. It is zero if none waits, or the broker does not tell.
	Oldest time.Time
	// Retention is how long the broker keeps a letter, or 0 for ever.
	Retention time.Duration
}

// Cohort is a number of messages that were stored at Since, or soon after. Since is zero if the broker does not report
// when messages were stored.
type Cohort struct {
	Since    time.Time
	Messages int64
}

// Inflow is the average number of messages published a second, over the last hour and over the last day. The daily
// average is needed because a nightly window must also carry what arrives at noon.
type Inflow struct{ Hour, Day float64 }

// Hides reports whether deferred messages may wait that the reading does not count. deferredUntil is the latest time to
// which a lane has deferred one.
func (r Measurement) Hides(deferredUntil, now time.Time) bool {
	return r.OmitsDelivered && deferredUntil.After(now)
}

// Messages returns how many messages wait.
func (r Measurement) Messages() int64 {
	n := r.Deferred
	for _, c := range r.Cohorts {
		n += c.Messages
	}
	return n
}

// Oldest is when the oldest waiting message was stored, and zero if there is none or it is not known.
func (r Measurement) Oldest() time.Time {
	if len(r.Cohorts) == 0 {
		return time.Time{}
	}
	return r.Cohorts[0].Since
}

// Partition is one log of a buffer, as a consumer group sees it.
type Partition struct {
	// The messages from offset Next up to End wait.
	Next, End int64
	// Oldest is when the message at Next was stored.
	Oldest time.Time
	// Redeliveries is true for a log of messages that wait for redelivery. They do not count as inflow.
	Redeliveries bool
	// Waiting, unless nil, counts the messages that wait between two offsets. Without it, all of them do.
	Waiting func(from, to int64) int64
	// OffsetAt returns the offset of the first message stored at t or later, or the end if there is none.
	OffsetAt func(ctx context.Context, t time.Time) (int64, error)
}

const (
	// cohortsPerRetention sets the resolution of ages. With a retention of 72 hours, a cohort spans 3 hours.
	cohortsPerRetention  = 24
	concurrentPartitions = 8
)

// Measure asks the partitions how old their messages are, and how fast they arrived. It needs no earlier reading. The
// retention must be positive. Ages up to maxAge, which may be 0, are measured more finely.
func Measure(ctx context.Context, partitions []Partition, retention, maxAge time.Duration, now time.Time) (Measurement, error) {
	cohorts := make([][]Cohort, len(partitions))
	inflows := make([]Inflow, len(partitions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentPartitions)
	for i, p := range partitions {
		group.Go(func() (err error) {
			cohorts[i], err = p.cohorts(ctx, retention, maxAge, now)
			if err != nil || p.Redeliveries {
				return err
			}
			// Look back no further than the retention, because older messages may have been deleted.
			inflows[i].Hour, err = p.inflow(ctx, min(time.Hour, retention), now)
			if err != nil {
				return err
			}
			inflows[i].Day, err = p.inflow(ctx, min(24*time.Hour, retention), now)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Measurement{}, err
	}
	r := Measurement{Cohorts: slices.Concat(cohorts...), Retention: retention}
	slices.SortFunc(r.Cohorts, func(a, b Cohort) int { return a.Since.Compare(b.Since) })
	for _, inflow := range inflows {
		r.Inflow.Hour += inflow.Hour
		r.Inflow.Day += inflow.Day
	}
	return r, nil
}

// cohorts groups the waiting messages by age. The boundaries are fixed instants and not relative to now, so that each
// reading searches the pages that the previous one brought into the broker's cache.
func (p Partition) cohorts(ctx context.Context, retention, maxAge time.Duration, now time.Time) ([]Cohort, error) {
	var cohorts []Cohort
	since := p.Oldest
	next := p.Next
	for next < p.End {
		until := nextBoundary(since, retention, now)
		if maxAge > 0 {
			until = window.Earlier(until, nextBoundary(since, maxAge, now))
		}
		end := p.End
		if until.Before(now) {
			offset, err := p.OffsetAt(ctx, until)
			if err != nil {
				return nil, err
			}
			end = min(offset, end)
		}
		end = max(end, next)
		if n := p.waiting(next, end); n > 0 {
			cohorts = append(cohorts, Cohort{Since: since, Messages: n})
		}
		next = end
		since = until
	}
	return cohorts, nil
}

func (p Partition) waiting(from, to int64) int64 {
	if p.Waiting == nil {
		return to - from
	}
	return p.Waiting(from, to)
}

// nextBoundary returns the first boundary after a time, of those that divide the span before now.
func nextBoundary(after time.Time, span time.Duration, now time.Time) time.Time {
	step := span / cohortsPerRetention
	return window.Later(after, now.Add(-span)).Truncate(step).Add(step)
}

func (p Partition) inflow(ctx context.Context, period time.Duration, now time.Time) (float64, error) {
	if p.End == 0 {
		return 0, nil
	}
	offset, err := p.OffsetAt(ctx, now.Add(-period))
	return float64(max(p.End-offset, 0)) / period.Seconds(), err
}

// Lag is how far a consumer group of a target is behind.
type Lag struct {
	// Messages is how many messages the group has not committed yet.
	Messages int64
	// Consumed rises by one for each message that the group commits. Its starting point has no meaning.
	Consumed int64
	// UsualCommitInterval is how often this broker's clients commit by default.
	UsualCommitInterval time.Duration
	// Note tells an operator what else Messages includes, and any cure. It is a clause about the group, or empty.
	Note string
}
