package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/judge"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The main job, on real Temporal, RocketMQ and Redis, with two workers and a group that has no offsets.
func TestABacklogWaitsForItsWindowAndLeavesAtTheRate(t *testing.T) {
	s := newSite(t)
	p, redis := newPipe(t, testenv.RocketMQ(t), false), testenv.StartRedis(t)
	p.group, p.topLevel = p.from.Group(t, false), "lanes: 2"
	s.save(p)
	s.start("worker", "--limiter_redis_address", redis.Address)
	s.start("run", "--limiter_redis_address", redis.Address)
	s.await("the scheduler is prepared", prepared)
	published := p.publish(2500, nil)

	night := opening(10*time.Second, 40*time.Second)
	s.save(p, between("night", night, "redis", "rate: 20, burst: 5"))
	p.awaitArrivals(120)

	saved := time.Now()
	s.save(p, between("night", night, "redis", "rate: 60, burst: 5"))
	s.await("the file is in force", limitedTo(60))
	p.awaitArrivals(len(p.arrived()) + 300)

	signalled := time.Now()
	s.workflow("signal", "--name", "update-config", "--input", strings.Replace(s.do("render", s.name), `"rate": 60`, `"rate": 10`, 1))
	s.await("every lane runs on the signalled config", func(status starter.Status) bool {
		return limitedTo(10)(status) && status.Drifted && len(status.Lanes) == 2 && strings.HasSuffix(status.Lanes[0].ActivityID, "start-5")
	})
	slowed := time.Now()

	s.await("the window has closed", func(status starter.Status) bool {
		return status.State == workflows.StateClosed && len(status.Lanes) == 0
	})
	require.Less(t, len(p.arrived()), len(published), "the window was meant to close on a backlog")
	morning := opening(8*time.Second, time.Hour)
	s.save(p, between("morning", morning, "redis", "rate: 500, burst: 50"))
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
	s.await("status has counted every message", func(status starter.Status) bool { return status.Counts.Forwarded == int64(len(published)) })

	t.Logf("first send %s after the opening; %.2f msg/s at 20, %.2f at 60, %.2f at 10; send latency spread %s",
		run.Sends(night.Opens, night.Closes)[0].Sub(night.Opens), judge.Rate(run.Sends(night.Opens, saved), 5),
		judge.Rate(run.Sends(signalled.Add(-3*time.Second), signalled), 0), judge.Rate(run.Sends(slowed, night.Closes), 5), run.Spread())
	s.record("windows")
}

func TestOrderSurvivesLanesReloadsAndAWorkerStop(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.RocketMQ(t), true)
	p.topLevel = "lanes: 3"
	s.save(p, allDay("local", "rate: 60"))
	published := p.publish(1500, func(i int, m *testenv.Stored) { m.Group = fmt.Sprint("customer-", i%7) })
	first := s.start("worker")
	s.do("apply")
	p.awaitMore()

	s.start("worker").awaitLog("worker started")
	first.stop(syscall.SIGTERM)
	p.awaitMore()
	require.Contains(t, s.do("pause", s.name), "paused")
	time.Sleep(3 * time.Second) // past the wait for a successor, so that what was in hand goes back
	s.do("resume", s.name)
	p.awaitMore()
	s.save(p, allDay("local", "rate: 600"))
	s.do("apply")
	requireExactlyOnce(t, published, p)
	s.record("handover")
}

func TestPoisonIsDeadLetteredAndEachMessageIsTraced(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.RocketMQ(t), false)
	dead := p.from.Topic(t, false)
	p.topLevel = "dead_letter_topic: " + dead
	s.save(p, allDay("local", "rate: 100"))
	poison := p.publish(2, func(i int, m *testenv.Stored) { m.Properties["note"], m.Compressed = "two\nlines", i == 1 })
	published := p.publish(50, nil)
	process := s.start("run", "--log-level", "debug", "--log-format", "json")

	run := requireExactlyOnce(t, published, p)
	reasons := make(map[string]string)
	for _, letter := range p.from.Read(t, dead) {
		reasons[letter.Properties["bufferbridge_source_id"]] = letter.Properties["bufferbridge_reason"]
	}
	require.Len(t, reasons, 2)
	require.Contains(t, reasons[poison[0].ID], "control character")
	require.Contains(t, reasons[poison[1].ID], "does not decode")
	require.Contains(t, s.do("status"), "50 forwarded, 2 dead-lettered")

	type entry struct {
		Msg, Scheduler, Age string
		SourceID            string `json:"source_id"`
		TargetID            string `json:"target_id"`
		Attempt             int
	}
	traced := make(map[string]string)
	for line := range strings.Lines(process.log()) {
		var e entry
		require.NoError(t, json.Unmarshal([]byte(line), &e), line)
		if e.Msg == "forwarded" && e.Scheduler == s.name && e.Attempt > 0 && e.Age != "" {
			traced[e.SourceID] = e.TargetID
		}
	}
	for _, m := range run.Arrived {
		require.Equal(t, m.ID, traced[m.Properties["bufferbridge_source_id"]])
	}
	require.NotContains(t, process.log(), "confidential")
}
