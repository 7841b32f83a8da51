package pace

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// simulation runs the budget's script on a real Redis, with a simulated clock and seeded delays.
type simulation struct {
	t      *testing.T
	client *redis.Client
	script *redis.Script
	random *rand.Rand
	total  limiter.Limit
	now    time.Duration
	lanes  []*simulatedLane
	// sends has the times of each member's sends, and of all under "".
	sends map[string][]time.Duration
}

type simulatedLane struct {
	*Budget
	own limiter.Limit
	// ready returns how many messages the lane has ready.
	ready  func() int
	nextAt time.Duration
}

func newSimulation(t *testing.T, total limiter.Limit) *simulation {
	t.Parallel()
	source := strings.Replace(budgetSource, "redis.call('TIME')", "{0, ARGV[3]}", 1)
	require.NotEqual(t, budgetSource, source)
	return &simulation{
		t: t, client: testenv.StartRedis(t).Client(t), script: redis.NewScript(source), total: total,
		random: rand.New(rand.NewPCG(14, 14)), sends: make(map[string][]time.Duration),
	}
}

func backlogged() int { return 50 }

// join adds a member's lanes. own is the limit of its window.
func (s *simulation) join(m report.Member, lanes int, own limiter.Limit, ready func() int) {
	m.Priority = cmp.Or(m.Priority, 3)
	m.Weight = cmp.Or(m.Weight, 1)
	m.Total = cmp.Or(m.Total, report.BudgetLimit{Rate: s.total.Rate, Burst: s.total.Burst, Strict: s.total.Strict})
	for lane := range lanes {
		budget := NewBudget(s.t.Context(), s.client, "b", m, lane, limiter.RedisOptions{Key: "key"})
		s.t.Cleanup(func() { _ = budget.Close() })
		s.lanes = append(s.lanes, &simulatedLane{Budget: budget, own: Within(own, totalOf(m)), ready: ready, nextAt: s.now})
	}
}

// runUntil lets each lane ask when it was told to, as limiter.Redis does. One call in 500 is held up for a moment.
func (s *simulation) runUntil(end time.Duration) {
	for {
		lane := slices.MinFunc(s.lanes, func(a, b *simulatedLane) int { return cmp.Compare(a.nextAt, b.nextAt) })
		s.now = min(lane.nextAt, end)
		if s.now == end {
			return
		}
		wait := 5 * time.Millisecond // for a receive
		if want := lane.ready(); want > 0 {
			wait = s.take(lane, want)
		}
		lateness := 300 * time.Microsecond
		if s.random.IntN(500) == 0 {
			lateness = 50 * time.Millisecond
		}
		lane.nextAt = s.now + wait + 1 + time.Duration(s.random.Int64N(int64(lateness)))
	}
}

func (s *simulation) take(lane *simulatedLane, want int) (wait time.Duration) {
	args := []any{lane.own.Burst, lane.own.Rate, s.now.Microseconds(), 3600, want, "wait", lane.options.Argument}
	longest := 10 * time.Millisecond
	if lane.own.Strict {
		args = append(args, lane.own.Peak())
		longest = 4 * time.Millisecond
	}
	answer, err := s.script.Run(s.t.Context(), s.client, []string{"key"}, args...).Int64Slice()
	require.NoError(s.t, err)
	for range answer[0] {
		for _, name := range []string{"", lane.member.Scheduler} {
			s.sends[name] = append(s.sends[name], s.now)
		}
	}
	if answer[1] == 0 {
		return 0
	}
	shortest := min(longest, time.Duration((lane.own.Burst-1)/4/lane.own.Rate*float64(time.Second)))
	return max(time.Duration(answer[1])*time.Microsecond, shortest)
}

func (s *simulation) rate(member string, from, to time.Duration) float64 {
	first, _ := slices.BinarySearch(s.sends[member], from)
	last, _ := slices.BinarySearch(s.sends[member], to)
	return float64(last-first) / (to - from).Seconds()
}

// requireWithin checks promise 3 for a member, or for all.
func (s *simulation) requireWithin(member string, limit limiter.Limit) {
	s.t.Helper()
	tokens, at := limit.Burst, time.Duration(0)
	for _, send := range s.sends[member] {
		tokens = min(tokens+(send-at).Seconds()*limit.Rate, limit.Burst) - 1
		at = send
		require.GreaterOrEqual(s.t, tokens, -0.01, "%q at %s", member, send)
	}
}

// requireRates runs for a while, and checks the total and each member's rate after the first tenth of that time.
func (s *simulation) requireRates(length time.Duration, rates map[string]float64) {
	s.t.Helper()
	from, to := s.now+length/10, s.now+length
	s.runUntil(to)
	var total float64
	for member, rate := range rates {
		require.InDelta(s.t, rate, s.rate(member, from, to), 0.03*rate, member)
		total += rate
	}
	require.InEpsilon(s.t, total, s.rate("", from, to), 0.01)
	s.requireWithin("", s.total)
}

var (
	vendor  = limiter.Limit{Rate: 200, Burst: 20}
	noLimit limiter.Limit
)

func TestMoreLanesWinNoLargerShare(t *testing.T) {
	s := newSimulation(t, vendor)
	s.join(report.Member{Scheduler: "one lane", Weight: 3}, 1, noLimit, backlogged)
	s.join(report.Member{Scheduler: "four lanes"}, 4, noLimit, backlogged)
	s.requireRates(5*time.Second, map[string]float64{"one lane": 150, "four lanes": 50})
}

func TestALaneThatAsksForFewAtATimeGetsItsShare(t *testing.T) {
	s := newSimulation(t, limiter.Limit{Rate: 1000, Burst: 100})
	s.join(report.Member{Scheduler: "with rules", Weight: 4}, 1, noLimit, func() int { return 2 })
	s.join(report.Member{Scheduler: "other"}, 2, noLimit, backlogged)
	s.requireRates(10*time.Second, map[string]float64{"with rules": 800, "other": 200})
}

func TestALowBudgetWithNoBurstIsSharedToo(t *testing.T) {
	s := newSimulation(t, limiter.Limit{Rate: 2, Burst: 1})
	s.join(report.Member{Scheduler: "a", Weight: 3}, 2, noLimit, func() int { return 1 })
	s.join(report.Member{Scheduler: "b"}, 1, noLimit, func() int { return 1 })
	s.requireRates(100*time.Second, map[string]float64{"a": 1.5, "b": 0.5})
}

func TestFloorsComeFirstThenPriorityThenWeight(t *testing.T) {
	s := newSimulation(t, vendor)
	s.join(report.Member{Scheduler: "top", Priority: 1}, 1, limiter.Limit{Rate: 60, Burst: 6}, backlogged)
	s.join(report.Member{Scheduler: "heavy", Priority: 2, Weight: 2}, 1, noLimit, backlogged)
	s.join(report.Member{Scheduler: "light", Priority: 2, MinRate: 30}, 2, noLimit, backlogged)
	s.join(report.Member{Scheduler: "floor", MinRate: 20, Weight: 1000}, 1, noLimit, backlogged)
	s.join(report.Member{Scheduler: "starved", Priority: 4}, 1, noLimit, backlogged)
	s.requireRates(5*time.Second, map[string]float64{"top": 60, "heavy": 60, "light": 60, "floor": 20, "starved": 0})
	s.requireWithin("top", limiter.Limit{Rate: 60, Burst: 6})
}

func TestAMemberSavesUpNoCredit(t *testing.T) {
	s := newSimulation(t, vendor)
	waiting := 0
	s.join(report.Member{Scheduler: "idle", MinRate: 20}, 1, noLimit, func() int { return waiting })
	s.join(report.Member{Scheduler: "slow"}, 1, limiter.Limit{Rate: 20, Burst: 2}, backlogged)
	s.join(report.Member{Scheduler: "busy"}, 1, noLimit, backlogged)
	s.requireRates(5*time.Second, map[string]float64{"slow": 20, "busy": 180})
	waiting = 50
	s.lanes[1].own = vendor
	s.runUntil(7 * time.Second)
	require.InDelta(t, 80, s.rate("idle", 5*time.Second, 7*time.Second), 15)
	require.InDelta(t, 60, s.rate("busy", 5*time.Second, 7*time.Second), 15)
}

func TestAMemberThatDiesWhileWaitingHoldsNothingBack(t *testing.T) {
	s := newSimulation(t, vendor)
	s.join(report.Member{Scheduler: "dies", Priority: 1}, 1, noLimit, backlogged)
	s.join(report.Member{Scheduler: "other"}, 1, noLimit, backlogged)
	s.runUntil(time.Second)
	s.lanes = s.lanes[1:]
	s.runUntil(2 * time.Second)
	require.InEpsilon(t, 200, s.rate("other", 1250*time.Millisecond, 2*time.Second), 0.02)
}

func TestATopPriorityMessageDoesNotWaitBehindABacklog(t *testing.T) {
	s := newSimulation(t, vendor)
	var arrivals []time.Duration
	for at := time.Second; at < 5*time.Second; at += time.Duration(s.random.ExpFloat64() * float64(20*time.Millisecond)) {
		arrivals = append(arrivals, at)
	}
	s.join(report.Member{Scheduler: "receipts", Priority: 1}, 1, noLimit, func() int {
		arrived, _ := slices.BinarySearch(arrivals, s.now)
		return arrived - len(s.sends["receipts"])
	})
	s.join(report.Member{Scheduler: "marketing"}, 4, noLimit, backlogged)
	s.runUntil(6 * time.Second)
	for i, at := range arrivals {
		require.Less(t, s.sends["receipts"][i]-at, 100*time.Millisecond)
	}
	require.InEpsilon(t, 200, s.rate("", time.Second, 5*time.Second), 0.01)
}

func TestTheLowestTotalHoldsAndFloorsAreScaledToIt(t *testing.T) {
	s := newSimulation(t, vendor)
	s.join(report.Member{Scheduler: "file", MinRate: 100}, 1, noLimit, backlogged)
	s.join(report.Member{Scheduler: "signal", MinRate: 300, Total: report.BudgetLimit{Rate: 1000, Burst: 100}}, 1, noLimit, backlogged)
	s.lanes[1].nextAt = time.Millisecond
	s.requireRates(5*time.Second, map[string]float64{"file": 50, "signal": 150})
}

func TestSharesOnEachKindOfRedis(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"single": func(t *testing.T) redis.UniversalClient { return testenv.StartRedis(t).Client(t) },
		"embedded": func(t *testing.T) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
		},
		"cluster": func(t *testing.T) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: testenv.StartRedisCluster(t, "")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := connect(t)
			defer client.Close()
			join := func(scheduler string, priority int, rate float64) *Budget {
				member := report.Member{Scheduler: scheduler, Priority: priority, Weight: 1, Total: report.BudgetLimit{Rate: rate, Burst: 5}}
				options := limiter.RedisOptions{Key: "key", LoadTimeout: testenv.Patience, CheckTimeout: testenv.Patience}
				budget := NewBudget(context.Background(), client, "sms", member, 0, options)
				t.Cleanup(func() { _ = budget.Close() })
				return budget
			}
			const odd = `"7" {订单}`
			first, second := join(odd, 1, 0.001), join("2", 2, 0.002)
			_, err := first.Shares(t.Context())
			require.NoError(t, err)
			grant, err := first.Take(t.Context(), noLimit, 3)
			require.NoError(t, err)
			require.Equal(t, 3, grant.Tokens)
			grant, err = second.Take(t.Context(), noLimit, 3)
			require.NoError(t, err)
			require.Equal(t, 2, grant.Tokens)

			var shares *report.Shares
			testenv.Eventually(t, "both members are listed", func() bool {
				_, _ = first.Shares(t.Context())
				shares, err = second.Shares(t.Context())
				return err == nil && len(shares.Members) == 2
			})
			require.Equal(t, odd, shares.Members[0].Scheduler)
			require.Positive(t, shares.Members[0].Rate)
			require.Equal(t, "the members of budget sms disagree on its rate, so the lowest holds: 0.001 msg/s, where 2 has 0.002", shares.Disagreement())
		})
	}
}

func TestAShareIsWhatAMemberWouldGetWithABacklog(t *testing.T) {
	member := func(name string, priority int, weight, minRate, rate float64) report.Share {
		return report.Share{Member: report.Member{Scheduler: name, Priority: priority, Weight: weight, MinRate: minRate}, Rate: rate}
	}
	shares := report.Shares{Name: "sms", Rate: 200, Members: []report.Share{
		member("receipts", 1, 1, 0, 40), member("heavy", 2, 3, 0, 105), member("light", 2, 1, 0, 35), member("quiet", 2, 4, 0, 10),
		member("floor", 3, 1, 10, 10), member("starved", 3, 1, 0, 0),
	}}
	for name, want := range map[string]float64{"receipts": 190, "heavy": 105, "light": 35, "quiet": 75, "floor": 10, "starved": 0} {
		verdict := shares.VerdictFor(name, true)
		require.InDelta(t, want, *verdict.Rate, 1e-9, name)
		require.Equal(t, name == "starved", verdict.Held, name)
	}
	require.False(t, shares.VerdictFor("starved", false).Held, "a member with no messages is not held")
}

// requirePeak checks the worst second of a member, or of all.
func (s *simulation) requirePeak(member string, peak int) {
	s.t.Helper()
	sends := s.sends[member]
	for i := peak; i < len(sends); i++ {
		require.GreaterOrEqual(s.t, sends[i]-sends[i-peak], time.Second, "%q at %s", member, sends[i])
	}
}

func TestAStrictBudgetIsKeptAndReached(t *testing.T) {
	for rate, length := range map[float64]time.Duration{0.5: 80 * time.Second, 4: 30 * time.Second, 50: 10 * time.Second, 20_000: 4 * time.Second} {
		t.Run(report.Figure(rate), func(t *testing.T) {
			s := newSimulation(t, limiter.PerSecond(rate))
			ready := func() int { return 1000 }
			s.join(report.Member{Scheduler: "heavy", Weight: 3}, 1, noLimit, ready)
			s.join(report.Member{Scheduler: "light"}, 2, noLimit, ready)
			s.runUntil(length)
			s.requirePeak("", s.total.Peak())
			require.GreaterOrEqual(t, s.rate("", 0, length), 0.97*rate)
			require.InEpsilon(t, 0.75*rate, s.rate("heavy", 0, length), 0.06)
		})
	}
}

func TestAMembersStrictLimitHoldsWithinABudget(t *testing.T) {
	for name, total := range map[string]limiter.Limit{"strict": limiter.PerSecond(200), "with a burst": vendor} {
		t.Run(name, func(t *testing.T) {
			const length = 10 * time.Second
			s := newSimulation(t, total)
			s.join(report.Member{Scheduler: "top", Priority: 1}, 2, limiter.PerSecond(40), backlogged)
			s.join(report.Member{Scheduler: "floor", Priority: 3, MinRate: 20}, 1, noLimit, backlogged)
			s.join(report.Member{Scheduler: "rest", Priority: 2}, 1, noLimit, backlogged)
			s.runUntil(length)
			s.requirePeak("top", 40)
			require.GreaterOrEqual(t, s.rate("top", 0, length), 0.97*40)
			require.GreaterOrEqual(t, s.rate("floor", 0, length), 0.97*20)
			require.GreaterOrEqual(t, s.rate("", 0, length), 0.97*200)
		})
	}
}
