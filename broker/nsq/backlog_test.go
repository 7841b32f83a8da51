package nsq

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/nsqio/go-nsq"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// nsqPipe is a buffer and a target, each with a channel named "channel".
type nsqPipe struct {
	t              *testing.T
	cluster        *testenv.NSQCluster
	source, target *settings
}

func newNSQPipe(t *testing.T, c *testenv.NSQCluster) nsqPipe {
	t.Helper()
	p := nsqPipe{t: t, cluster: c}
	p.source = &settings{Topic: c.Topic(t, false), Channel: "channel"}
	p.target = &settings{Topic: c.Topic(t, false)}
	p.source.Lookupd = c.Lookupd
	p.target.Lookupd = c.Lookupd
	c.Pin(t, p.source.Topic, "channel")
	c.Pin(t, p.target.Topic, "channel")
	return p
}

func (p nsqPipe) scheduler() *config.Scheduler {
	return &config.Scheduler{Source: config.NewEnd(typeName, &bufferSettings{*p.source}), Target: config.NewEnd(typeName, &targetSettings{*p.target})}
}

func (p nsqPipe) read() backlog.Measurement {
	reader, err := driver.NewClients([]driver.Driver{Driver()}, driver.Environment{}).BacklogReader(p.scheduler())
	require.NoError(p.t, err)
	reading, err := reader.Read(p.t.Context())
	require.NoError(p.t, err)
	return reading
}

func (p nsqPipe) post(path string) { testenv.Ask(p.t, http.MethodPost, p.cluster.Nodes[0].HTTP, path) }

// consume connects a reader that takes nothing.
func (p nsqPipe) consume(topic, channel string, sampleRate int32) {
	settings := nsq.NewConfig()
	settings.MaxInFlight = 0
	settings.SampleRate = sampleRate
	consumer, err := nsq.NewConsumer(topic, channel, settings)
	require.NoError(p.t, err)
	consumer.SetLogger(nil, nsq.LogLevelMax)
	consumer.AddHandler(nsq.HandlerFunc(func(*nsq.Message) error { return nil }))
	require.NoError(p.t, consumer.ConnectToNSQD(p.cluster.Nodes[0].TCP))
	p.t.Cleanup(consumer.Stop)
}

func TestAnNSQReadingWarnsOfWhatLosesOrHoldsMessages(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 1, "--mem-queue-size", "3")
	for want, spoil := range map[string]func(nsqPipe){
		`^at the buffer, topic \w+ is paused .*/topic/unpause`: func(p nsqPipe) { p.post("/topic/pause?topic=" + p.source.Topic) },
		`^at the target, topic \w+ is paused`:                  func(p nsqPipe) { p.post("/topic/pause?topic=" + p.target.Topic) },
		`^at the buffer, channel .* is paused .*/channel/unpause`: func(p nsqPipe) {
			p.post("/channel/pause?channel=channel&topic=" + p.source.Topic)
		},
		`^at the target, channel .* is paused`:      func(p nsqPipe) { p.post("/channel/pause?channel=channel&topic=" + p.target.Topic) },
		`^at the buffer, another program reads`:     func(p nsqPipe) { p.consume(p.source.Topic, "channel", 0) },
		`^at the buffer, .* other channels .* typo`: func(p nsqPipe) { p.source.Channel = "typo" },
		`^at the buffer, 3 waiting .* in the memory`: func(p nsqPipe) {
			c.Store(t, p.source.Topic, make([]testenv.Stored, 3)...)
		},
		`^at the target, .* sample_rate`: func(p nsqPipe) { p.consume(p.target.Topic, "channel", 10) },
		`^at the target, .* only ephemeral`: func(p nsqPipe) {
			p.consume(p.target.Topic, "watcher#ephemeral", 0)
			p.post("/channel/delete?channel=channel&topic=" + p.target.Topic)
		},
	} {
		p := newNSQPipe(t, c)
		require.Empty(t, p.read().Hazards)
		spoil(p)
		var warnings []string
		testenv.Eventually(t, "there is a warning "+want, func() bool {
			warnings = report.Sentences(p.read().Hazards)
			return len(warnings) > 0
		})
		require.Len(t, warnings, 1)
		require.Regexp(t, want, warnings[0])
	}

	harmless := newNSQPipe(t, c)
	harmless.consume(harmless.target.Topic, "sampler", 10)
	harmless.consume(harmless.target.Topic, "watcher#ephemeral", 0)
	harmless.consume(harmless.source.Topic, "another", 0)
	require.Empty(t, harmless.read().Hazards)
}

func TestAnNSQServerThatDoesNotAnswerLeavesTheRestCounted(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	p, absent := newNSQPipe(t, c), testenv.FreeAddress(t)
	p.source.Lookupd += "," + absent
	c.Store(t, p.source.Topic, make([]testenv.Stored, 130)...) // 100 to the second nsqd, and 30 to the first
	defer c.Nodes[0].Freeze(t)()
	testenv.Eventually(t, "the second's are counted", func() bool { return p.read().Messages() == 100 })
	require.Equal(t, []string{"nsqlookupd at " + absent, "nsqd at " + c.Nodes[0].TCP}, p.read().Unreadable)
}

func TestMessagesDoNotSeemConsumedWhenTheirServerLeavesLookupd(t *testing.T) {
	t.Parallel()
	c := testenv.StartNSQ(t, 2)
	p := newNSQPipe(t, c)
	p.target = p.source
	scheduler := p.scheduler()
	client := client{roster: new(nsqhttp.Roster)}
	read := func() (backlog.Measurement, backlog.Lag, error) {
		reading, errBacklog := client.readBacklog(t.Context(), p.source)
		lag, errLag := client.Lag(t.Context(), scheduler, "channel")
		return reading, lag, errors.Join(errBacklog, errLag)
	}
	c.Store(t, p.source.Topic, make([]testenv.Stored, 130)...) // 100 to the second nsqd, and 30 to the first
	testenv.Eventually(t, "all are counted", func() bool {
		reading, lag, err := read()
		return err == nil && reading.Messages() == 130 && lag.Messages == 130
	})

	c.Nodes[1].Stop(t)
	testenv.Eventually(t, "nsqlookupd has dropped it", func() bool { return len(p.read().Unreadable) == 0 })
	reading, lag, err := read()
	require.NoError(t, err)
	require.EqualValues(t, 30, reading.Messages())
	require.Equal(t, []string{"nsqd at " + c.Nodes[1].TCP + ", which had 100 messages when nsqlookupd last listed it"}, reading.Unreadable)
	require.Equal(t, backlog.Lag{Messages: 130}, lag)
}

func TestDeferredMessagesCountAsWaiting(t *testing.T) {
	t.Parallel()
	p := newNSQPipe(t, testenv.StartNSQ(t, 1))
	producer, err := nsq.NewProducer(p.cluster.Nodes[0].TCP, nsq.NewConfig())
	require.NoError(t, err)
	defer producer.Stop()
	producer.SetLogger(nil, nsq.LogLevelMax)
	require.NoError(t, producer.Publish(p.source.Topic, []byte("now")))
	require.NoError(t, producer.DeferredPublish(p.source.Topic, time.Hour, []byte("later")))
	testenv.Eventually(t, "one of two is deferred", func() bool {
		reading := p.read()
		return reading.Messages() == 2 && reading.Deferred == 1
	})
}
