package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// A classic producer can put a message with a sharding key into a NORMAL topic. The proxy cannot.
func TestMessagesThatTheTargetsTypeRefusesHoldUpNoOthers(t *testing.T) {
	s := newSite(t)
	mq := testenv.RocketMQ(t)
	p := rig.NewPipe(t, mq, false)
	p.TopLevel = "max_attempts: 3"
	window := rig.AllDay("local", "rate: 200")
	s.Save(p, window)
	published := p.Publish(200, func(i int, m *testenv.Stored) {
		if i%4 == 0 {
			m.Group = fmt.Sprint("customer-", i%40)
		}
	})
	s.Worker()
	s.Do("apply")

	p.AwaitArrivals(150)
	s.Await("it counts 50 held messages", func(status status.Scheduler) bool {
		faults := status.Faults()
		return len(faults) == 1 && faults[0].Held == 50
	})
	status := s.Do("status", s.Name)
	require.Contains(t, status, "messages with a message group (50 held)")
	require.Contains(t, status, "set ignore_message_group")
	require.Equal(t, 150, p.Count())

	p.RocketMQKeys = "ignore_message_group: true"
	s.Save(p, window)
	s.Do("apply")
	for i := range published {
		published[i].Group = ""
	}
	requireExactlyOnce(t, published, p)
	require.Empty(t, mq.Read(t, "%DLQ%"+p.Group))
}
