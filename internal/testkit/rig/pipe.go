package rig

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Invisible is the length of a pipe's leases. It is the shortest length that is allowed.
const Invisible = 11 * time.Second

// Redelivery is how long the broker can take to redeliver a message that was not acknowledged.
const Redelivery = Invisible + 5*time.Second

// Pipe is a scheduler's buffer, consumer group and target.
type Pipe struct {
	From                  testenv.System
	To                    testenv.Target
	Buffer, Group, Target string
	// TopLevel and RocketMQKeys are extra lines for the scheduler's file. Unless both ends are RocketMQ by gRPC, use SourceKeys
	// and TargetKeys in place of RocketMQKeys, with commas between the keys.
	TopLevel, RocketMQKeys, SourceKeys, TargetKeys string

	tb testing.TB
}

// NewPipe makes topics, and a group that starts at the earliest message.
func NewPipe(tb testing.TB, b testenv.System, fifo bool) Pipe { return NewPipeBetween(tb, b, b, fifo) }

// NewPipeBetween is like NewPipe, with the buffer and the target on separate systems.
func NewPipeBetween(tb testing.TB, from testenv.System, to testenv.Target, fifo bool) Pipe {
	tb.Helper()
	p := Pipe{tb: tb, From: from, To: to, Buffer: from.Topic(tb, fifo), Group: from.Group(tb, fifo), Target: to.Topic(tb, fifo)}
	from.Pin(tb, p.Buffer, p.Group)
	return p
}

// YAML returns the scheduler's config file.
func (p Pipe) YAML(windows ...string) string {
	from, fromRocketMQ := p.From.(testenv.Broker)
	to, toRocketMQ := p.To.(testenv.Broker)
	if !fromRocketMQ || !toRocketMQ || from.IsClassic() || to.IsClassic() {
		return fmt.Sprintf("%s\nsource: {%s, topic: %s, group: %s, %s}\ntarget: {%s, %s, %s}\ntime_windows: [%s]\n",
			p.TopLevel, p.From.Keys(), p.Buffer, p.Group, p.SourceKeys, p.To.Keys(), p.destination(), p.TargetKeys, strings.Join(windows, ",\n  "))
	}
	return fmt.Sprintf(`%s
rocketmq:
  buffer_consumer_topic: %s
  buffer_consumer_access_point: %q
  buffer_consumer_group: %s
  buffer_consumer_invisible_duration: %g
  target_producer_topic: %s
  target_producer_access_point: %q
  %s
time_windows: [%s]
`, p.TopLevel, p.Buffer, from.Address(), p.Group, Invisible.Seconds(), p.Target, to.Address(), p.RocketMQKeys, strings.Join(windows, ",\n  "))
}

// destination is the key of the target block that says where on the server the messages go.
func (p Pipe) destination() string {
	if endpoint, ok := p.To.(*testenv.Endpoint); ok {
		return fmt.Sprintf("url: %q", endpoint.URL(p.Target))
	}
	return "topic: " + p.Target
}

// Between returns a window for one opening. The limit is the content of the window's rate_limiter_config.
func Between(id string, o judge.Opening, limiterType, limit string) string {
	return fmt.Sprintf(`{id: %s, start: %q, end: %q, overnight: true, enable: true, rate_limiter_type: %s, rate_limiter_config: {%s}}`,
		id, o.Opens.UTC().Format(time.TimeOnly), o.Closes.UTC().Format(time.TimeOnly), limiterType, limit)
}

// AllDay is a window that never closes.
func AllDay(limiterType, limit string) string {
	return fmt.Sprintf(`{id: 1, start: "00:00", end: "23:59", enable: true, rate_limiter_type: %s, rate_limiter_config: {%s}}`, limiterType, limit)
}

// With adds keys, such as "days: [mon]", to a window.
func With(window, keys string) string { return "{" + keys + ", " + window[1:] }

// Opening returns an opening that begins on a whole second, at most the given time from now.
func Opening(after, length time.Duration) judge.Opening {
	opens := time.Now().Add(after).Truncate(time.Second)
	return judge.Opening{Opens: opens, Closes: opens.Add(length)}
}

// Publish fills the buffer with messages that have every field set. edit may change each message first.
func (p Pipe) Publish(n int, edit func(i int, m *testenv.Stored)) []testenv.Stored {
	p.tb.Helper()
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
	p.From.Store(p.tb, p.Buffer, messages...)
	return messages
}

// Arrived returns all the messages that the target has.
func (p Pipe) Arrived() []testenv.Stored { return p.To.Read(p.tb, p.Target) }

// Count returns the number of messages at the target. It is much quicker than Arrived.
func (p Pipe) Count() int { return p.To.Count(p.tb, p.Target) }

// AwaitArrivals waits until the target has n messages.
func (p Pipe) AwaitArrivals(n int) {
	p.tb.Helper()
	testenv.Eventually(p.tb, fmt.Sprint(n, " messages have arrived"), func() bool { return p.Count() >= n })
}

// AwaitMore waits until messages are seen to flow.
func (p Pipe) AwaitMore() {
	p.tb.Helper()
	p.AwaitArrivals(p.Count() + 20)
}

// Settle waits until every published message has reached the targets, or none has arrived for a long time. It then
// waits for any duplicates to arrive too, and returns the run.
func Settle(published []testenv.Stored, targets ...Pipe) judge.Run {
	read := func() judge.Run {
		run := judge.Run{Published: published}
		for _, p := range targets {
			run.Arrived = append(run.Arrived, p.Arrived()...)
		}
		return run
	}
	for seen, movedAt := 0, time.Now(); time.Since(movedAt) < testenv.Patience; time.Sleep(time.Second) {
		count := 0
		for _, p := range targets {
			count += p.Count()
		}
		if count > seen {
			if seen, movedAt = count, time.Now(); count >= len(published) && read().Tally().Lost == 0 {
				break
			}
		}
	}
	time.Sleep(Redelivery)
	return read()
}
