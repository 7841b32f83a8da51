package store

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// notSynced is the hazard of a database that confirms a commit before it is on disk.
var notSynced = report.Hazard{
	Problem: "the store's database runs with fsync off, so a power cut can lose messages that it has confirmed",
	Fix:     "turn fsync on in postgresql.conf",
}

// mostCohorts bounds the cohorts of a measurement. An old backlog has wider ones.
const mostCohorts = 200

// measure reads the topic's counts, so its cost does not grow with the number of messages.
func (t *topic) measure(ctx context.Context) (m backlog.Measurement, err error) {
	err = t.read(ctx, func(tx *database.Tx, r topicRow) {
		m.Room = &backlog.Room{Bytes: r.bytes, MaxBytes: r.maxBytes}
		m.Cohorts, m.Deferred = waiting(tx, r)
		m.Inflow = backlog.Inflow{Hour: inflow(tx, r, time.Hour), Day: inflow(tx, r, inflowSpan)}
	})
	if err != nil || m.Room == nil {
		return m, err
	}
	db, err := t.store.forReading(ctx)
	if err != nil {
		return m, err
	}
	m.Room.DiskFull = db.Room(datadir.RoomToAdd) != nil
	syncs, err := db.Syncs(ctx)
	if !syncs {
		m.Hazards = []report.Hazard{notSynced}
	}
	return m, err
}

// waiting groups the messages that are due by their age, and counts the others.
func waiting(tx *database.Tx, r topicRow) (cohorts []backlog.Cohort, deferred int64) {
	thisMinute := r.now / minute
	var soon int64
	tx.Query(`SELECT count(*) FROM messages WHERE topic = $1 AND state IN ($2, $3) AND due > $4 AND due < $5`,
		r.id, ready, behind, r.now, (thisMinute+1)*minute).One(&soon)

	var at, messages, width int64
	tx.Query(`SELECT minute, waiting FROM minutes WHERE topic = $1 AND waiting > 0 ORDER BY minute`, r.id).Each(func() {
		if at == thisMinute {
			soon = min(soon, messages)
			deferred += soon
			messages -= soon
		}
		switch {
		case at > thisMinute:
			deferred += messages
		case messages == 0:
		case len(cohorts) > 0 && at < cohorts[len(cohorts)-1].Since.UnixMilli()/minute+width:
			cohorts[len(cohorts)-1].Messages += messages
		default:
			width = max(width, (thisMinute-at)/mostCohorts+1)
			cohorts = append(cohorts, backlog.Cohort{Since: time.UnixMilli(at * minute), Messages: messages})
		}
	}, &at, &messages)

	if len(cohorts) > 0 { // The start of its minute would make a fresh backlog look late.
		cohorts[0].Since = time.UnixMilli(min(firstDue(tx, r, held), firstDue(tx, r, ready), firstDue(tx, r, behind)))
	}
	return cohorts, deferred
}

// firstDue returns the earliest due time of the messages in a state, or the present if there are none.
func firstDue(tx *database.Tx, r topicRow, s state) int64 {
	due := r.now
	tx.Query(`SELECT due FROM messages WHERE topic = $1 AND state = $2 ORDER BY due LIMIT 1`, r.id, s).One(&due)
	return due
}

func inflow(tx *database.Tx, r topicRow, span time.Duration) float64 {
	var arrived int64
	tx.Query(`SELECT CAST(coalesce(sum(arrived), 0) AS BIGINT) FROM minutes WHERE topic = $1 AND minute > $2`,
		r.id, (r.now-span.Milliseconds())/minute).One(&arrived)
	return float64(arrived) / span.Seconds()
}

// fillingUp returns a hazard if a topic that a scheduler writes to is nearly full. It may have no reader whose status would tell.
func (t *topic) fillingUp(ctx context.Context) (hazards []report.Hazard) {
	_ = t.read(ctx, func(_ *database.Tx, r topicRow) { // The lanes report a store that is down.
		if room := (backlog.Room{Bytes: r.bytes, MaxBytes: r.maxBytes}); room.Share() >= backlog.NearlyFull {
			hazards = append(hazards, report.Hazard{
				Problem: fmt.Sprintf("the topic %s holds %s, and messages for it will wait once it is full", t.name, room),
				Fix:     "give it a scheduler that reads it, or raise that scheduler's rate or max_bytes",
			})
		}
	})
	return hazards
}

func (t *topic) countDeadLetters(ctx context.Context) (letters backlog.DeadLetters, err error) {
	err = t.read(ctx, func(tx *database.Tx, r topicRow) {
		if r.dead > 0 {
			letters = backlog.DeadLetters{Waiting: r.dead, Oldest: time.UnixMilli(firstDue(tx, r, dead))}
		}
	})
	return letters, err
}
