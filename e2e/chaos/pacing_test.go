package chaos

import (
	"fmt"
	"strings"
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

// shareBudget adds two flows with weights of 3 and 1, on one lane and on four. Each window allows the whole budget.
func (tr *trial) shareBudget(keys string) (heavy, light *flow, total limiter.Limit) {
	heavy = tr.add(load{name: "heavy", lanes: 1, rate: 200, lasts: 45 * time.Second})
	light = tr.add(load{name: "light", lanes: 4, rate: 200, lasts: 25 * time.Second})
	total = limiter.Limit{Rate: heavy.limit.Rate, Burst: heavy.limit.Rate / 10}
	tr.MainKeys = fmt.Sprintf("budgets: {sms: {rate: %g, burst: %g, %s}}", total.Rate, total.Burst, keys)
	heavy.TopLevel += "\nbudget: {name: sms, weight: 3}"
	light.TopLevel += "\nbudget: sms"
	return heavy, light, total
}

// usesBudget expects the members to have used the whole budget together, from one time until another.
func (tr *trial) usesBudget(measure string, both judge.Run, total limiter.Limit, from, until time.Time) {
	share := float64(len(both.Sends(from, until))) / until.Sub(from).Seconds() / total.Rate
	tr.expect(measure, fmt.Sprintf("%.1f%% of the budget", 100*share), "≥ 95%", share >= 0.95)
}

func TestBudgetThroughAKilledWorkerAndRedis(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	heavy, light, total := tr.shareBudget("")
	tr.open()

	victim := tr.hostOf(heavy)
	tr.lose(victim)
	victim.Kill()
	killed := time.Now()
	time.Sleep(20 * time.Second)
	tr.redis.Kill()
	down := time.Now()
	time.Sleep(redisOutage)
	tr.redis.Start(t)
	back := time.Now()

	tr.judge(2 * time.Second)
	both := judge.Run{Arrived: append(heavy.Pipe.Arrived(), light.Pipe.Arrived()...)}
	require.NoError(t, both.CheckRate(both.Sends(tr.opening.Opens, time.Now()), total))
	require.Empty(t, both.Sends(down.Add(time.Second), down.Add(redisOutage)))
	tr.usesBudget("while the heavy member's worker is dead", both, total, killed.Add(time.Second), killed.Add(6*time.Second))
	tr.within("after Redis, nothing is sent for", heavy.resumedAfter(back), 5*time.Second)
	from, until := back.Add(3*time.Second), back.Add(13*time.Second)
	tr.usesBudget("after Redis", both, total, from, until)
	ratio := float64(len(heavy.Sends(from, until))) / float64(len(light.Sends(from, until)))
	tr.expect("  heavy ÷ light", fmt.Sprintf("%.2f", ratio), "3 ± 5%", ratio > 2.85 && ratio < 3.15)
}

// The budget's shard has no replica, and another shard answers nothing from the start.
func TestBudgetOnASickRedisCluster(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	cluster := testenv.NewRedisCluster(t, "", "--cluster-node-timeout", "600000")
	own := cluster.ShardOf(t, "sms:%budget")
	cluster.Silence(t, cluster.Masters[(own+1)%3])
	heavy, light, total := tr.shareBudget(fmt.Sprintf("on_error: local, redis_mode: cluster, redis_address: %q", strings.Join(cluster.Addresses(), ",")))
	floor := total.Rate / 5
	light.TopLevel = fmt.Sprintf("lanes: 4\nbudget: {name: sms, min_rate: %g}", floor)
	tr.open()

	time.Sleep(10 * time.Second)
	cluster.Masters[own].Kill()
	down := time.Now()
	time.Sleep(redisOutage)
	both := judge.Run{Arrived: append(heavy.Pipe.Arrived(), light.Pipe.Arrived()...)}
	tr.MainKeys = fmt.Sprintf("budgets: {sms: {rate: %g}}", total.Rate) // The operator moves the budget to another Redis.
	tr.apply()

	tr.judgeExactlyOnce()
	require.NoError(t, both.CheckRate(both.Sends(tr.opening.Opens, down), total))
	tr.usesBudget("with another shard silent", both, total, down.Add(-10*time.Second), down)
	from, until := down.Add(3*time.Second), down.Add(redisOutage)
	require.Empty(t, heavy.Sends(from, until), "it has no min_rate")
	require.NoError(t, light.CheckRate(light.Sends(from, until), limiter.Limit{Rate: floor, Burst: 4}))
	kept := float64(len(light.Sends(from, until))) / until.Sub(from).Seconds() / floor
	tr.expect("without its shard, on_error: local", fmt.Sprintf("%.1f%% of the min_rate", 100*kept), "≥ 95%", kept >= 0.95)
}

func TestConsumerStalledAndWorkerKilled(t *testing.T) {
	t.Parallel()
	const most = 1000
	tr, kafka := newTrial(t), testenv.Kafka(t)
	f := tr.add(load{name: "backfill", lanes: 3, rate: 1000, lasts: 10 * time.Second, from: kafka, to: kafka})
	group := kafka.Group(t, false)
	f.TopLevel += fmt.Sprintf("\nbackpressure: [{type: lag, group: %s, max: %d}]", group, most)
	consumer := testenv.StartConsumer(t, kafka, f.Target, group)
	consumer.SetSpeed(f.limit.Rate / 5)
	tr.open()

	highest := 0
	watch := func(length time.Duration) {
		for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
			sent := f.Count()
			handled, _ := consumer.Work()
			highest = max(highest, sent-handled)
		}
	}
	watch(5 * time.Second)
	victim := tr.hostOf(f)
	consumer.SetSpeed(0)
	tr.lose(victim)
	victim.Kill()
	watch(20 * time.Second)
	tr.redis.Kill()
	tr.redis.Start(t)
	watch(15 * time.Second)
	tr.AwaitOf(f.scheduler, "it says that the lag holds it", func(s status.Scheduler) bool {
		return s.Pace.Holding() != nil && !s.Pace.Holding().Failed
	})
	consumer.SetSpeed(f.limit.Rate / 2)
	resumed := time.Now()
	watch(10 * time.Second)

	tr.judge(2 * time.Second)
	require.LessOrEqual(t, highest, most)
	tr.note("the highest lag, with a max of 1,000", "%d", highest)
	tr.within("sends again after the consumer", f.resumedAfter(resumed), 5*time.Second)
}

func TestPrometheusKilled(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.Env = append(tr.Env, "BUFFERBRIDGE_ALLOW_HTTP=127.0.0.1")
	hold := tr.add(load{name: "hold", lanes: 3, rate: 400, lasts: 15 * time.Second})
	allow := tr.add(load{name: "allow", lanes: 3, rate: 400, lasts: 20 * time.Second})
	downstream := rig.StartDownstream(t, hold.Pipe, hold.limit.Rate/2)
	entry := downstream.Entry(0.8)
	hold.TopLevel += "\nbackpressure: [" + entry + "]"
	allow.TopLevel += "\nbackpressure: [" + rig.With(entry, "on_error: allow") + "]"
	tr.open()

	sleepUntil(tr.opening.Opens.Add(30 * time.Second))
	downstream.Kill()
	killed := time.Now()
	status := tr.AwaitOf(hold.scheduler, "it says that it has no reading", func(s status.Scheduler) bool { return s.Pace.Holding() != nil })
	require.Equal(t, report.KindPrometheus, status.Pace.Holding().Kind)
	require.Contains(t, status.Reason, "connection refused")
	sleepUntil(killed.Add(10 * time.Second))
	downstream.Start(t)
	back := time.Now()

	tr.judgeExactlyOnce()
	require.Empty(t, hold.Sends(killed.Add(5*time.Second), killed.Add(10*time.Second)))
	tr.within("hold: the last send after", lastOf(hold.Sends(killed, back), killed).Sub(killed), 2*time.Second)
	tr.within("hold: back after Prometheus's start and first scrape", hold.resumedAfter(back), 10*time.Second)
	tr.atFullRate("allow: meanwhile", allow, killed.Add(3*time.Second), back)
	busiest := float64(judge.Busiest(hold.Sends(back, time.Now()), 2*time.Second)) / 2 / downstream.Capacity
	tr.expect("hold: the highest load afterwards", fmt.Sprintf("%.2f", busiest), "≤ 0.85", busiest <= 0.85)
}

func lastOf(times []time.Time, otherwise time.Time) time.Time {
	if len(times) == 0 {
		return otherwise
	}
	return times[len(times)-1]
}
