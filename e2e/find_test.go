package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func (s *site) find(flags ...string) (findings inspect.Findings) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.Do(append([]string{"find", s.Name, "--json"}, flags...)...)), &findings))
	return findings
}

func TestFindSaysWhereAMessageIs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Kafka", "RocketMQ", "RocketMQ 4"} {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), everyBroker[name](t)
			s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
			p := newInspectablePipe(t, system)
			deferred := broker.Taken // RocketMQ does not show what it keeps invisible.
			if kafka, ok := system.(testenv.KafkaCluster); ok {
				p.SourceKeys = "defer_topic: " + kafka.TopicWith(t, 4)
				deferred = broker.Deferred
			}
			p.TopLevel = fmt.Sprintf(`expiry: {field: until}
dead_letter_topic: %s
frequency_rules:
  resource: test
  store: redis
  rules:
    - {name: roomy, period: 1h, threshold: 100, fields: [tenant]}
    - {name: hourly, period: 1h, threshold: 1, fields: [slow]}
    - {name: banned, period: 1h, threshold: 0, fields: [spam], action: divert, divert_topic: %s}`, system.Topic(t, false), system.Topic(t, false))
			s.Save(p, rig.AllDay("local", "rate: 10"))
			publish := func(key, property, value string) {
				p.Publish(1, func(_ int, m *testenv.Stored) {
					m.Keys = []string{key}
					m.Properties[property] = value
				})
			}
			publish("sent", "slow", "alice")
			s.Start("run")
			p.AwaitArrivals(1)
			publish("late", "slow", "alice")
			publish("junk", "spam", "yes")
			publish("stale", "until", "2020-01-01T00:00:00Z")
			s.Await("all are settled", func(s status.Scheduler) bool {
				return s.Counts.Deferred > 0 && s.Counts.Diverted == 1 && s.Counts.Expired == 1
			})
			s.Do("pause", s.Name, "--for", "1h")
			if name == "RocketMQ" {
				time.Sleep(6 * time.Second) // The lane's last polls may still take messages.
			}
			p.Publish(200, nil)
			waiting := s.backlog().Messages

			only := func(key string, state broker.State) inspect.Match {
				findings := s.find("--key", key)
				require.Empty(t, findings.NotSearched)
				require.Len(t, findings.Found, 1, key)
				found := findings.Found[0]
				require.Equal(t, state, found.State)
				require.Equal(t, found.Place, s.find("--source-id", found.SourceID).Found[0].Place)
				return found
			}
			only("sent", broker.Arrived)
			require.Equal(t, "banned", only("junk", broker.Diverted).Rule)
			require.Equal(t, "expired at 2020-01-01T00:00:00Z", only("stale", broker.Dead).Reason)
			late := only("late", deferred)
			require.Equal(t, "hourly", late.Rule)
			require.WithinDuration(t, time.Now().Add(time.Hour), late.Until, 2*time.Minute)
			last := only("order-199", broker.Waiting)
			require.InDelta(t, 200, last.Ahead, 60)
			require.WithinDuration(t, time.Now().Add(time.Hour), last.LeavesAt, 2*time.Minute)

			require.Contains(t, s.Do("find", s.Name, "--key", "nobody"), "never published here")
			require.Regexp(t, `(?s)not found in.*not searched: the oldest \d+ messages of `+p.Buffer,
				s.Do("find", s.Name, "--source-id", "nobody", "--scan", "20"))
			require.Equal(t, waiting, s.backlog().Messages)
		})
	}
}

func TestFindOnNSQSaysWhatItCannotSearch(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartNSQ(t, 1), false)
	p.TopLevel = "expiry: {field: until}"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	p.Publish(3, expiredMessage)
	s.Start("run")
	s.Await("they have expired", hasExpired(3))
	findings := s.find("--key", "order-1")
	require.Len(t, findings.Found, 1)
	require.Equal(t, broker.Dead, findings.Found[0].State)
	require.Len(t, findings.NotSearched, 2, "the buffer and the target")
}

func TestSeekSaysWhatItWouldDoAndAsksOnATerminal(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.Kafka(t), false)
	s.Save(p, rig.AllDay("local", "rate: 500"))
	p.Publish(20, nil)
	s.Start("run")
	p.AwaitArrivals(20)
	s.Do("pause", s.Name)
	p.Publish(5, nil)

	const back = "20 records would be repeated, and 0 skipped"
	require.Contains(t, s.Do("seek", s.Name, "--earliest", "--dry-run"), back)
	require.Contains(t, s.Do("seek", s.Name, "--time", time.Now().Add(time.Second).Format(time.RFC3339), "--dry-run", "--json"), `"skipped": 5`)
	shown, err := s.answering("", "seek", s.Name, "--earliest")
	require.Error(t, err)
	require.Contains(t, shown, back)
	shown, err = s.answering("y", "seek", s.Name, "--earliest")
	require.NoError(t, err)
	require.Contains(t, shown, back, "the refused seek moved nothing")
	require.Contains(t, s.Do("seek", s.Name, "--earliest", "--dry-run"), "0 records would be repeated, and 0 skipped")
	require.EqualValues(t, 25, s.backlog().Messages)
}
