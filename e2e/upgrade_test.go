package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	upgradeQuota = 60
	// upgradeDeferral is how long the release defers messages for. It has that long to stop.
	upgradeDeferral = 40 * time.Second
)

// upgraded is a scheduler that the release starts and this build takes over. Its target is a Kafka topic
// that takes only small records at first, which is how good messages become dead letters.
type upgraded struct {
	rig.Pipe
	name   string
	paused bool
	// due is every message so far that must reach the target.
	due []testenv.Stored
	// released is the last status that the release gave.
	released status.Scheduler
}

// upgrade is an installation with such schedulers.
type upgrade struct {
	*site
	kafka      testenv.KafkaCluster
	schedulers []*upgraded
}

func TestThisBuildTakesOverFromTheFirstRelease(t *testing.T) { takeOverFrom(t, rig.FirstRelease) }

func TestThisBuildTakesOverFromTheLastRelease(t *testing.T) { takeOverFrom(t, rig.LastRelease) }

func takeOverFrom(t *testing.T, from rig.Release) {
	u := &upgrade{site: newOfflineSite(t), kafka: testenv.Kafka(t)}
	u.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	u.add("rocketmq", testenv.RocketMQ(t))
	u.add("kafka", u.kafka)
	u.add("nsq", testenv.StartNSQ(t, 1))
	u.add("rocketmq_paused", testenv.RocketMQ(t)).paused = true
	u.add("kafka_paused", u.kafka).paused = true
	takeOver := u.Embedding()

	u.Binary = from.Binary(t)
	release := u.Launch(u.EmbeddingWith(u.Binary))
	u.buildUpState()
	release.Stop(syscall.SIGTERM)
	for _, s := range u.schedulers {
		require.Equal(t, 24, s.Count(), "%s: the deferred messages must still be waiting", s.name)
		s.due = append(s.due, s.Publish(10, nil)...)
		u.allowLargeRecords(s.Target)
	}

	u.Binary = rig.Slim(t)
	u.Launch(takeOver).AwaitLog("worker started")
	u.requireSameState()
	u.requireEveryMessageOnce()
	u.requireTheRestOfTheQuota()
}

func (u *upgrade) add(name string, buffer testenv.System) *upgraded {
	s := &upgraded{name: name, Pipe: rig.NewPipeBetween(u.t, buffer, u.kafka, false)}
	s.Target = u.kafka.TopicWith(u.t, 4, "message.timestamp.type", "LogAppendTime", "max.message.bytes", "20000")
	s.TopLevel = fmt.Sprintf(`dead_letter_topic: %s
frequency_rules:
  resource: %s
  store: redis
  rules:
    - {name: daily, period: 1d, threshold: 2, fields: [daily], action: drop}
    - {name: slow, period: %s, threshold: 2, fields: [slow]}`, buffer.Topic(u.t, false), name, upgradeDeferral)
	if _, isKafka := buffer.(testenv.KafkaCluster); isKafka {
		s.SourceKeys = "defer_topic: " + buffer.Topic(u.t, false)
	}
	u.SaveAs(name, s.Pipe, rig.With(rig.Between("now", rig.Opening(0, time.Hour), "redis", "rate: 100"), fmt.Sprint("max_messages: ", upgradeQuota)))

	u.schedulers = append(u.schedulers, s)
	var names []string
	for _, listed := range u.schedulers {
		names = append(names, listed.name)
	}
	u.List(names...)
	return s
}

// countedBy gives messages one value of the field that a rule counts by.
func countedBy(field string) func(int, *testenv.Stored) {
	return func(_ int, m *testenv.Stored) { m.Properties[field] = "alice" }
}

// buildUpState leaves each scheduler with 24 messages forwarded, a key at the threshold of each rule, one
// message dropped, two deferred and two dead-lettered.
func (u *upgrade) buildUpState() {
	u.awaitAll("it is prepared", func(_ *upgraded, status status.Scheduler) bool { return status.Prepared })
	for _, s := range u.schedulers {
		s.due = slices.Concat(s.Publish(20, nil), s.Publish(2, countedBy("daily")), s.Publish(2, func(_ int, m *testenv.Stored) {
			m.Body = make([]byte, 40_000)
			_, _ = rand.Read(m.Body) // No compression makes it fit.
		}))
	}
	u.awaitAll("the first messages are settled", func(_ *upgraded, status status.Scheduler) bool {
		return status.Counts.Forwarded == 22 && status.Counts.DeadLettered == 2
	})
	for _, s := range u.schedulers {
		s.Publish(1, countedBy("daily"))
		s.due = append(s.due, s.Publish(4, countedBy("slow"))...)
	}
	u.awaitAll("the rules have acted", func(_ *upgraded, status status.Scheduler) bool {
		return status.Counts.Forwarded == 24 && status.Counts.Dropped == 1 && status.Counts.Deferred >= 2
	})

	u.Do("pause", "rocketmq_paused", "kafka_paused", "--for", "1h", "--reason", "for the upgrade")
	u.awaitAll("the paused lanes have ended", func(s *upgraded, status status.Scheduler) bool {
		s.released = status
		return !s.paused || status.State == workflows.StatePaused && len(status.Lanes) == 0
	})
}

func (u *upgrade) allowLargeRecords(topic string) {
	answers, err := u.kafka.Admin.AlterTopicConfigs(u.t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000000")}}, topic)
	require.NoError(u.t, err)
	require.NoError(u.t, answers[0].Err)
}

// requireSameState applies the files once more, which must change nothing.
func (u *upgrade) requireSameState() {
	var outcomes []starter.Outcome
	require.NoError(u.t, json.Unmarshal([]byte(u.Do("apply", "--json")), &outcomes))
	require.Len(u.t, outcomes, len(u.schedulers))
	for _, outcome := range outcomes {
		require.Equal(u.t, starter.Unchanged, outcome.Action, outcome.Scheduler)
	}

	statuses := u.awaitAll("those that are not paused forward again", func(s *upgraded, status status.Scheduler) bool {
		return status.Prepared && (s.paused || status.Counts.Forwarded >= 34)
	})
	for _, s := range u.schedulers {
		was, is := s.released, statuses[s.name]
		require.Equal(u.t, was.State, is.State, s.name)
		require.Equal(u.t, was.Pause, is.Pause, s.name)
		require.Equal(u.t, was.Controls, is.Controls, s.name)
		require.Equal(u.t, was.Generation, is.Generation, s.name)
		require.Equal(u.t, was.ConfigDigest, is.ConfigDigest, s.name)
		require.False(u.t, is.Drifted, s.name)
		if s.paused {
			require.Equal(u.t, "for the upgrade", is.Reason, s.name)
			require.Equal(u.t, was.Counts, is.Counts, s.name)
			require.Equal(u.t, was.Quota, is.Quota, s.name)
			require.Equal(u.t, 24, s.Count(), s.name)
		}
	}
}

// requireEveryMessageOnce waits until the deferrals have ended. By then any lease that the release left has expired.
func (u *upgrade) requireEveryMessageOnce() {
	u.Do("resume", "rocketmq_paused", "kafka_paused")
	for _, s := range u.schedulers {
		s.Publish(1, countedBy("daily"))
	}
	u.Do("redrive", "--all")
	statuses := u.awaitAll("every message is settled", func(s *upgraded, status status.Scheduler) bool {
		return status.Redrive != nil && status.Redrive.Ended && status.Counts.Forwarded+status.Counts.Dropped >= int64(len(s.due)+2)
	})
	for _, s := range u.schedulers {
		run := judge.Run{Published: s.due, Arrived: s.Arrived(), Undated: true}
		require.Equal(u.t, judge.Tally{}, run.Tally(), s.name)
		require.Equal(u.t, 2, run.BusiestKey("slow", upgradeDeferral/2), "%s: the deferred messages came early", s.name)

		status := statuses[s.name]
		require.EqualValues(u.t, 2, status.Redrive.Moved, s.name)
		require.EqualValues(u.t, len(s.due), status.Counts.Forwarded, s.name)
		require.EqualValues(u.t, 2, status.Counts.DeadLettered, s.name)
		require.EqualValues(u.t, 2, status.Counts.Dropped, "%s: the key must still be at its threshold", s.name)
		require.GreaterOrEqual(u.t, status.Counts.Deferred, s.released.Counts.Deferred, s.name)
		require.True(u.t, slices.ContainsFunc(status.Counts.Rules, func(r report.RuleCounts) bool { return r.Rule == "daily" && r.Hits == 2 }),
			"%s: %v", s.name, status.Counts.Rules)
	}
}

// requireTheRestOfTheQuota publishes a whole quota of messages. Only what the two builds left unused may be sent.
func (u *upgrade) requireTheRestOfTheQuota() {
	for _, s := range u.schedulers {
		s.due = append(s.due, s.Publish(upgradeQuota, nil)...)
	}
	statuses := u.awaitAll("the quota is used", func(_ *upgraded, status status.Scheduler) bool { return quotaUsed(status) })
	for _, s := range u.schedulers {
		require.Zero(u.t, statuses[s.name].Quota.Forfeited, s.name)
		run := judge.Run{Published: s.due, Arrived: s.Arrived(), Undated: true}
		require.Equal(u.t, judge.Tally{Lost: len(s.due) - upgradeQuota}, run.Tally(), "%s: the rest must wait in the buffer", s.name)
		require.Equal(u.t, s.released.Generation, statuses[s.name].Generation, s.name)
	}
}

// awaitAll runs `status` until a condition holds for every scheduler, and returns their statuses by name.
func (u *upgrade) awaitAll(what string, condition func(*upgraded, status.Scheduler) bool) map[string]status.Scheduler {
	u.t.Helper()
	var last string
	for deadline := time.Now().Add(testenv.Patience + upgradeDeferral); time.Now().Before(deadline); time.Sleep(time.Second) {
		stdout, stderr, err := u.Execute(u.Binary, "status", "--json")
		last = stdout + stderr
		if err != nil {
			continue
		}
		var listed []status.Scheduler
		require.NoError(u.t, json.Unmarshal([]byte(stdout), &listed))
		statuses := make(map[string]status.Scheduler)
		for _, status := range listed {
			statuses[status.Scheduler] = status
		}
		if !slices.ContainsFunc(u.schedulers, func(s *upgraded) bool { return !condition(s, statuses[s.name]) }) {
			return statuses
		}
	}
	u.t.Fatalf("gave up waiting until %s; the last status was %s", what, last)
	return nil
}
