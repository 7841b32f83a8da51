package kafka

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// The steps share a cluster, since its two JVMs are dear. The second node dies, and then the first hangs.
func TestBrokersThatDieOrHang(t *testing.T) {
	t.Parallel()
	k := testenv.StartKafkaPair(t)
	first, second := []int32{0}, []int32{1}
	bufferOn := func(name string, replicas ...[]int32) *buffer {
		k.CreateOn(t, name, nil, replicas...)
		return &buffer{t: t, KafkaCluster: k.KafkaCluster, SourceOptions: SourceOptions{
			Endpoint: Endpoint{Address: k.Address}, Topic: name, Group: name, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		}}
	}

	risky := bufferOn("risky", first)
	k.CreateOn(t, "unclean", map[string]*string{"unclean.leader.election.enable": new("true")}, []int32{0, 1})
	standing, err := kafkaapi.Measure(t.Context(), k.Client, "risky", "risky", 0, kafkaapi.Use{Role: kafkaapi.DeadLetter, Topic: "unclean"})
	require.NoError(t, err)
	require.Regexp(t, "risky has a replication factor of 1.*\n.*unclean allows unclean leader election", strings.Join(report.Sentences(standing.Hazards), "\n"))

	commitsFail(t, bufferOn("uncommitted", first))

	split := bufferOn("split", first, second)
	split.fill(3, 1, 0, 1)
	k.Nodes[1].Kill()
	partitionFailsAlone(t, k, split)

	wholeClusterHangs(t, k, risky, bufferOn("dead", first))
}

func commitsFail(t *testing.T, b *buffer) {
	t.Helper()
	limitCommits := func(bytes string) {
		_, err := b.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &bytes}}, "__consumer_offsets")
		require.NoError(t, err)
	}
	source := b.open()
	forwardOne := func() {
		b.fill(1, 1, 0)
		drain(t, source, 1)
	}
	forwardOne()
	limitCommits("100")
	testenv.Eventually(t, "it is a fault, while records flow", func() bool {
		forwardOne()
		return len(source.Faults()) > 0
	})
	require.ErrorContains(t, awaitFault(t, source, "group uncommitted"), "commits fail")
	limitCommits("1000000")
	testenv.Eventually(t, "the fault is over", func() bool { return len(source.Faults()) == 0 })
	require.NoError(t, source.Close())
}

func partitionFailsAlone(t *testing.T, k testenv.KafkaNodes, b *buffer) {
	t.Helper()
	// The group is new, so it must list where each partition starts. At first the dead node still counts as a leader.
	source := b.open()
	source.maxRequested = 100
	ack(t, source, conformance.Receive(t, source, 2)...)
	testenv.Eventually(t, "the partition has no leader", func() bool {
		return errors.Is(awaitFault(t, source, "partition split/1"), kafkaapi.ErrNoLeader)
	})
	require.Len(t, source.Faults(), 1)
	testenv.Eventually(t, "the others are committed", func() bool { return b.committed() == 2 })
	standing := b.measure()
	require.Equal(t, []string{"partition 1"}, standing.Unreadable)
	require.EqualValues(t, 1, standing.Messages())
	require.NoError(t, source.Close())

	_, err := source.Seek(t.Context(), broker.Position{Earliest: true})
	require.ErrorContains(t, err, "nothing was moved, since partition 1 cannot be read")
	moves, err := source.Seek(t.Context(), broker.Position{Partition: new(int32), Earliest: true})
	require.NoError(t, err)
	require.Equal(t, []broker.Move{{From: 2}}, moves)

	source = b.open()
	require.Equal(t, []string{"0/0", "0/1", "0/2"}, placesOf(drain(t, source, 3)))
	k.Nodes[1].Start(t)
	k.AwaitBrokers(t, 2)
	require.Equal(t, []string{"1/0", "1/1", "1/2"}, placesOf(drain(t, source, 3)))
	testenv.Eventually(t, "the fault is over", func() bool { return len(source.Faults()) == 0 })
	require.NoError(t, source.Close())
}

func wholeClusterHangs(t *testing.T, k testenv.KafkaNodes, b, dead *buffer) {
	t.Helper()
	k.Nodes[1].Kill()
	b.fill(2, 1, 0)
	dead.fill(2*32, 1, 0)
	b.DeadLetterTopic = dead.topic()
	source := b.open()
	source.maxRequested = 100
	held := conformance.Receive(t, source, 2)

	hung, redriven := make(chan struct{}), make(chan error, 1)
	hang := sync.OnceFunc(func() {
		k.Nodes[0].Freeze(t)
		close(hung)
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		redriven <- NewSource(b.SourceOptions).Redrive(ctx, 0, func(so broker.Redriven) {
			if so.Moved > 0 {
				hang()
			}
		})
	}()
	select {
	case <-hung:
	case err := <-redriven:
		t.Fatal("the redrive ended early:", err)
	}
	began := time.Now()
	ack(t, source, held...)
	testenv.Eventually(t, "the outage is told", func() bool {
		_, err := source.Receive(t.Context(), 1)
		return err != nil
	})
	stop()
	require.ErrorContains(t, source.Close(), "up to 2 messages will be forwarded again")
	t.Log("the source had closed after", time.Since(began))
	select {
	case err := <-redriven:
		require.Error(t, err)
		t.Log("the redrive had ended after", time.Since(began), "with", err)
	case <-time.After(testenv.Patience):
		t.Fatal("the redrive hangs")
	}
}
