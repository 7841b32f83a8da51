package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Ends are a lane's buffer and target.
type Ends struct {
	Source broker.Source
	Sink   broker.Sink
	// Outdated reports whether a secret that they were made with has changed. It is nil if there is none.
	Outdated func() bool
}

// defaultPolls is enough to keep a lane's sends busy. A source opens so many only under a backlog.
const defaultPolls = 32

// Ends makes a lane's source and sink, not yet opened.
func (c *Connector) Ends(ctx context.Context, lane Lane) (ends Ends, err error) {
	s := lane.Config
	if s.Type != config.TypeRocketMQ {
		t, known := c.Plugins.Schedulers[s.Type]
		if !known {
			return ends, fmt.Errorf("this worker's build has no scheduler type %q", s.Type)
		}
		ends.Source, ends.Sink, err = t.Open(ctx, c.forPlugin(lane), s.Options)
		if _, diverts := ends.Source.(broker.Diverter); err == nil && !diverts && len(s.DivertTopics()) > 0 {
			err = errors.Join(fmt.Errorf("a scheduler of type %q cannot divert: give its rules another action", s.Type), ends.Close())
		}
		return ends, err
	}

	mq := s.RocketMQ
	buffer, errBuffer := BufferEndpoint(mq, c.Secrets)
	target, errTarget := TargetEndpoint(mq, c.Secrets)
	if err := errors.Join(errBuffer, errTarget); err != nil {
		return ends, err
	}
	if buffer != (rocketmq.Endpoint{Address: buffer.Address}) || target != (rocketmq.Endpoint{Address: target.Address}) {
		ends.Outdated = func() bool {
			newBuffer, errBuffer := BufferEndpoint(mq, c.Secrets)
			newTarget, errTarget := TargetEndpoint(mq, c.Secrets)
			return errBuffer == nil && errTarget == nil && (newBuffer != buffer || newTarget != target)
		}
	}
	ends.Sink = c.rocketmq.Sink(target, mq.TargetTopic)
	ends.Source = c.rocketmq.Source(rocketmq.SourceOptions{
		Endpoint: buffer, Topic: mq.BufferTopic, Group: mq.BufferGroup, TagFilter: mq.TagFilter,
		Await:           time.Duration(mq.AwaitSeconds) * time.Second,
		Invisible:       time.Duration(mq.InvisibleSeconds) * time.Second,
		BatchSize:       mq.BatchSize,
		Polls:           cmp.Or(s.WorkerThreads, defaultPolls),
		DeadLetterTopic: s.DeadLetterTopic, IgnoreOrder: mq.IgnoreMessageGroup,
		DivertTopics: s.DivertTopics(), Defers: s.Defers(),
		AdminAddress: mq.AdminAddress, Prepared: lane.Prepared,
	})
	return ends, nil
}

// OpenSource connects to the buffer, if it needs that.
func (e Ends) OpenSource(ctx context.Context) error {
	if opener, ok := e.Source.(broker.Opener); ok {
		return opener.Open(ctx)
	}
	return nil
}

// OpenSink connects to the target, if it needs that.
func (e Ends) OpenSink(ctx context.Context) error {
	if opener, ok := e.Sink.(broker.Opener); ok {
		return opener.Open(ctx)
	}
	return nil
}

// Close closes both ends.
func (e Ends) Close() error {
	err := e.Source.Close()
	if closer, ok := e.Sink.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// BufferEndpoint resolves the way in to the buffer's cluster.
func BufferEndpoint(c *config.RocketMQ, secrets secret.Store) (rocketmq.Endpoint, error) {
	return endpoint(secrets, c.BufferAccessPoint, c.BufferAccessKey, c.BufferSecretKey, c.BufferTLS)
}

// TargetEndpoint resolves the way in to the target's cluster.
func TargetEndpoint(c *config.RocketMQ, secrets secret.Store) (rocketmq.Endpoint, error) {
	return endpoint(secrets, c.TargetAccessPoint, c.TargetAccessKey, c.TargetSecretKey, c.TargetTLS)
}

func endpoint(secrets secret.Store, address, accessKey string, secretKey secret.Ref, tls *secret.TLS) (rocketmq.Endpoint, error) {
	e := rocketmq.Endpoint{Address: address, AccessKey: accessKey, UseTLS: tls != nil}
	var err error
	if e.SecretKey, err = secrets.Resolve(secretKey); err != nil || tls == nil {
		return e, err
	}
	pem, err := secrets.ResolveTLS(*tls)
	e.TLS = rocketmq.TLS(pem)
	return e, err
}
