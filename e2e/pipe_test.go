package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/judge"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
)

// pipe is a scheduler's topics.
type pipe struct {
	t                      *testing.T
	from, to               testenv.Broker
	buffer, group, target  string
	topLevel, rocketMQKeys string // more lines for the file
}

// newPipe makes topics, and a group that starts at the earliest message.
func newPipe(t *testing.T, b testenv.Broker, fifo bool) pipe {
	t.Helper()
	p := pipe{t: t, from: b, to: b, buffer: b.Topic(t, fifo), group: b.Group(t, fifo), target: b.Topic(t, fifo)}
	b.Pin(t, p.buffer, p.group)
	return p
}

func (p pipe) yaml(windows ...string) string {
	return fmt.Sprintf(`%s
rocketmq:
  buffer_consumer_topic: %s
  buffer_consumer_access_point: %q
  buffer_consumer_group: %s
  buffer_consumer_invisible_duration: 11
  target_producer_topic: %s
  target_producer_access_point: %q
  %s
time_windows: [%s]
`, p.topLevel, p.buffer, p.from.Address(), p.group, p.target, p.to.Address(), p.rocketMQKeys, strings.Join(windows, ",\n  "))
}

func between(id string, o judge.Opening, limiterType, limit string) string {
	return fmt.Sprintf(`{id: %s, start: %q, end: %q, overnight: true, enable: true, rate_limiter_type: %s, rate_limiter_config: {%s}}`,
		id, o.Opens.UTC().Format(time.TimeOnly), o.Closes.UTC().Format(time.TimeOnly), limiterType, limit)
}

func allDay(limiterType, limit string) string {
	return fmt.Sprintf(`{id: 1, start: "00:00", end: "23:59", enable: true, rate_limiter_type: %s, rate_limiter_config: {%s}}`, limiterType, limit)
}

func opening(after, length time.Duration) judge.Opening {
	opens := time.Now().Add(after).Truncate(time.Second)
	return judge.Opening{Opens: opens, Closes: opens.Add(length)}
}

// publish fills the buffer with messages that have every field, after edit has seen each.
func (p pipe) publish(n int, edit func(i int, m *testenv.Stored)) []testenv.Stored {
	p.t.Helper()
	messages, batch := make([]testenv.Stored, n), testenv.Unique("M")
	for i := range messages {
		messages[i] = testenv.Stored{
			ID: fmt.Sprint(batch, "_", i), Tag: "paid", Keys: []string{fmt.Sprint("order-", i), "eu"},
			Body:       fmt.Appendf(nil, "confidential \x00\xff 订单 %d", i),
			Properties: map[string]string{"tenant": "acme", "TRACE_CONTEXT": fmt.Sprintf("00-%032x-%016x-01", i+1, i+1)},
		}
		if edit != nil {
			edit(i, &messages[i])
		}
	}
	p.from.Store(p.t, p.buffer, messages...)
	return messages
}

func (p pipe) arrived() []testenv.Stored { return p.to.Read(p.t, p.target) }

func (p pipe) awaitArrivals(n int) {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprint(n, " messages have arrived"), func() bool {
		time.Sleep(200 * time.Millisecond)
		return len(p.arrived()) >= n
	})
}

// awaitMore waits until messages are seen to flow.
func (p pipe) awaitMore() {
	p.t.Helper()
	p.awaitArrivals(len(p.arrived()) + 20)
}

// requireExactlyOnce waits for all that was published, and then for as long as a message that was not
// acknowledged would take to come again.
func requireExactlyOnce(t *testing.T, published []testenv.Stored, targets ...pipe) judge.Run {
	t.Helper()
	read := func() judge.Run {
		run := judge.Run{Published: published}
		for _, p := range targets {
			run.Arrived = append(run.Arrived, p.arrived()...)
		}
		return run
	}
	for deadline := time.Now().Add(testenv.Patience); read().Tally().Lost > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	time.Sleep(16 * time.Second)
	run := read()
	require.Equal(t, judge.Tally{}, run.Tally())
	return run
}
