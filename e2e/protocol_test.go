package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestAFirstConfigWithTheClassicProtocol(t *testing.T) {
	s, mq := newSite(t), testenv.RocketMQ4(t)
	const main, file = "first/conf.yml", "first/schedulers/%s.yml"
	require.Contains(t, s.Refuse("init", "-c", main, "--source", "kafka", "--protocol", "classic"), "that has several")
	s.Do("init", "-c", main, "--name", s.Name, "--source", "rocketmq", "--protocol", "Classic")
	s.Do("validate", "--strict", "-c", main)

	p := rig.NewPipe(t, mq, false)
	text, err := os.ReadFile(s.Path(fmt.Sprintf(file, s.Name)))
	require.NoError(t, err)
	use := func(accessKey string) {
		s.Write(fmt.Sprintf(file, s.Name), strings.NewReplacer(
			"127.0.0.1:9876 # the name server", mq.NameServer+"\n  access_key: "+accessKey+"\n  secret_key_ref: env:BUFFERBRIDGE_ROCKETMQ_SECRET",
			"ORDERS_BUFFER", p.Buffer, "ORDERS_BRIDGE", p.Group, "ORDERS", p.Target,
		).Replace(string(text)))
	}
	use("consumer")
	checks, healthy := s.doctor("-c", main)
	require.False(t, healthy)
	require.Contains(t, checks["target credentials"], "permission denied")

	use(mq.AccessKey)
	s.Start("run", "-c", main)
	s.Do("publish", s.Name, "--count", "50", "-c", main)
	p.AwaitArrivals(50)
	require.Equal(t, 50, strings.Count(s.Do("tail", s.Name, "--count", "50", "--json", "-c", main), "\n"))
	s.Await("the backlog is empty", waiting(0))
	checks, _ = s.doctor("-c", main)
	for _, name := range []string{"buffer topic", "target topic", "name server", "offsets", "group", "buffer settings", "retention", "backlog", "broker clock"} {
		require.Regexp(t, "^ok", checks[name], name)
	}
	for name, result := range checks {
		require.NotRegexp(t, "^(fail|warn)", result, name)
	}
}

// One customer's messages are deferred all the while, and each lane leaves some that it has not acked.
func TestARunningSchedulerChangesItsProtocol(t *testing.T) {
	s, mq := newSite(t), testenv.RocketMQ(t)
	s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	p := rig.NewPipe(t, mq, false)
	p.TopLevel = "frequency_rules: {store: redis, resource: test, rules: [{period: 8s, threshold: 4, fields: [uid]}]}"
	published := p.Publish(16, func(_ int, m *testenv.Stored) { m.Properties["uid"] = "hot" })
	published = append(published, p.Publish(800, func(_ int, m *testenv.Stored) { m.Properties["uid"] = m.ID })...)
	s.Worker()
	for i, protocol := range []testenv.Cluster{mq, mq.ByClassic(), mq, mq.ByClassic()} {
		p.From, p.To = protocol, protocol
		s.Save(p, rig.AllDay("local", "rate: 40"))
		s.Do("apply")
		p.AwaitArrivals(200 * (i + 1))
	}
	run := rig.Settle(published, p)
	tally := run.Tally()
	require.Equal(t, judge.Tally{Duplicated: tally.Duplicated}, tally)
	require.LessOrEqual(t, run.BusiestKey("uid", 8*time.Second), 4)
	dedupIDs := make(map[string]bool)
	for _, m := range run.Arrived {
		dedupIDs[m.Properties["bufferbridge_dedup_id"]] = true
	}
	require.Len(t, dedupIDs, len(published), "a duplicate has another dedup id")
	s.Await("nothing waits", func(now status.Scheduler) bool { return waiting(0)(now) && now.Counts.Lost == 0 })
}
