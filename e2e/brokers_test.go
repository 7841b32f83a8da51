package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// The worker is replaced in mid-window. Only NSQ may change the order.
func TestAllPairsOfBrokers(t *testing.T) {
	s := newSite(t)
	systems := map[string]testenv.System{
		"rocketmq": testenv.RocketMQ(t), "classic": testenv.RocketMQ4(t), "kafka": testenv.Kafka(t), "nsq": testenv.StartNSQ(t, 2),
	}
	pipes, published := make(map[string]rig.Pipe), make(map[string][]testenv.Stored)
	var names []string
	for from, source := range systems {
		for to, target := range systems {
			name := fmt.Sprintf("%s_%s_%s", s.Name, from, to)
			p := rig.NewPipeBetween(t, source, target, true)
			names, pipes[name] = append(names, name), p
			published[name] = p.Publish(300, func(i int, m *testenv.Stored) { m.Group = fmt.Sprint("customer-", i%7) })
		}
	}
	opening := rig.Opening(8*time.Second, time.Hour)
	for name, p := range pipes {
		s.SaveAs(name, p, rig.Between("1", opening, "local", "rate: 30, burst: 5"))
	}
	s.List(names...)
	s.Do("apply")
	worker := s.Worker()
	for _, p := range pipes {
		p.AwaitArrivals(20)
	}
	worker.Stop(syscall.SIGTERM)
	s.Worker()

	for _, p := range pipes {
		p.AwaitArrivals(300)
	}
	time.Sleep(rig.Redelivery + 10*time.Second) // NSQ redelivers after 20 s.
	for name, p := range pipes {
		run := judge.Run{Published: published[name], Arrived: p.Arrived(), Undated: true}
		tally := run.Tally()
		if strings.Contains(strings.TrimPrefix(name, s.Name), "nsq") {
			tally.OutOfOrder = 0
		}
		require.Equal(t, judge.Tally{}, tally, name)
		require.NoError(t, run.CheckWindows(opening), name)
		require.NoError(t, run.CheckRate(run.Sends(opening.Opens, opening.Closes), limiter.Limit{Rate: 30, Burst: 10}), name)
	}
	s.Do("doctor")
}

func (s *site) backlog() status.Backlog {
	var schedulers []status.Scheduler
	require.NoError(s.t, json.Unmarshal([]byte(s.Do("status", s.Name, "--json")), &schedulers))
	require.Empty(s.t, schedulers[0].Backlog.Unknown)
	return schedulers[0].Backlog
}

// Each broker is tested with a release, a rule that defers, a dead letter and its redrive, and a backlog reading.
func TestTheControlsAndTheRulesOnKafkaAndNSQ(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"kafka", "nsq"} {
		t.Run(kind, func(t *testing.T) {
			s, mq := newSite(t), testenv.RocketMQ(t)
			var p rig.Pipe
			if kind == "kafka" {
				k := testenv.Kafka(t)
				p = rig.NewPipeBetween(t, k, mq, false)
				p.TopLevel, p.SourceKeys = "dead_letter_topic: "+k.Topic(t, false), "defer_topic: "+k.Topic(t, false)
			} else {
				p = rig.NewPipeBetween(t, testenv.StartNSQ(t, 1, "--max-req-timeout", "2s"), mq, false)
			}
			p.TopLevel += "\nlanes: 2\nfrequency_rules: {store: redis, rules: [{period: 7s, threshold: 3, fields: [uid]}]}"
			s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
			s.Save(p, rig.Between("later", rig.Opening(6*time.Hour, time.Hour), "local", "rate: 100"))
			published := p.Publish(40, nil)
			s.Start("run")
			s.Await("it is prepared", rig.Prepared)
			require.EqualValues(t, 40, s.backlog().Messages)

			require.Contains(t, s.Do("release", s.Name, "7"), "7 of 7 released")
			testenv.Eventually(t, "the backlog is less by as many", func() bool { return s.backlog().Messages == 33 })
			published = append(published, p.Publish(9, func(_ int, m *testenv.Stored) { m.Properties["uid"] = "hot" })...)
			published = append(published, p.Publish(20, nil)...)
			p.Publish(1, func(_ int, m *testenv.Stored) { m.Properties["large"] = strings.Repeat("x", 17<<10) })
			s.Do("override", s.Name, "--open", "--rate", "100", "--for", "1h")
			run := requireExactlyOnce(t, published, p)
			require.Equal(t, 3, run.BusiestKey("uid", 7*time.Second))
			last := slices.MaxFunc(run.Arrived, func(a, b testenv.Stored) int { return a.Arrived.Compare(b.Arrived) })
			require.Equal(t, "hot", last.Properties["uid"], "the others must not wait for it")

			settled := s.Await("one is dead-lettered", func(status status.Scheduler) bool { return status.Counts.DeadLettered == 1 })
			require.Contains(t, settled.LastError.Message, "MESSAGE_PROPERTIES_TOO_LARGE")
			require.Regexp(t, `dead letters +at most 1 waiting now`, s.Do("status", s.Name))
			require.Contains(t, s.Do("redrive", s.Name), "1 moved back to the buffer")
			s.Await("it fails again", func(status status.Scheduler) bool { return status.Counts.DeadLettered == 2 })
			s.Do("publish", s.Name, "--tag", "sample", "--key", "k")
			p.AwaitArrivals(len(published) + 1)
		})
	}
}

func TestSeekAndALossOnARunningScheduler(t *testing.T) {
	s, k := newSite(t), testenv.Kafka(t)
	p := rig.NewPipeBetween(t, k, testenv.RocketMQ(t), false)
	p.Target, p.TopLevel, p.TargetKeys = p.To.Topic(t, true), "lanes: 2", "group_by_key: true"
	s.Save(p, rig.AllDay("local", "rate: 200"))
	for i := range 10 {
		k.Produce(t, &kgo.Record{Topic: p.Buffer, Partition: 1, Key: []byte("k"), Value: fmt.Append(nil, i)})
	}
	process := s.Start("run")
	p.AwaitArrivals(10)

	require.Contains(t, s.Do("seek", s.Name, "--partition", "1", "--offset", "7"), "moved partition 1 from 10 to 7")
	p.AwaitArrivals(13)
	var seen []string
	for _, m := range p.Arrived()[9:] {
		seen = append(seen, m.Group+strings.TrimPrefix(m.Properties["bufferbridge_source_id"], p.Buffer))
	}
	require.Equal(t, []string{"k/1/9", "k/1/7", "k/1/8", "k/1/9"}, seen)
	require.Contains(t, s.Refuse("seek", s.Name, "--partition", "1", "--offset", "11"), "has the offsets from 0 to 10")
	require.Contains(t, s.Refuse("seek", s.Name, "--offset", "1"), "needs its partition")
	require.Contains(t, s.Refuse("seek", s.Name, "--time", "2099-01-01T00:00:00Z"), "is yet to come")

	s.Do("pause", s.Name)
	s.Workflow("signal", "--name", "seek", "--input", `{"earliest": true}`)
	s.Await("the seek has ended", func(status status.Scheduler) bool { return status.Seek.Earliest && status.Seek.Ended })
	_, err := k.Admin.DeleteRecords(t.Context(), kadm.Offsets{p.Buffer: {1: {Topic: p.Buffer, Partition: 1, At: 8}}})
	require.NoError(t, err)
	checks, _, _ := s.Execute(s.Binary, "doctor")
	require.Contains(t, checks, "Kafka has deleted up to 8 messages")
	s.Do("resume", s.Name)
	s.Await("it tells of the loss", func(status status.Scheduler) bool { return status.Counts.Lost == 8 && status.Counts.Forwarded == 15 })
	process.AwaitLog("MESSAGES LOST")

	process.Stop(syscall.SIGTERM)
	require.Contains(t, s.Refuse("seek", s.Name, "--earliest"), "has not been seen to end")
	s.Worker()
	p.AwaitArrivals(17)
	s.Do("stop", s.Name)
	s.record("seek")
}

func TestWhatWouldStayInKafkaUnseenIsTold(t *testing.T) {
	s, k := newSite(t), testenv.Kafka(t)
	p, deferred := rig.NewPipeBetween(t, k, testenv.RocketMQ(t), false), k.Topic(t, false)
	save := func(topLevel, sourceKeys string) {
		p.TopLevel, p.SourceKeys, p.TargetKeys = topLevel, sourceKeys, "ignore_message_group: true"
		s.Save(p, rig.AllDay("local", "rate: 200"))
	}
	save("frequency_rules: {rules: [{period: 1h, threshold: 1, fields: [uid]}]}", "defer_topic: "+deferred)
	s.Start("run")
	s.Do("publish", s.Name, "--count", "3", "--property", "uid=1", "--message-group", "g")
	s.Do("publish", s.Name, "--property", "large="+strings.Repeat("x", 17<<10), "--message-group", "g")
	p.AwaitArrivals(1)
	s.Await("it is stuck", func(status status.Scheduler) bool {
		return strings.Contains(status.Reason, "neither sent nor dead-lettered")
	})
	checks, _, _ := s.Execute(s.Binary, "doctor")
	require.Regexp(t, `FAILED +workflow +a message can be neither.*\s+fix: give the scheduler a dead_letter_topic`, checks)

	save("dead_letter_topic: "+k.Topic(t, false), "")
	s.Await("it is freed", func(status status.Scheduler) bool { return status.Counts.DeadLettered == 1 && !status.Failing() })
	require.Regexp(t, `WARNING +former topics +up to 2 messages wait for \w+ in `+deferred, s.Do("doctor"))
}

func TestDoctorCatchesWhatNSQWouldCreate(t *testing.T) {
	s, c := newSite(t), testenv.StartNSQ(t, 1)
	p := rig.NewPipe(t, c, false)
	file := p.YAML(rig.AllDay("local", "rate: 1"))
	for want, edit := range map[string][2]string{
		`FAILED +buffer lookupd +no nsqlookupd answers`: {c.Lookupd, c.Nodes[0].HTTP},
		`FAILED +target topic +typo does not exist`:     {p.Target, "typo"},
		`FAILED +channel +typo does not exist`:          {p.Group, "typo"},
		`WARNING +target topic +\w+ has no channel`:     {"", ""},
		`ok +channel`: {fmt.Sprintf("lookupd: %q", c.Lookupd), fmt.Sprintf("address: %q, http_address: %q", c.Nodes[0].TCP, c.Nodes[0].HTTP)},
	} {
		s.Write("conf/"+s.Name+".yml", strings.ReplaceAll(file, edit[0], edit[1]))
		checks, _, _ := s.Execute(s.Binary, "doctor")
		require.Regexp(t, want, checks)
	}
	direct := fmt.Sprintf("address: %q, http_address: %q", c.Nodes[0].TCP, c.Nodes[0].HTTP)
	s.Write("conf/"+s.Name+".yml", strings.Replace(strings.ReplaceAll(file, p.Target, p.Buffer), fmt.Sprintf("lookupd: %q", c.Lookupd), direct, 1))
	checks, _, _ := s.Execute(s.Binary, "doctor")
	require.Regexp(t, `FAILED +target topic +it is the buffer`, checks)
	require.NotContains(t, testenv.Ask(t, "GET", c.Nodes[0].HTTP, "/stats"), "typo")
	s.Write("conf/"+s.Name+".yml", file)
	require.Contains(t, s.Refuse("tail", s.Name), "would take its messages")
}
