package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

var everyBroker = map[string]func(testing.TB) testenv.System{
	"Kafka":      func(tb testing.TB) testenv.System { return testenv.Kafka(tb) },
	"RocketMQ":   func(tb testing.TB) testenv.System { return testenv.RocketMQ(tb) },
	"NSQ":        func(tb testing.TB) testenv.System { return testenv.StartNSQ(tb, 2) },
	"RocketMQ 4": func(tb testing.TB) testenv.System { return testenv.RocketMQ4(tb) },
}

func hasExpired(n int64) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool { return s.Counts.Expired == n }
}

func TestExpiredMessagesAreKeptAndCanBeRedriven(t *testing.T) {
	t.Parallel()
	for name, start := range everyBroker {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), start(t)
			p := rig.NewPipe(t, system, false)
			p.TopLevel = "expiry: {field: until}\ndead_letter_topic: " + system.Topic(t, false)
			if mq, isRocketMQ := system.(testenv.Cluster); isRocketMQ {
				p.RocketMQKeys = fmt.Sprintf("admin_address: %q", mq.NameServer) // Without it, a redrive may skip the first letters.
			}
			s.Save(p, rig.With(rig.AllDay("local", "rate: 50"), "max_messages: 35"))
			stale, fresh := strconv.FormatInt(time.Now().UnixMilli()-1000, 10), time.Now().Add(time.Hour).Format(time.RFC3339)
			p.Publish(30, func(i int, m *testenv.Stored) { m.Properties["until"] = []string{stale, fresh, "soon"}[i%3] })
			s.Start("run")
			settled := s.Await("all are settled", func(s status.Scheduler) bool { return s.Counts.Expired == 10 && s.Counts.DeadLettered == 10 })
			p.AwaitArrivals(10)
			require.NotZero(t, settled.Counts.ExpiryUnreadableAt)
			require.EqualValues(t, 10, settled.Counts.ExpiryUnreadable)

			require.Contains(t, s.Do("redrive", s.Name), "10 of them have expired")
			s.Await("they come back", func(s status.Scheduler) bool { return s.Counts.Expired == 20 && s.Counts.DeadLettered == 20 })
			require.Equal(t, 10, p.Count())
			require.NotContains(t, s.Do("redrive", s.Name, "--ignore-expiry"), "have expired")
			p.AwaitArrivals(30)
		})
	}
}

// The first scheduler holds the messages for longer than the second allows.
func TestAgeCountsFromTheFirstPublicationThroughAChain(t *testing.T) {
	t.Parallel()
	for name, start := range everyBroker {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), start(t)
			second := rig.NewPipe(t, system, false)
			second.TopLevel = "expiry: {max_age: 15s, action: drop}"
			first := rig.NewPipe(t, system, false)
			first.Target = second.Buffer
			first.Publish(5, nil)
			s.SaveAs(s.Name+"_first", first, rig.Between("1", rig.Opening(17*time.Second, time.Hour), "local", "rate: 100"))
			s.Save(second, rig.AllDay("local", "rate: 100"))
			s.List(s.Name, s.Name+"_first")
			s.Start("run")
			s.Await("they have expired", hasExpired(5))
			second.Publish(1, nil)
			second.AwaitArrivals(1)
			require.Equal(t, 1, second.Count())
		})
	}
}
