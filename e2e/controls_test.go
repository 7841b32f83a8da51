package e2e

import (
	"fmt"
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

func TestAnOperatorSteersWithoutEditingAFile(t *testing.T) {
	s := newSite(t)
	p, redis := rig.NewPipe(t, testenv.RocketMQ(t), false), testenv.StartRedis(t)
	p.TopLevel = "lanes: 2"
	s.Save(p, rig.Between("later", rig.Opening(6*time.Hour, time.Hour), "redis", "rate: 50, burst: 5"))
	published := p.Publish(900, nil)
	s.Do("apply")
	require.Contains(t, s.Do("pause", s.Name, "--for", "1h"), "recorded, but not yet in effect")
	s.Worker("--limiter_redis_address", redis.Address)
	s.Await("it is paused", rig.In(workflows.StatePaused))

	released := time.Now()
	require.Contains(t, s.Do("release", s.Name, "7", "--reason", "canary"), "7 of 7 released")
	s.Workflow("signal", "--name", "release", "--input", "3")
	s.Await("the second release has ended", func(status status.Scheduler) bool {
		return status.Release.Max == 3 && status.Release.Ended && len(status.Lanes) == 0
	})
	held := time.Now()
	require.Contains(t, s.Do("override", s.Name, "--rate", "20", "--for", "1h", "--open"), "not yet in effect: the scheduler is paused")
	require.Equal(t, 10, p.Count())

	require.Contains(t, s.Do("pause", "--all", "--for", "10m"), "a longer pause holds")
	resumed := time.Now()
	s.Workflow("signal", "--name", "pause", "--input", `{"for": "3s", "shorten": true, "reason": "nearly done"}`)
	p.AwaitArrivals(70)
	require.Regexp(t, `(?s)window +override, closes.*override +20 msg/s in or out of a window.*pause, .*: nearly done`, s.Do("status"))
	require.Contains(t, s.Refuse("release", s.Name, "1"), "pause first")
	require.Contains(t, s.Do("override", s.Name, "--clear"), "no override")
	cleared := time.Now()

	// An override ends by the worker's own clock.
	last := rig.Opening(0, 12*time.Second)
	s.Workflow("signal", "--name", "override", "--input", fmt.Sprintf(`{"rate": 10, "open": true, "until": %q}`, last.Closes.Format(time.RFC3339)))
	s.Await("the override has ended", func(status status.Scheduler) bool {
		return status.Override == nil && len(status.Lanes) == 0 && time.Now().After(last.Closes)
	})
	final := rig.Opening(0, time.Hour)
	s.Do("override", s.Name, "--rate", "500", "--for", "1h", "--open")
	run := requireExactlyOnce(t, published, p)
	require.NoError(t, run.CheckWindows(judge.Opening{Opens: released, Closes: held}, judge.Opening{Opens: resumed.Add(3 * time.Second), Closes: cleared}, last, final))
	require.NoError(t, run.CheckRate(run.Sends(resumed, last.Closes), limiter.Limit{Rate: 20, Burst: 2}))
	s.record("controls")
}

func quotaUsed(status status.Scheduler) bool {
	return status.Quota != nil && status.Quota.Left() == 0 && status.State == workflows.StateClosed && len(status.Lanes) == 0
}

func counted(opening judge.Opening, messages int) string {
	return rig.With(rig.Between("night", opening, "local", "rate: 60, burst: 3"), fmt.Sprint("max_messages: ", messages))
}

func TestAQuotaIsReachedExactlyAndNeverExceeded(t *testing.T) {
	s := newSite(t)
	p, night := rig.NewPipe(t, testenv.RocketMQ(t), false), rig.Opening(0, time.Hour)
	p.TopLevel = "lanes: 3"
	s.Save(p, counted(night, 501))
	published := p.Publish(2000, nil)
	first := s.Worker()
	s.Do("apply")
	p.AwaitMore()
	second := s.Worker()
	first.Stop(syscall.SIGTERM)
	s.Await("the quota is used", quotaUsed)
	require.Equal(t, 501, p.Count())
	s.record("quota")

	s.Do("stop", s.Name)
	s.Do("apply", "--force")
	s.Await("a new start has renewed nothing", quotaUsed)
	require.Equal(t, 501, p.Count())

	s.Save(p, counted(night, 1200))
	s.Do("apply")
	p.AwaitMore()
	second.Kill()
	s.Worker()
	quota := s.Await("the raised quota is used", quotaUsed).Quota
	require.Positive(t, quota.Forfeited)
	require.LessOrEqual(t, quota.Forfeited, int64(300))
	require.LessOrEqual(t, p.Count(), 1200)
	require.GreaterOrEqual(t, int64(p.Count()), quota.Used-3, "each killed lane may have been about to send one")

	s.Save(p, rig.Between("night", night, "local", "rate: 1000"))
	s.Do("apply")
	require.Zero(t, rig.Settle(published, p).Tally().Lost)
}

func TestALaneGetsMoreOfItsQuotaWithoutARestart(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.Kafka(t), false)
	s.Save(p, counted(rig.Opening(0, time.Hour), 700))
	p.Publish(800, nil)
	s.Worker()
	s.Do("apply")
	s.Await("the quota is used", quotaUsed)
	require.Equal(t, 700, p.Count())
	history := s.Workflow("show", "--output", "json")
	require.Contains(t, history, "lane-0-start-1")
	require.NotContains(t, history, "lane-0-start-2")
	s.record("extension")
}

func TestACalendarChoosesTheDayAndTheRateClimbs(t *testing.T) {
	s := newSite(t)
	p, now := rig.NewPipe(t, testenv.RocketMQ(t), false), rig.Opening(0, time.Hour)
	today := now.Opens.UTC()
	p.TopLevel = "accept_retention_loss: true" // Its windows open on two days of the week.
	s.Save(p, rig.With(rig.Between("a", now, "local", "rate: 100"), "except_dates: ["+today.Format(time.DateOnly)+"]"))
	published := p.Publish(900, nil)
	s.Start("run")
	require.Equal(t, workflows.StateClosed, s.Await("it is prepared", rig.Prepared).State)
	require.Zero(t, p.Count())

	s.Save(p,
		rig.With(rig.Between("a", now, "local", "rate: 100, burst: 10"), "warm_up: 20s, days: ["+today.Format("Mon")+"]"),
		rig.With(rig.Between("b", now, "local", "rate: 1000"), "days: ["+today.AddDate(0, 0, 1).Format("Mon")+"]"))
	s.Await("it is warming up", func(status status.Scheduler) bool { return status.WarmRate >= 10 && status.Window == "a" })
	run := requireExactlyOnce(t, published, p)
	sends := run.Sends(now.Opens, now.Closes)
	// The warm-up may have begun some seconds before the first message came.
	require.NoError(t, run.CheckRate(run.Sends(sends[0], sends[0].Add(4*time.Second)), limiter.Limit{Rate: 55, Burst: 6}))
	t.Logf("%d sends in the first 10 s; the climb allows 326", len(run.Sends(sends[0], sends[0].Add(10*time.Second))))
}

func TestDeadLettersAreRedriven(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), false)
	dead := p.From.Topic(t, false)
	p.TopLevel = "dead_letter_topic: " + dead
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Start("run")
	s.Await("it is prepared", rig.Prepared)
	p.Publish(1, func(_ int, m *testenv.Stored) { m.Compressed = true }) // Its body does not decode.
	s.Await("the poison is dead-lettered", func(status status.Scheduler) bool { return status.Counts.DeadLettered == 1 })

	// These stand for messages that failed max_attempts times.
	letters := p
	letters.Buffer = dead
	published := letters.Publish(40, func(_ int, m *testenv.Stored) { m.Properties["bufferbridge_reason"] = "failed" })
	for _, m := range published {
		delete(m.Properties, "bufferbridge_reason")
	}
	first := s.Do("redrive", s.Name, "--count", "15", "--reason", "the target is mended")
	require.Contains(t, first, "15 moved back to the buffer")
	s.Workflow("signal", "--name", "redrive")
	rest := s.Await("the second redrive has ended", func(status status.Scheduler) bool { return status.Redrive.Count == 0 && status.Redrive.Ended }).Redrive
	require.EqualValues(t, 25, rest.Moved)
	require.Contains(t, first+rest.Note, "1 stay among the dead letters")
	requireExactlyOnce(t, published, p)
	s.record("redrive")
}

func TestPlanDrawsTheWeek(t *testing.T) {
	s := newOfflineSite(t)
	s.Save(rig.Pipe{From: testenv.Cluster{Proxy: s.Temporal}, To: testenv.Cluster{Proxy: s.Temporal}, Buffer: "a", Group: "g", Target: "b"},
		`{id: 1, start: "22:00", end: "02:15", overnight: true, days: mon, enable: true, rate_limiter_config: {rate: 10}}`,
		`{id: 2, start: "12:00", end: "13:00", max_messages: 500, except_dates: 2027-01-06, enable: true, rate_limiter_config: {rate: 10}}`)
	require.Contains(t, s.Do("plan", "--from", "2027-01-04T00:00:00Z", "--days", "3"), `
Mon Jan 04  ························██··················████  500 + 153,000
Tue Jan 05  ████▒···················██······················  500
Wed Jan 06  ················································
`)
}

func TestAnOverrideAndAStopGoByTheirOwnNames(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.Between("night", rig.Opening(6*time.Hour, time.Hour), "local", "rate: 100"))
	worker := s.Worker()
	s.Do("apply")
	s.Do("override", s.Name, "--open", "--rate", "10", "--for", "10m")
	worker.AwaitLog("lane ready")
	require.Regexp(t, `lane ready.*window"?[=:]"?override`, worker.Log())

	s.Do("stop", s.Name)
	s.Await("it has stopped", rig.In(workflows.StateStopped))
	require.Regexp(t, `"state": ?"stopped"`, s.Workflow("query", "--name", workflows.QueryStatus, "--output", "json"))
}
