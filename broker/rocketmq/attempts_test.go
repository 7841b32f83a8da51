package rocketmq

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Each message is deferred once more than its group allows deliveries.
func TestAGroupWithFewAttemptsGivesNoMessageUp(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind       string
		deliveries int
		orderly    bool
	}{{"NORMAL", 1, false}, {"NORMAL", 2, false}, {"NORMAL", 2, true}, {"DELAY", 2, false}, {"TRANSACTION", 2, false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			cluster := testenv.RocketMQ(t)
			options := newBufferOf(t, cluster, c.kind, cluster.GroupAllowing(t, c.deliveries, c.orderly))
			if c.kind == "TRANSACTION" {
				createRetryTopic(t, cluster, options)
			}
			message := classicMessage()
			if c.orderly {
				message.Group = ""
			}
			cluster.Store(t, options.Topic, message)
			source := openSource(t, newPool(t), options)
			d := conformance.Receive(t, source, 1)[0]
			want := d.DedupID()
			for range c.deliveries + 1 {
				until := time.Now().Add(2 * time.Second)
				require.NoError(t, source.Defer(t.Context(), d, until))
				d = conformance.Receive(t, source, 1)[0]
				require.Less(t, time.Until(until), time.Second+10*time.Millisecond, "it returned early") // A broker's timer counts in seconds.
				require.Equal(t, want, d.DedupID())
			}
			require.Empty(t, cluster.Read(t, source.groupQueue()))
		})
	}
}

// createRetryTopic spares a test the half minute that a broker takes to announce a retry topic of its own making.
func createRetryTopic(t *testing.T, cluster testenv.Cluster, options SourceOptions) {
	t.Helper()
	cluster.CreateTopic(t, "%RETRY%"+options.Group+"_"+options.Topic, false)
}

func TestAnOrderlyGroupWithFewAttemptsReadsSmallBatchesAndKeepsThemLong(t *testing.T) {
	t.Parallel()
	cluster := testenv.RocketMQ(t)
	options := newBufferOf(t, cluster, "FIFO", cluster.GroupAllowing(t, 4, true))
	options.Defers = true
	messages := numbered(10)
	for i := range messages {
		messages[i].Group = "one"
	}
	cluster.Store(t, options.Topic, messages...)
	source := openSource(t, newPool(t), options)
	var held []*broker.Delivery
	testenv.Eventually(t, "a batch comes", func() bool {
		held, _ = source.Receive(t.Context(), 32)
		return len(held) > 0
	})
	require.Len(t, held, 2)

	const month = 30 * 24 * time.Hour
	l := source.leaseOf(held[0])
	source.Keep(held[0], time.Now().Add(month))
	require.Equal(t, 12*time.Hour, l.keepFor)
	l.Attempt = 3
	source.Keep(held[0], time.Now().Add(month))
	require.Greater(t, l.keepFor, month-time.Hour)
}

func TestARedriveIntoATransactionBufferNeedsItsRetryTopic(t *testing.T) {
	t.Parallel()
	for _, exists := range []bool{true, false} {
		t.Run(fmt.Sprint(exists), func(t *testing.T) {
			t.Parallel()
			cluster := testenv.RocketMQ(t)
			options := newBufferOf(t, cluster, "TRANSACTION", cluster.Group(t, false))
			options.DeadLetterTopic, options.AdminAddress = cluster.Topic(t, false), cluster.NameServer
			if exists {
				createRetryTopic(t, cluster, options)
			}
			cluster.Store(t, options.Topic, classicMessage())
			source := openSource(t, newPool(t), options)
			before := rejectNext(t, source, 1)
			err := source.Redrive(t.Context(), 1, func(broker.Redriven) {})
			if !exists {
				require.ErrorContains(t, err, "create it with one queue")
				return
			}
			require.NoError(t, err)
			require.Equal(t, before, rejectNext(t, source, 1))
		})
	}
}
