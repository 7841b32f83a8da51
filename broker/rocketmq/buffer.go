package rocketmq

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// buffer is what the sources of both protocols share: the topics beside the buffer, its dead letters, and searches.
type buffer struct {
	pool    *Pool
	options SourceOptions
	sinks   letters.Sinks[anySink] // for the dead-letter, reply and divert topics
}

// anySource is a source of either protocol.
type anySource interface {
	broker.Source
	SentAt(*broker.Delivery) time.Time
}

// anySink is a sink of either protocol.
type anySink interface {
	broker.Sink
	broker.Opener
	io.Closer
}

func (p *Pool) buffer(o SourceOptions) buffer {
	topics := append([]string{o.DeadLetterTopic, o.ReplyTopic}, o.DivertTopics...)
	newSink := func(topic string) anySink { return p.sinkFor(o.Endpoint, topic, Grouping{}) }
	return buffer{pool: p, options: o, sinks: letters.NewSinks(topics, newSink)}
}

func (p *Pool) sourceFor(options SourceOptions) anySource {
	if options.Endpoint.Protocol == Classic {
		return p.ClassicSource(options)
	}
	return p.Source(options)
}

func (p *Pool) sinkFor(endpoint Endpoint, topic string, grouping Grouping) anySink {
	if endpoint.Protocol == Classic {
		sink := p.ClassicSink(endpoint, topic)
		sink.Grouping = grouping
		return sink
	}
	sink := p.Sink(endpoint, topic)
	sink.Grouping = grouping
	return sink
}

// open opens the topics beside the buffer, while the source connects to the buffer itself.
func (s *buffer) open(ctx context.Context, connect func(context.Context) error) error {
	var opening errgroup.Group
	opening.Go(func() error { return connect(ctx) })
	for _, sink := range s.sinks {
		opening.Go(func() error {
			if err := sink.Open(ctx); err != nil {
				return fmt.Errorf("its dead_letter_topic or a rule's divert_topic: %w", err)
			}
			return nil
		})
	}
	return opening.Wait()
}

// newPublisher returns a sink that writes redriven messages to the buffer, with their own ids and timestamps.
func (s *buffer) newPublisher() anySink {
	o := s.options
	if o.Endpoint.Protocol == Classic {
		return classicRepublisher{s.pool.ClassicSink(o.Endpoint, o.Topic), o.TagFilter}
	}
	// This source only publishes, so it needs no pinning and no orderly group.
	publishing := SourceOptions{Endpoint: o.Endpoint, Topic: o.Topic, Group: o.Group, TagFilter: o.TagFilter, IgnoreOrder: true, Pinning: PinNever}
	return republisher{s.pool.Source(publishing)}
}

// Waiting returns how many messages are waiting for the group. Over gRPC, messages in flight are counted only if the group
// is orderly. It does not need the source to be open.
func (s *buffer) Waiting(ctx context.Context) (int64, error) {
	return s.admin().Waiting(ctx, s.options.Topic, s.options.Group)
}

func (s *buffer) admin() remoting.Cluster {
	return s.options.Endpoint.cluster(&s.pool.admin, s.options.AdminAddress)
}
