package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestAnOpeningThatIsLateOrMissedIsShown(t *testing.T) {
	s, mq := newSite(t), testenv.RocketMQ(t)
	long, short := s.Name, s.Name+"_short"
	pipes := []rig.Pipe{rig.NewPipe(t, mq, false), rig.NewPipe(t, mq, false)}
	worker := s.Worker("--stagger", "0s") // No lane is to start before the worker stops.
	opening := rig.Opening(25*time.Second, time.Hour)
	s.SaveAs(long, pipes[0], rig.Between("night", opening, "local", "rate: 10"))
	opening.Closes = opening.Opens.Add(2 * time.Second)
	s.SaveAs(short, pipes[1], rig.Between("night", opening, "local", "rate: 10"))
	s.List(long, short)
	s.Do("apply")
	require.Nil(t, s.Await("it is prepared", rig.Prepared).Late)
	worker.Stop(syscall.SIGTERM)

	time.Sleep(time.Until(opening.Opens.Add(5 * time.Second)))
	s.Worker()
	late := s.Await("it has begun", func(status status.Scheduler) bool { return status.Late != nil && status.Late.Began }).Late
	require.GreaterOrEqual(t, late.Seconds, 5.0)
	require.LessOrEqual(t, late.Seconds, time.Since(opening.Opens).Seconds())
	s.AwaitOf(short, "it was missed", func(status status.Scheduler) bool { return status.Late != nil && status.Late.Missed })
	require.Regexp(t, `LATE +window night was missed`, s.Do("status", short))
	s.awaitSeries(s.Start("apply", "--watch"), map[string]float64{
		`scheduler_opening_delay_seconds{scheduler="` + short + `"}`: 2,
		`scheduler_opening_missed{scheduler="` + short + `"}`:        1,
		`scheduler_opening_missed{scheduler="` + long + `"}`:         0,
	})
	diagnosis, _, _ := s.Execute(s.Binary, "doctor", short)
	require.Contains(t, diagnosis, "window night was missed")
}

func TestTheFailoverTimeoutSetsHowOftenALaneHeartbeats(t *testing.T) {
	s := newSite(t)
	require.Contains(t, s.Refuse("worker", "--failover-timeout", "1s"), "--failover-timeout must be from 5s to 10m0s")
	s.Save(rig.NewPipe(t, testenv.RocketMQ(t), false), rig.AllDay("local", "rate: 10"))
	s.Worker("--failover-timeout", "5m")
	s.Do("apply")
	status := s.Await("its lane is idle", func(status status.Scheduler) bool { return status.AnyLane("idle") })
	require.Equal(t, 3*time.Minute, status.Lanes[0].HeartbeatPeriod())

	// The command waits for the lane to end, and would give up long before the next heartbeat.
	s.Do("pause", s.Name)
	require.Empty(t, s.Await("it is paused", rig.In(workflows.StatePaused)).Lanes)
}

func TestALaneWithALongFailoverTimeoutWaitsForASlowTemporal(t *testing.T) {
	s := newSite(t)
	p, temporal := rig.NewPipe(t, testenv.StartStandIn(t), false), testenv.StartRelay(t, s.Temporal)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	p.Publish(1000, nil)
	worker := s.Worker("--failover-timeout", "1m", "--temporal-address", temporal.Address)
	s.Do("apply")
	p.AwaitMore()

	// A busy lane heartbeats each second, and 160 messages take 8 seconds.
	temporal.Set(testenv.Fault{Delay: 4 * time.Second})
	p.AwaitArrivals(p.Count() + 160)
	temporal.Set(testenv.Fault{})
	require.NotContains(t, worker.Log(), "cannot heartbeat", "a repeat only adds to the load of a slow Temporal")
}

func TestAStaggeredSchedulerOpensOnTimeAndSaysSo(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.Kafka(t), false)
	published := p.Publish(20, nil)
	s.Worker("--stagger", "10s")
	opening := rig.Opening(20*time.Second, time.Hour)
	s.Save(p, rig.Between("night", opening, "local", "rate: 10"))
	s.Do("apply")
	p.AwaitArrivals(len(published))
	require.NoError(t, judge.Run{Arrived: p.Arrived(), Undated: true}.CheckWindows(opening))

	status := s.Await("it has counted them", func(status status.Scheduler) bool { return status.Counts.Forwarded == 20 })
	require.Equal(t, workflows.StateOpen, status.State)
	require.Equal(t, status.Lanes[0].BeganAt, status.LastOpening.BeganAt)

	// The pause is the first event since the lanes started.
	s.Do("pause", s.Name)
	require.Equal(t, status.Lanes[0].BeganAt, s.Await("it is paused", rig.In(workflows.StatePaused)).LastOpening.BeganAt)
	s.record("stagger")
}
