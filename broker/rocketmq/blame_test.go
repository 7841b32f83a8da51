package rocketmq

import (
	"errors"
	"testing"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestWhoIsBlamedForEachCode(t *testing.T) {
	t.Parallel()
	b := testenv.StartStandIn(t)
	sink := openSink(t, Endpoint{Address: b.Address()}, b.Topic(t, false))
	for code, want := range map[v2.Code]error{
		v2.Code_INTERNAL_SERVER_ERROR:               broker.ErrUnavailable,
		v2.Code_INTERNAL_ERROR:                      broker.ErrUnavailable,
		v2.Code_FORBIDDEN:                           broker.ErrUnavailable,
		v2.Code_UNAUTHORIZED:                        broker.ErrUnavailable,
		v2.Code_PAYMENT_REQUIRED:                    broker.ErrUnavailable,
		v2.Code_TOPIC_NOT_FOUND:                     broker.ErrUnavailable,
		v2.Code_TOO_MANY_REQUESTS:                   broker.ErrUnavailable,
		v2.Code_CLIENT_ID_REQUIRED:                  broker.ErrUnavailable,
		v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE: broker.ErrUnavailable,
		v2.Code_ILLEGAL_MESSAGE_TAG:                 broker.ErrRefused,
		v2.Code_BAD_REQUEST:                         nil, // It counts towards max_attempts.
	} {
		b.SetFaults(fakerocketmq.Faults{Send: func(*v2.Message) v2.Code { return code }})
		_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
		require.Error(t, err, code)
		for _, kind := range []error{broker.ErrUnavailable, broker.ErrRefused} {
			require.Equal(t, errors.Is(want, kind), errors.Is(err, kind), "%s: %v", code, err)
		}
	}
}

func TestATopicsStateIsNotTheMessagesFault(t *testing.T) {
	t.Parallel()
	mq := testenv.RocketMQ(t)
	for want, topic := range map[string]string{
		"no writable queue":        mq.TopicOf(t, "NORMAL", testenv.ReadOnly),
		"group_by_key":             mq.Topic(t, true),
		"delayed or transactional": mq.TopicOf(t, "DELAY", testenv.ReadWrite),
		"the topic has no type":    mq.TopicOf(t, "UNSPECIFIED", testenv.ReadWrite),
	} {
		_, err := openSink(t, Endpoint{Address: mq.Address()}, topic).Send(t.Context(), &broker.Message{Body: []byte("x")})
		require.ErrorIs(t, err, broker.ErrUnavailable, want)
		require.ErrorContains(t, err, want)
	}
}

func TestABrokersOwnRefusalIsForGood(t *testing.T) {
	t.Parallel()
	mq := testenv.RocketMQ(t)
	sink := openSink(t, Endpoint{Address: mq.Address()}, mq.CompactedTopic(t))
	_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x")})
	require.ErrorIs(t, err, broker.ErrRefused)
	require.NotErrorIs(t, err, broker.ErrUnavailable)
	require.ErrorContains(t, err, "has no key")
}
