package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// The proxy hides these properties, so no redrive can pass them on, or make them part of a dedup id.
const (
	// deadAtProperty holds when a letter first came to the group's dead-letter queue, in Unix milliseconds, once it has
	// been written there again.
	deadAtProperty = "ARRIVE_TIME"
	// originProperty is where the broker notes the topic that a dead letter was in, unless the message has it already.
	originProperty = "RETRY_TOPIC"
)

// groupQueueReader gives the records of a group's own dead-letter queue the form that they would have in a dead-letter
// topic. The broker keeps them unchanged, in one queue for all the buffers that the group reads.
type groupQueueReader struct {
	source *buffer
	// otherBuffers says, for each origin that has been looked up, whether the group reads that topic too. If it does not,
	// a producer has copied the originProperty from another message.
	otherBuffers map[string]bool
}

func (g *groupQueueReader) delivery(r remoting.Record) *broker.Delivery {
	d := deliveryOfRecord(r)
	group := d.OrderKey
	if g.source.options.IgnoreOrder { // The dedup id depends on that option.
		d.OrderKey = ""
	}
	var notes []broker.Header
	if origin := g.originOf(r); g.otherBuffers[origin] {
		notes = []broker.Header{{Name: letters.Buffer, Value: []byte(origin)}, {Name: letters.Group, Value: []byte(g.source.options.Group)}}
	}
	d.Message = *annotatedCopy(&d.Message, group, notes)
	d.Timestamp = deadAt(r)
	return d
}

// originOf returns the topic that a record was published to. For one that was redelivered, the broker notes the retry
// topic, whose name has the group's, one separator, and the topic's.
func (g *groupQueueReader) originOf(r remoting.Record) string {
	origin := r.Properties[originProperty]
	rest, retried := strings.CutPrefix(origin, "%RETRY%"+g.source.options.Group)
	if retried && rest != "" {
		return rest[1:]
	}
	return origin
}

// lookUpOrigins must be called for a record before delivery is.
func (g *groupQueueReader) lookUpOrigins(ctx context.Context, records []remoting.Record) error {
	o := g.source.options
	for _, r := range records {
		origin := g.originOf(r)
		_, known := g.otherBuffers[origin]
		// A name with a percent sign is a retry topic's, or has a namespace.
		if known || origin == "" || origin == o.Topic || origin == o.DeadLetterTopic || strings.Contains(origin, "%") {
			continue
		}
		reads, err := g.groupReads(ctx, origin)
		if err != nil {
			return fmt.Errorf("cannot tell whether the letters from topic %q are another scheduler's: %w", origin, err)
		}
		g.otherBuffers[origin] = reads
	}
	return nil
}

func (g *groupQueueReader) groupReads(ctx context.Context, topic string) (bool, error) {
	brokers, err := g.source.admin().Brokers(ctx, topic)
	if errors.Is(err, errNoTopic) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, b := range brokers {
		unpinned, err := b.Unpinned(ctx, g.source.options.Group)
		if err != nil || unpinned < b.Queues {
			return true, err
		}
	}
	return false, nil
}

// deadAt returns when a record of the group's dead-letter queue was dead-lettered.
func deadAt(r remoting.Record) time.Time {
	millis, err := strconv.ParseInt(r.Properties[deadAtProperty], 10, 64)
	if err != nil {
		return r.Stored
	}
	return time.UnixMilli(millis)
}
