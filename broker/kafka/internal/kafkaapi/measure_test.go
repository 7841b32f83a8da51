package kafkaapi_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestAnOpenTransactionIsNoBacklog(t *testing.T) {
	t.Parallel()
	k := testenv.Kafka(t)
	topic := k.TopicWith(t, 1)
	measure := func() kafkaapi.Standing {
		standing, err := kafkaapi.Measure(t.Context(), k.Client, topic, testenv.Unique("group"), 0)
		require.NoError(t, err)
		return standing
	}
	writer, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.TransactionalID(topic), kgo.TransactionTimeout(5*time.Minute))
	require.NoError(t, err)
	defer writer.Close()
	k.Produce(t, &kgo.Record{Topic: topic})
	require.NoError(t, writer.BeginTransaction())
	require.NoError(t, writer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Timestamp: time.Now().Add(-time.Minute)}).FirstErr())
	k.Produce(t, &kgo.Record{Topic: topic})

	standing := measure()
	require.EqualValues(t, 1, standing.Messages())
	require.Contains(t, strings.Join(report.Sentences(standing.Hazards), "\n"), "an open transaction at offset 1 of partition "+topic+"/0 holds back 2 records")

	require.NoError(t, writer.EndTransaction(t.Context(), kgo.TryCommit))
	testenv.Eventually(t, "its records and its marker count", func() bool { return measure().Messages() == 4 })
	require.Empty(t, measure().Hazards)
}

func TestWhoseCommitApplies(t *testing.T) {
	t.Parallel()
	here := kafkaapi.Layout{Cluster: "here", ID: kadm.TopicID{1}}
	ours := kafkaapi.Bookmark{Offset: 7, Epoch: 3, Kept: true}
	text, plain := here.Metadata(ours), kafkaapi.Bookmark{Offset: 7, Epoch: -1}
	require.JSONEq(t, `{"bufferbridge":1,"cluster":"here","topic_id":"AQAAAAAAAAAAAAAAAAAAAA==","offset":7,"epoch":3,"kept":true}`, text)

	require.Equal(t, ours, here.Bookmark(7, -1, text))
	require.Equal(t, ours, kafkaapi.Layout{Cluster: "here"}.Bookmark(7, -1, text), "a cluster with no topic ids")
	require.Negative(t, kafkaapi.Layout{Cluster: "here", ID: kadm.TopicID{2}}.Bookmark(7, -1, text).Offset, "a topic that was created again")
	require.Equal(t, plain, kafkaapi.Layout{Cluster: "mirror", ID: kadm.TopicID{2}}.Bookmark(7, -1, text), "an offset mirrored to another cluster")
	require.Equal(t, kafkaapi.Bookmark{Offset: 9, Epoch: -1}, here.Bookmark(9, -1, text), "an offset that a tool has moved")
	for _, foreign := range []string{"", "bufferbridge-8f1c", `{"offset":7,"cluster":"here","kept":true}`} {
		require.Equal(t, plain, here.Bookmark(7, -1, foreign), foreign)
	}
}
