package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// heldBy returns the condition that a link of the given kind holds the scheduler, with or without a reading.
func heldBy(kind report.LinkKind, failed bool) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool {
		v := s.Pace.Holding()
		return v != nil && v.Kind == kind && v.Failed == failed
	}
}

func TestALagStaysUnderItsMaxOnEveryBroker(t *testing.T) {
	t.Parallel()
	for name, start := range everyBroker {
		t.Run(name, func(t *testing.T) {
			const most = 100
			s, system := newSite(t), start(t)
			s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
			p, group := rig.NewPipe(t, system, false), testenv.Unique("db")
			p.TopLevel = fmt.Sprintf("lanes: 2\nbackpressure: [{type: lag, group: %s, max: %d}]", group, most)
			mq, isRocketMQ := system.(testenv.Cluster)
			if isRocketMQ {
				p.RocketMQKeys = fmt.Sprintf("admin_address: %q", mq.NameServer)
			}
			s.Save(p, rig.AllDay("redis", "rate: 500"))
			p.Publish(400, nil)
			s.Do("apply")
			s.Worker()

			unknown := s.Await("it holds for a group that does not exist", heldBy(report.KindLag, true))
			require.Contains(t, unknown.Reason, "start its consumer, or correct its name")
			require.Zero(t, p.Count())

			if isRocketMQ {
				mq.CreateGroup(t, group, false)
			}
			system.Pin(t, p.Target, group)
			if isRocketMQ && mq.Proxy == "" { // The test kit's consumer needs a proxy.
				s.Await("it holds for a group that reads nothing", heldBy(report.KindLag, false))
				require.LessOrEqual(t, p.Count(), most)
				return
			}
			consumer := testenv.StartConsumer(t, system, p.Target, group)
			s.Await("it holds for a stalled consumer", heldBy(report.KindLag, false))
			require.Regexp(t, `in force +[\d.]+ of 500 msg/s: the lag of \w+ is \d+ of 100\b`, s.Do("status"))
			report, _, _ := s.Execute(s.Binary, "doctor")
			require.Regexp(t, `WARNING +backpressure 1 \(lag\).* allows only about`, report)
			require.LessOrEqual(t, p.Count(), most+consumer.Prefetch)

			consumer.SetSpeed(1000)
			testenv.Eventually(t, "the consumer has had every message", func() bool {
				handled, _ := consumer.Work()
				return handled == 400
			})
		})
	}
}

func TestAHealthCheckHoldsUntilAnOverrideIgnoresIt(t *testing.T) {
	s := newSite(t)
	var healthy atomic.Bool
	health := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer health.Close()
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.TopLevel = fmt.Sprintf("backpressure: [{type: health, url: %q}]", health.URL)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	p.Publish(10, nil)
	s.Do("apply")

	forbidden := s.Worker()
	require.Contains(t, s.Await("the URL is refused", heldBy(report.KindHealth, true)).Reason, "--allow-http")
	s.Worker("--allow-http", "127.0.0.1")
	forbidden.Stop(syscall.SIGTERM)
	s.Await("it holds", heldBy(report.KindHealth, false))
	require.Contains(t, s.Do("override", s.Name, "--rate", "50", "--for", "1h"), "but not backpressure or a budget")
	s.Await("the override holds too", func(status status.Scheduler) bool {
		return status.Window == "override" && heldBy(report.KindHealth, false)(status)
	})
	require.Zero(t, p.Count())

	s.Do("override", s.Name, "--rate", "50", "--for", "1h", "--ignore-backpressure")
	p.AwaitArrivals(10)
	s.Do("override", s.Name, "--clear")
	s.Await("it holds again", heldBy(report.KindHealth, false))
	p.Publish(10, nil)
	healthy.Store(true)
	p.AwaitArrivals(20)
}

func TestABudgetIsSharedByPriorityAndChangesLive(t *testing.T) {
	s, broker := newSite(t), testenv.StartStandIn(t)
	s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	receipts, marketing := rig.NewPipe(t, broker, false), rig.NewPipe(t, broker, false)
	receipts.TopLevel = "budget: {name: sms, priority: 1}"
	marketing.TopLevel = "budget: sms\nlanes: 3"
	other := s.Name + "_marketing"
	s.Save(receipts, rig.AllDay("local", "rate: 1000"))
	s.SaveAs(other, marketing, rig.AllDay("local", "rate: 1000"))
	setRate := func(rate int) {
		s.MainKeys = fmt.Sprintf("budgets: {sms: {rate: %d, burst: 5}}", rate)
		s.List(s.Name, other)
		s.Do("apply")
	}
	receipts.Publish(2000, nil)
	marketing.Publish(200, nil)
	setRate(10)
	s.Worker()

	s.AwaitOf(other, "marketing gets nothing", heldBy(report.KindBudget, false))
	require.Contains(t, s.Do("override", other, "--rate", "500", "--for", "1h", "--ignore-backpressure"), "but not a budget")
	s.AwaitOf(other, "an override gets nothing either", func(status status.Scheduler) bool {
		return status.Window == "override" && heldBy(report.KindBudget, false)(status)
	})
	require.Regexp(t, `budget +sms: [\d.]+ of 10 msg/s in use\n +`+s.Name+`: [\d.]+ msg/s \(priority 1, weight 1\)\n`, s.Do("status", other))

	raised := time.Now()
	setRate(1000)
	receipts.AwaitArrivals(2000)
	marketing.AwaitArrivals(200)
	both := judge.Run{Arrived: append(receipts.Arrived(), marketing.Arrived()...)}
	require.NoError(t, both.CheckRate(both.Sends(time.Time{}, raised), limiter.Limit{Rate: 10, Burst: 5}))
}

func TestAQuotaAndABacklogAreSpread(t *testing.T) {
	s, kafka := newSite(t), testenv.Kafka(t)
	all, some := rig.NewPipe(t, kafka, false), rig.NewPipe(t, kafka, false)
	all.Publish(300, nil)
	some.Publish(3000, nil)
	some.TopLevel = "lanes: 2"
	window := rig.With(rig.Between("night", rig.Opening(0, time.Hour), "local", "rate: 1000"), "spread: true")
	other := s.Name + "_quota"
	s.Save(all, window)
	s.SaveAs(other, some, rig.With(window, "max_messages: 600"))
	s.List(s.Name, other)
	s.Do("apply")
	s.Worker()

	// An hour is too long to wait for. The benchmarks run a whole opening.
	for name, messages := range map[string]float64{s.Name: 300, other: 600} {
		status := s.AwaitOf(name, "it spreads", func(status status.Scheduler) bool { return status.Counts.Forwarded > 0 && status.Pace.Lowered() != nil })
		require.Equal(t, report.KindSpread, status.Pace.InForce.Kind)
		require.InEpsilon(t, messages/(0.95*3600), *status.Pace.InForce.Rate, 0.1)
	}
	require.Less(t, all.Count()+some.Count(), 100)
}
