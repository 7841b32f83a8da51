package rocketmq

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// openAs opens a source for a user with exactly these rights. All its calls go through the proxy, which checks them.
func openAs(t *testing.T, cluster testenv.Cluster, options SourceOptions, rights testenv.Rights) *Source {
	t.Helper()
	user := cluster.As(t, rights)
	options.Endpoint = Endpoint{Address: user.ProxyRemoting, AccessKey: user.AccessKey, SecretKey: user.SecretKey}
	source := newPool(t).Source(options)
	t.Cleanup(func() { _ = source.Close() })
	// The proxy's first handshakes can outlast a call's timeout. A lane tries again too.
	testenv.Eventually(t, "the source opens", func() bool { return source.Open(t.Context()) == nil })
	return source
}

func TestAKeyThatMayOnlyConsumePinsItsGroup(t *testing.T) {
	t.Parallel()
	cluster := testenv.SecureRocketMQ(t)
	options := newUnpinnedBuffer(t, cluster, 40)
	options.AdminAddress = ""
	source := openAs(t, cluster, options, testenv.Rights{"Topic:" + options.Topic: {"Sub"}, "Group:" + options.Group: {"Sub"}})
	require.Len(t, conformance.Receive(t, source, 40), 40)
}

// The rights are those of the table in docs/rocketmq.md.
func TestTheDocumentedRightsServeForDeadLetters(t *testing.T) {
	t.Parallel()
	cluster := testenv.SecureRocketMQ(t)
	for name, deadLetterTopic := range map[string]string{"in their topic": cluster.Topic(t, false), "in the group's queue": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := newBuffer(t, cluster, false)
			options.DeadLetterTopic = deadLetterTopic
			all := []string{"Pub", "Sub", "Get"}
			rights := testenv.Rights{"Topic:" + options.Topic: all, "Topic:%DLQ%" + options.Group: all, "Group:" + options.Group: {"Sub"}}
			if deadLetterTopic != "" {
				rights["Topic:"+deadLetterTopic] = all
			}
			source := openAs(t, cluster, options, rights)
			cluster.Store(t, options.Topic, numbered(6)...)
			rejectNext(t, source, 6)
			testenv.Eventually(t, "the letters are listed", func() bool {
				listed := 0
				coverage, err := source.ReadDeadLetters(t.Context(), func(*broker.DeadLetter) { listed++ })
				require.NoError(t, err)
				require.Empty(t, coverage.Missed)
				return listed == 6
			})
			require.EqualValues(t, 6, takeOneAndThenTheRest(t, source).Moved)
			testenv.Eventually(t, "each letter is back once", func() bool { return cluster.Count(t, options.Topic) == 12 })
		})
	}
}
