package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Kafka's flows have message groups, whose order is judged. NSQ keeps none.

func TestKafkaAndNSQThroughAKill(t *testing.T) {
	t.Parallel()
	tr, k, n := newTrial(t), testenv.Kafka(t), testenv.StartNSQ(t, 2)
	flows := []*flow{
		tr.add(load{name: "kafka", from: k, to: k, fifo: true, lanes: 1, rate: 200, lasts: 40 * time.Second}),
		tr.add(load{name: "nsq", from: n, to: n, lanes: 1, rate: 200, lasts: 40 * time.Second}),
	}
	tr.add(load{name: "kafka_shared", from: k, to: k, fifo: true, lanes: 3, rate: 200, lasts: 50 * time.Second})
	tr.add(load{name: "nsq_shared", from: n, to: n, lanes: 3, rate: 200, lasts: 50 * time.Second})
	tr.open()

	began := time.Now()
	for _, f := range flows {
		victim := tr.hostOf(f)
		tr.lose(victim)
		victim.Kill()
		time.Sleep(16 * time.Second)
		tr.hire()
	}
	ended := time.Now()
	tr.judge(5 * time.Second)
	tr.within("longest that Kafka's lane was away", flows[0].LongestGap(began, ended), 15*time.Second)
	tr.within("longest that NSQ's lane was away", flows[1].LongestGap(began, ended), 15*time.Second)
}

// outage stops a system for 40 s, which is longer than a send, a session or a lease lasts. The system is both ends of
// one flow, and the target of another.
func outage(tr *trial, both, target *flow, stop, start func()) {
	// Sends that began during the outage arrive together at its end.
	both.ownRateCheck, target.ownRateCheck = true, true
	tr.open()
	stop()
	away := time.Now()
	for _, f := range []*flow{both, target} {
		tr.AwaitOf(f.scheduler, "it tells of the outage", func(s status.Scheduler) bool { return s.LastError != nil && s.LastError.At.After(away) })
	}
	sleepUntil(away.Add(40 * time.Second))
	start()
	back := time.Now()

	tr.judge(4 * time.Second)
	for _, f := range []*flow{both, target} {
		tr.within(f.name+": back after", f.resumedAfter(back), 15*time.Second)
		require.NoError(tr.t, f.CheckRate(f.Sends(back.Add(15*time.Second), time.Now()), f.limit), f.name)
		require.Zero(tr.t, tr.AwaitOf(f.scheduler, "it tells its counts", rig.Prepared).Counts.DeadLettered, f.name)
	}
}

func TestNSQRestarted(t *testing.T) {
	t.Parallel()
	tr, n := newTrial(t), testenv.StartNSQ(t, 1)
	outage(tr,
		tr.add(load{name: "nsq_to_nsq", from: n, to: n, lanes: 2, rate: 200, lasts: 30 * time.Second}),
		tr.add(load{name: "kafka_to_nsq", from: testenv.Kafka(t), to: n, lanes: 2, rate: 200, lasts: 30 * time.Second}),
		func() { n.Nodes[0].Stop(t) }, func() { n.Nodes[0].Start(t) })
}

// This test is not parallel, because the other tests use the Kafka that it restarts.
func TestKafkaRestarted(t *testing.T) {
	if !*full {
		t.Skip("it kills dev/stack's Kafka: run `make chaos`")
	}
	tr, k := newTrial(t), testenv.Kafka(t)
	outage(tr,
		tr.add(load{name: "kafka_to_kafka", from: k, to: k, fifo: true, lanes: 2, rate: 200, lasts: 30 * time.Second}),
		tr.add(load{name: "nsq_to_kafka", from: testenv.StartNSQ(t, 1), to: k, lanes: 2, rate: 200, lasts: 30 * time.Second}),
		func() { stack(t, "kill", "kafka", "broker") }, func() { stack(t, "up", "kafka") })
}
