package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The main job, on real Temporal, RocketMQ and Redis, with two workers and a group that has no offsets.
func TestABacklogWaitsForItsWindowAndLeavesAtTheRate(t *testing.T) {
	s := newSite(t)
	p, redis := rig.NewPipe(t, testenv.RocketMQ(t), false), testenv.StartRedis(t)
	p.Group, p.TopLevel = p.From.Group(t, false), "lanes: 2"
	s.Save(p)
	s.Start("worker", "--limiter_redis_address", redis.Address)
	s.Start("run", "--limiter_redis_address", redis.Address)
	s.Await("the scheduler is prepared", rig.Prepared)
	published := p.Publish(2500, nil)

	night := rig.Opening(10*time.Second, 40*time.Second)
	s.Save(p, rig.Between("night", night, "redis", "rate: 20, burst: 5"))
	p.AwaitArrivals(120)

	saved := time.Now()
	s.Save(p, rig.Between("night", night, "redis", "rate: 60, burst: 5"))
	s.Await("the file is in force", rig.LimitedTo(60))
	p.AwaitArrivals(p.Count() + 300)

	signalled := time.Now()
	s.Workflow("signal", "--name", "update-config", "--input", strings.Replace(s.Do("render", s.Name), `"rate": 60`, `"rate": 10`, 1))
	s.Await("every lane runs on the signalled config", func(status status.Scheduler) bool {
		return rig.LimitedTo(10)(status) && status.Drifted && len(status.Lanes) == 2 && strings.HasSuffix(status.Lanes[0].ActivityID, "start-5")
	})
	slowed := time.Now()

	s.Await("the window has closed", func(status status.Scheduler) bool {
		return status.State == workflows.StateClosed && len(status.Lanes) == 0
	})
	require.Less(t, p.Count(), len(published), "the window was meant to close on a backlog")
	morning := rig.Opening(8*time.Second, time.Hour)
	s.Save(p, rig.Between("morning", morning, "redis", "rate: 500, burst: 50"))
	run := requireExactlyOnce(t, published, p)

	require.NoError(t, run.CheckWindows(night, morning))
	for _, phase := range []struct {
		from, until time.Time
		limit       limiter.Limit
	}{
		{night.Opens, saved, limiter.Limit{Rate: 20, Burst: 5}},
		{night.Opens, night.Closes, limiter.Limit{Rate: 60, Burst: 5}},
		{slowed, night.Closes, limiter.Limit{Rate: 10, Burst: 5}},
		{morning.Opens, morning.Closes, limiter.Limit{Rate: 500, Burst: 50}},
	} {
		sends := run.Sends(phase.from, phase.until)
		require.NotEmpty(t, sends, "%v", phase)
		require.NoError(t, run.CheckRate(sends, phase.limit))
	}
	require.Error(t, run.CheckRate(run.Sends(saved, signalled), limiter.Limit{Rate: 20, Burst: 5}), "the saved rate was never used")
	s.Await("status has counted every message", func(status status.Scheduler) bool { return status.Counts.Forwarded == int64(len(published)) })

	t.Logf("first send %s after the opening; %.2f msg/s at 20, %.2f at 60, %.2f at 10; send latency spread %s",
		run.Sends(night.Opens, night.Closes)[0].Sub(night.Opens), judge.Rate(run.Sends(night.Opens, saved), 5),
		judge.Rate(run.Sends(signalled.Add(-3*time.Second), signalled), 0), judge.Rate(run.Sends(slowed, night.Closes), 5), run.Spread())
	s.record("windows")
}

func TestOrderSurvivesLanesReloadsAndAWorkerStop(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), true)
	p.TopLevel = "lanes: 3"
	s.Save(p, rig.AllDay("local", "rate: 60"))
	published := p.Publish(1500, func(i int, m *testenv.Stored) { m.Group = fmt.Sprint("customer-", i%7) })
	first := s.Start("worker")
	s.Do("apply")
	p.AwaitMore()

	s.Worker()
	first.Stop(syscall.SIGTERM)
	p.AwaitMore()
	require.Contains(t, s.Do("pause", s.Name), "paused")
	time.Sleep(3 * time.Second) // longer than the wait for a successor, so that held messages go back
	s.Do("resume", s.Name)
	p.AwaitMore()
	s.Save(p, rig.AllDay("local", "rate: 600"))
	s.Do("apply")
	requireExactlyOnce(t, published, p)
	s.record("handover")
}

func TestPoisonIsDeadLetteredAndEachMessageIsTraced(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), false)
	dead := p.From.Topic(t, false)
	p.TopLevel = "dead_letter_topic: " + dead
	s.Save(p, rig.AllDay("local", "rate: 100"))
	poison := p.Publish(1, func(_ int, m *testenv.Stored) { m.Properties["note"] = strings.Repeat("\n", 13<<10) })
	poison = append(poison, p.Publish(1, func(_ int, m *testenv.Stored) { m.Compressed = true })...)
	published := p.Publish(50, nil)
	process := s.Start("run", "--log-level", "debug", "--log-format", "json")

	run := requireExactlyOnce(t, published, p)
	reasons := make(map[string]string)
	for _, letter := range p.From.Read(t, dead) {
		reasons[letter.Properties["bufferbridge_source_id"]] = letter.Properties["bufferbridge_reason"]
	}
	require.Len(t, reasons, 1)
	queued := p.From.Read(t, "%DLQ%"+p.Group) // The dead-letter topic has no more room than the target.
	require.Len(t, queued, 1)
	require.Equal(t, poison[0].Properties, queued[0].Properties)
	require.Contains(t, process.Log(), "BufferBridge's own properties and encoding")
	require.Contains(t, reasons[poison[1].ID], "does not decode")
	require.Contains(t, s.Do("status"), "50 forwarded, 2 dead-lettered")

	type entry struct {
		Msg, Scheduler, Age string
		SourceID            string `json:"source_id"`
		TargetID            string `json:"target_id"`
		Attempt             int
	}
	traced := make(map[string]string)
	for line := range strings.Lines(process.Log()) {
		var e entry
		require.NoError(t, json.Unmarshal([]byte(line), &e), line)
		if e.Msg == "forwarded" && e.Scheduler == s.Name && e.Attempt > 0 && e.Age != "" {
			traced[e.SourceID] = e.TargetID
		}
	}
	for _, m := range run.Arrived {
		require.Equal(t, m.ID, traced[m.Properties["bufferbridge_source_id"]])
	}
	require.NotContains(t, process.Log(), "confidential")
}
