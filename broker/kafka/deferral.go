package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// A partition is read in order, so a record with a long wait would block one with a short wait behind it. Each partition
// of the defer topic is therefore a tier, which holds its records for one fixed delay: from 1 second up to about half
// an hour. A record goes to the longest tier that fits its wait. When that delay is over, the record is rewritten to the
// tier for the rest of its wait, and so on until no wait is left.

const (
	deferralHeader = kafkaapi.DeferralHeader
	// maxDeferredInFlight bounds the in-flight records of one defer partition, and so the size of a batch of rewrites.
	maxDeferredInFlight = 512
)

// deferral is the content of a deferred record's last header. Its times are Unix milliseconds.
type deferral struct {
	// Group lets schedulers share a defer topic.
	Group   string `json:"group"`
	ID      string `json:"id"`
	Born    int64  `json:"born"`
	Attempt int    `json:"attempt"`
	Until   int64  `json:"until"`
	// Due is when the record leaves its current tier. Until is when its whole wait is over.
	Due int64 `json:"due"`
}

// tierFor returns the partition for a wait, and how long that partition will hold the record.
func tierFor(wait time.Duration, partitions int) (tier int, holds time.Duration) {
	tiers := min(partitions, 12)
	ratio := math.Pow(4096, 1/float64(tiers))
	for holds = time.Second; tier < tiers-1 && float64(wait) >= float64(holds)*ratio; tier++ {
		holds = time.Duration(float64(holds) * ratio)
	}
	return tier, min(holds, wait)
}

// Defer implements broker.Source. It writes the message to the defer topic, and then acks it in the buffer.
func (s *Source) Defer(ctx context.Context, delivery *broker.Delivery, until time.Time) error {
	if s.Expired(delivery) {
		_ = s.release(delivery) // The partition's next member delivers it, which is all that was asked.
		return nil
	}
	if s.deferTo == "" {
		return errors.New("there is no defer_topic")
	}
	record := s.deferredRecord(delivery, until.UnixMilli()+1, delivery.Attempt+1)
	if err := s.sinks[s.deferTo].produce(ctx, []*kgo.Record{record})[0]; err != nil {
		return err
	}
	s.Ack(ctx, []*broker.Delivery{delivery})
	return nil
}

func (s *Source) deferredRecord(d *broker.Delivery, until int64, attempt int) *kgo.Record {
	now := time.UnixMilli(time.Now().UnixMilli())
	tier, holds := tierFor(time.UnixMilli(until).Sub(now), s.sinks[s.deferTo].partitions())
	note, _ := json.Marshal(deferral{ // Text and numbers always encode.
		Group: s.options.Group, ID: d.ID, Born: d.Timestamp.UnixMilli(), Attempt: attempt,
		Until: until, Due: now.Add(holds).UnixMilli(),
	})
	r := &kgo.Record{Partition: int32(tier)} //nolint:gosec // There are at most 12.
	fill(r, &d.Message)
	r.Timestamp = now
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: deferralHeader, Value: note})
	return r
}

// deferralOf decodes a record's deferral header. It returns nil for a record that this group did not defer.
func (s *Source) deferralOf(r *kgo.Record) *deferral {
	var d deferral
	last := len(r.Headers) - 1
	if last < 0 || r.Headers[last].Key != deferralHeader {
		return nil
	}
	err := json.Unmarshal(r.Headers[last].Value, &d)
	if err != nil || d.Group != s.options.Group {
		return nil
	}
	return &d
}

// takeDeferred returns up to n records whose wait is over. It also returns when the next record is due, or latest if
// that is sooner. Records that must wait longer in another tier are queued for rewriteDeferred. It must be called with
// s.mu held.
func (s *Source) takeDeferred(n int, latest time.Time) (deliveries []*broker.Delivery, due time.Time) {
	now := time.Now().UnixMilli()
	for _, p := range s.partitions {
		if p.topic == s.options.Topic || p.leaving.Load() {
			continue
		}
		p.progress.prune()
		for len(deliveries) < n && p.lent < maxDeferredInFlight && p.mayDequeue(s.finishedBits) {
			d := s.deferralOf(p.queue[0])
			if d == nil {
				p.skip()
				continue
			}
			if d.Due > now {
				latest = slices.MinFunc([]time.Time{latest, time.UnixMilli(d.Due)}, time.Time.Compare)
				break
			}
			entry, r := p.dequeue()
			if entry == nil {
				continue
			}
			detach(r)
			r.Headers = r.Headers[:len(r.Headers)-1]
			entry.Delivery = broker.Delivery{Message: messageOf(r), Attempt: d.Attempt, Movable: true}
			entry.deferral = d
			entry.ID = d.ID
			entry.Timestamp = time.UnixMilli(d.Born)
			if d.Until > now {
				p.lent++
				s.pendingRewrites = append(s.pendingRewrites, entry)
				s.mu.Notify()
			} else {
				deliveries = append(deliveries, s.lend(entry))
			}
		}
		s.resume(p)
	}
	return deliveries, latest
}

// rewriteDeferred writes the pending rewrites to their next tier, until ctx ends. It retries a failure after
// callTimeout.
func (s *Source) rewriteDeferred(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.deferTo != "" && ctx.Err() == nil {
		batch := s.takeRewrites()
		if len(batch) == 0 {
			s.rewriteFailures.note(nil)
			s.mu.Await(ctx)
			continue
		}
		s.mu.Unlock()
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		failed, err := s.rewrite(call, batch)
		if err != nil {
			select {
			case <-ctx.Done():
			case <-call.Done():
			}
		}
		cancel()
		s.mu.Lock()
		s.rewriteFailures.note(err)
		s.pendingRewrites = append(s.pendingRewrites, failed...)
	}
}

// takeRewrites empties the pending rewrites. It leaves those of a partition that is leaving to its next member, so that
// a failing write does not hold up the handover. It must be called with s.mu held.
func (s *Source) takeRewrites() (batch []*inFlightRecord) {
	for _, entry := range s.pendingRewrites {
		if entry.from.leaving.Load() {
			entry.from.lent--
			s.mu.Notify()
		} else {
			batch = append(batch, entry)
		}
	}
	s.pendingRewrites = nil
	return batch
}

// rewrite writes deferred records to the defer topic again, and finishes the old copies. It returns the records that it
// could not write.
func (s *Source) rewrite(ctx context.Context, batch []*inFlightRecord) (failed []*inFlightRecord, err error) {
	records := make([]*kgo.Record, len(batch))
	for i, entry := range batch {
		records[i] = s.deferredRecord(&entry.Delivery, entry.deferral.Until, entry.Attempt)
	}
	errs := s.sinks[s.deferTo].produce(ctx, records)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, entry := range batch {
		if errs[i] == nil {
			entry.finish()
		} else {
			failed = append(failed, entry)
			err = errs[i]
		}
	}
	s.mu.Notify()
	return failed, err
}

// adoptFormerDeferTopics makes the source read the topics in which its group still has deferred records, although the
// options no longer name them. Removing a rule with its defer_topic would otherwise leave those records to Kafka's
// retention. A failure is only logged, so that a topic which is no longer in the config cannot halt the buffer.
func (s *Source) adoptFormerDeferTopics(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	former, err := kafkaapi.FormerDeferTopics(ctx, s.admin, s.options.Group, s.topics()...)
	if err != nil {
		s.options.Log.Warn("cannot look for deferred messages in a former defer_topic", "error", err)
	}
	for _, topic := range former {
		if s.deferTo == "" {
			err := s.deferToFormer(ctx, topic)
			if err != nil {
				s.options.Log.Warn("deferred messages cannot leave a former defer_topic", "topic", topic, "error", err)
				continue
			}
		}
		s.deferTopics = append(s.deferTopics, topic)
	}
}

// deferToFormer lets records that must wait longer be written back to the topic that they came from.
func (s *Source) deferToFormer(ctx context.Context, topic string) error {
	if s.sinks[topic] != nil {
		return errors.New("it has another use now")
	}
	sink := NewSink(s.options.Endpoint, topic)
	sink.preassigned = true
	err := sink.Open(ctx)
	if err != nil {
		return errors.Join(err, sink.Close())
	}
	s.sinks[topic] = sink
	s.deferTo = topic
	return nil
}
