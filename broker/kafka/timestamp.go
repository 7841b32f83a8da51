package kafka

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// Timestamp says which timestamp a sink gives a record. Kafka counts a record's retention from its timestamp.
type Timestamp string

// The choices. A record that gets the time of the send keeps its original timestamp in the header bufferbridge_born.
const (
	// AutoTimestamp is OriginalTimestamp, unless the topic would replace or refuse that time, or keep the record for under half
	// its retention. Then it is SendTimestamp.
	AutoTimestamp     Timestamp = "auto"
	OriginalTimestamp Timestamp = "original"
	SendTimestamp     Timestamp = "send"
)

// refusalMemory is how long the age of a refused timestamp is used to estimate the topic's limit, when the topic's
// settings cannot be read.
const refusalMemory = 10 * time.Minute

// timestamper chooses the timestamps of one sink's records.
type timestamper struct {
	choice  Timestamp
	refused atomic.Pointer[refusedAge]
}

// refusedAge is the age of the latest timestamp that the broker refused as too old, and when it did so.
type refusedAge struct {
	age time.Duration
	at  time.Time
}

// stamp sets a record's timestamp to now, unless the record can keep its own.
func (t *timestamper) stamp(r *outgoing, topic *kafkaapi.Topic, now time.Time) {
	if r.restamped || !t.keeps(r.Timestamp, topic, now) {
		r.restamp(now)
	}
}

func (t *timestamper) keeps(timestamp time.Time, topic *kafkaapi.Topic, now time.Time) bool {
	if t.choice != AutoTimestamp {
		return t.choice == OriginalTimestamp
	}
	maxAge := topic.MaxAge()
	refused := t.refused.Load()
	if !topic.Configured && refused != nil && now.Sub(refused.at) < refusalMemory {
		// Each record of a backlog is only a little younger than the one before, so it would be refused too. Halving
		// the age finds the limit in a few refusals.
		maxAge = min(maxAge, refused.age/2)
	}
	// A broker that dates the records itself would lose the first time, so that must go in the header.
	return !topic.DatedByBroker && now.Sub(timestamp) <= maxAge && timestamp.Sub(now) <= topic.MaxFuture
}

// restampAfterRefusal sets a record's timestamp to now, after the broker refused the record's own. It reports false if
// the record had been restamped already.
func (t *timestamper) restampAfterRefusal(r *outgoing, now time.Time) bool {
	if r.restamped {
		return false
	}
	if r.Timestamp.Before(now) {
		t.refused.Store(&refusedAge{age: now.Sub(r.Timestamp), at: now})
	}
	r.restamp(now)
	return true
}

// restamp sets the timestamp to now. It saves the original in bornHeader, unless the record has no timestamp or already
// has that header.
func (r *outgoing) restamp(now time.Time) {
	hasBorn := slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool {
		if h.Key != bornHeader {
			return false
		}
		_, err := strconv.ParseInt(string(h.Value), 10, 64)
		return err == nil
	})
	if !r.restamped && !hasBorn && !r.Timestamp.IsZero() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: bornHeader, Value: strconv.AppendInt(nil, r.Timestamp.UnixMilli(), 10)})
	}
	r.Timestamp = now
	r.restamped = true
}
