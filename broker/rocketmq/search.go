package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/scan"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// Search implements broker.Searcher. It looks a key up in the brokers' index, which needs a name server. A source id is
// not in that index once a message has been forwarded. For that, or with no index, it reads each topic's newest messages.
func (s *buffer) Search(ctx context.Context, q broker.Query) (missed []string) {
	o := s.options
	missed = (&topicSearch{Query: q, topic: o.Topic, group: o.Group}).run(ctx, s.admin())
	for _, topic := range o.DivertTopics {
		missed = append(missed, (&topicSearch{Query: q, topic: topic, state: broker.Diverted}).run(ctx, s.admin())...)
	}
	return missed
}

// SearchTarget is like Source.Search, for a topic to which messages are forwarded.
func (p *Pool) SearchTarget(ctx context.Context, endpoint Endpoint, adminAddress, topic string, q broker.Query) (missed []string) {
	return (&topicSearch{Query: q, topic: topic, state: broker.Arrived}).run(ctx, endpoint.cluster(&p.admin, adminAddress))
}

// topicSearch is the search of one topic. For the buffer it has a group, whose offsets give a message's state. In any
// other topic, all messages have the same state.
type topicSearch struct {
	broker.Query
	topic, group string
	state        broker.State

	// These have an element for each queue.
	brokers []remoting.Broker
	logs    []remoting.Log
	spans   []scan.Span
}

func (t *topicSearch) run(ctx context.Context, cluster remoting.Cluster) (missed []string) {
	brokers, err := cluster.Brokers(ctx, t.topic)
	if err != nil {
		return []string{err.Error()}
	}
	for _, b := range brokers {
		logs, err := b.Logs(ctx, t.group)
		if err != nil {
			missed = append(missed, fmt.Sprintf("%s: %v", t.topic, err))
			continue
		}
		for _, log := range logs {
			t.brokers = append(t.brokers, b)
			t.logs = append(t.logs, log)
			t.spans = append(t.spans, log.Span)
		}
	}
	if grpcDialect.isLegalKey(t.Key) && brokers[0].CanLookUp() { // Any other key may be encoded, and not in the index.
		return append(missed, t.lookUp(ctx)...)
	}
	return append(missed, scan.Newest(t.topic, t.spans, t.Query, func(i int, from int64, progress func(int64)) error {
		return t.logs[i].Peek(ctx, from, func(records []remoting.Record) error {
			for _, r := range records {
				t.consider(i, r)
			}
			progress(records[len(records)-1].Offset + 1)
			return nil
		})
	})...)
}

// lookUp asks each broker's index once for the topic, and once for its redeliveries.
func (t *topicSearch) lookUp(ctx context.Context) (missed []string) {
	asked := make(map[[2]string]bool)
	for first, log := range t.logs {
		b := t.brokers[first]
		index := [2]string{b.Name, log.Topic()}
		if asked[index] {
			continue
		}
		asked[index] = true
		records, err := b.Lookup(ctx, log.Topic(), t.Key)
		if err != nil {
			missed = append(missed, fmt.Sprintf("%s: %v", log.Topic(), err))
		}
		if len(records) >= remoting.MaxLookup {
			missed = append(missed, fmt.Sprintf("%s on %s: its index gives only the newest %d messages of a key", log.Topic(), b.Name, len(records)))
		}
		for _, r := range records {
			i := slices.IndexFunc(t.logs[first:], func(l remoting.Log) bool { return l.Holds(r) })
			if i >= 0 {
				t.consider(first+i, r)
			}
		}
	}
	return missed
}

// consider reports a record of logs[i] if it matches.
func (t *topicSearch) consider(i int, r remoting.Record) {
	message := &deliveryOfRecord(r).Message
	if !t.Matches(message) {
		return
	}
	sighting := broker.Sighting{Message: message, State: t.state, Place: fmt.Sprintf("%s/%d", t.spans[i].Name, r.Offset), At: r.Stored}
	if t.group != "" {
		sighting.State, sighting.Ahead = scan.InBuffer(t.spans, i, r.Offset)
		if until := notBeforeIn(r.Properties); until.After(time.Now()) {
			sighting.State = broker.Deferred
			sighting.Until = until
		}
	}
	t.Found(sighting)
}
