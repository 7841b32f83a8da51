package chaos

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// twoBrokers is the fragile cluster, with every topic and group on both of its brokers.
type twoBrokers struct {
	testenv.Cluster // broker-a
	second          testenv.Cluster
	// onSecond has the message groups that Store puts on broker-b.
	onSecond map[string]bool
}

func newTwoBrokers(t *testing.T, protocol rocketmq.Protocol) *twoBrokers {
	first, second := testenv.FragileRocketMQ(t)
	if protocol == rocketmq.Classic {
		first = first.ByClassic()
	}
	return &twoBrokers{Cluster: first, second: second, onSecond: make(map[string]bool)}
}

func (b *twoBrokers) Topic(tb testing.TB, fifo bool) string {
	name := b.Cluster.Topic(tb, fifo)
	b.second.CreateTopic(tb, name, fifo)
	return name
}

func (b *twoBrokers) Group(tb testing.TB, orderly bool) string {
	name := b.Cluster.Group(tb, orderly)
	b.second.CreateGroup(tb, name, orderly)
	return name
}

func (b *twoBrokers) Pin(tb testing.TB, topic, group string) {
	b.Cluster.Pin(tb, topic, group)
	b.second.Pin(tb, topic, group)
}

func (b *twoBrokers) Store(tb testing.TB, topic string, messages ...testenv.Stored) {
	b.Cluster.Store(tb, topic, slices.DeleteFunc(slices.Clone(messages), func(m testenv.Stored) bool { return b.onSecond[m.Group] })...)
	b.second.Store(tb, topic, slices.DeleteFunc(slices.Clone(messages), func(m testenv.Stored) bool { return !b.onSecond[m.Group] })...)
}

func (b *twoBrokers) Read(tb testing.TB, topic string) []testenv.Stored {
	return append(b.Cluster.Read(tb, topic), b.second.Read(tb, topic)...)
}

func (b *twoBrokers) Count(tb testing.TB, topic string) int {
	return b.Cluster.Count(tb, topic) + b.second.Count(tb, topic)
}

type routingSink interface {
	broker.Sink
	broker.Router
	broker.Opener
	io.Closer
}

func (b *twoBrokers) openSink(t *testing.T, topic string) routingSink {
	pool := rocketmq.NewPool(slog.New(slog.DiscardHandler))
	t.Cleanup(pool.Close)
	var sink routingSink = pool.Sink(rocketmq.Endpoint{Address: b.Proxy}, topic)
	if b.IsClassic() {
		sink = pool.ClassicSink(rocketmq.Endpoint{Protocol: rocketmq.Classic, Address: b.NameServer}, topic)
	}
	t.Cleanup(func() { _ = sink.Close() })
	require.NoError(t, sink.Open(t.Context()))
	return sink
}

// learnPlacement sends one message for each of n groups, and checks that the sink's Route matches
// where the message lands. From then on Store places those groups as the proxy does.
func (b *twoBrokers) learnPlacement(t *testing.T, n int) {
	topic := b.Topic(t, true)
	sink := b.openSink(t, topic)
	for i := range n {
		_, err := sink.Send(t.Context(), &broker.Message{Body: []byte("x"), OrderKey: fmt.Sprint("customer-", i)})
		require.NoError(t, err)
	}
	testenv.Eventually(t, "the messages are indexed", func() bool { return b.Count(t, topic) == n })
	for _, m := range b.Cluster.Read(t, topic) {
		require.Equal(t, "broker broker-a", sink.Route(&broker.Message{OrderKey: m.Group}), m.Group)
	}
	for _, m := range b.second.Read(t, topic) {
		require.Equal(t, "broker broker-b", sink.Route(&broker.Message{OrderKey: m.Group}), m.Group)
		b.onSecond[m.Group] = true
	}
}

// The buffer has the same brokers and queues as the target, so no buffer queue mixes failing and healthy groups.
func sickBrokerOfFIFOTarget(t *testing.T, b *twoBrokers) {
	tr := newTrial(t)
	b.learnPlacement(t, 300)
	f := tr.add(load{name: "fifo", lanes: 1, fifo: true, rate: 200, lasts: 50 * time.Second, from: b, to: b})
	f.TopLevel += "\nmax_attempts: 3"
	healthy := b.Cluster.Count(t, f.Buffer)
	mend := b.second.Sicken(t)
	tr.open()

	tr.AwaitOf(f.scheduler, "it names the sick broker", func(s status.Scheduler) bool {
		faults := s.Faults()
		return len(faults) == 1 && faults[0].Part == "broker broker-b" && faults[0].Held > 0
	})
	require.Contains(t, tr.Do("status", f.scheduler), "in-sync replicas not enough")
	f.AwaitArrivals(healthy)
	require.Zero(t, b.second.Count(t, f.Target))
	mend()
	mended := time.Now()

	tr.judgeExactlyOnce()
	tr.atFullRate("the healthy broker's groups meanwhile", f, tr.opening.Opens.Add(3*time.Second), tr.opening.Opens.Add(18*time.Second))
	tr.within("the other groups flow again after", f.resumedAfter(mended), 15*time.Second)
}

// The proxy takes the queues in turn, so every other send fails, and has used a token. The classic sink avoids the broker.
func sickBrokerOfNormalTarget(t *testing.T, b *twoBrokers) {
	tr := newTrial(t)
	f := tr.add(load{name: "normal", lanes: 1, rate: 200, lasts: 25 * time.Second, from: tr.cluster, to: b})
	f.TopLevel += "\nmax_attempts: 3"
	mend := b.second.Sicken(t)
	tr.open()
	from := time.Now()
	time.Sleep(15 * time.Second)
	until := time.Now()
	require.Zero(t, b.second.Count(t, f.Target))
	mend()

	tr.judgeExactlyOnce()
	share := float64(len(f.Sends(from, until))) / until.Sub(from).Seconds() / f.limit.Rate
	least := map[bool]float64{false: 0.4, true: 0.95}[b.IsClassic()]
	tr.expect("rate while one of two brokers is sick", fmt.Sprintf("%.1f%% of the limit", 100*share), fmt.Sprintf("≥ %.0f%%", 100*least), share >= least)
}

func tooLargeForTheBroker(t *testing.T, b *twoBrokers) {
	topic := b.Cluster.Topic(t, false)
	sink := b.openSink(t, topic)
	t.Cleanup(func() { b.Configure(t, "maxMessageSize=4194304") })
	b.Configure(t, "maxMessageSize=65536")
	_, err := sink.Send(t.Context(), &broker.Message{Body: make([]byte, 100_000)})
	require.ErrorIs(t, err, broker.ErrRefused)
	require.ErrorContains(t, err, "limit 65536B")

	if batcher, takesBatches := sink.(broker.BatchSink); takesBatches {
		for _, receipt := range batcher.SendBatch(t.Context(), slices.Repeat([]*broker.Message{{Body: make([]byte, 10_000)}}, 100)) {
			require.NoError(t, receipt.Err, "only the batch is too large")
		}
		testenv.Eventually(t, "each is stored once", func() bool { return b.Cluster.Count(t, topic) == 100 })
	}
}
