package store

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// byTenant returns the topic under a per_key. A weight of 0 stands for 1.
func (b bench) byTenant(usual config.KeyTerms, overrides map[string]config.KeyTerms) bench {
	weighted := func(terms config.KeyTerms) config.KeyTerms {
		if terms.Weight == 0 {
			terms.Weight = 1
		}
		return terms
	}
	perKey := &config.PerKey{Field: "body.tenant", KeyTerms: weighted(usual), Overrides: make(map[string]config.KeyTerms)}
	for key, terms := range overrides {
		perKey.Overrides[config.KeyDigest(key)] = weighted(terms)
	}
	return b.under(perKey, b.policy.LocalHours)
}

func (b bench) under(perKey *config.PerKey, hours *config.LocalHours) bench {
	var err error
	b.policy, err = newPolicy(perKey, hours)
	require.NoError(b.t, err)
	return b
}

// ofTenant returns n messages whose tags are the tenant and a number, from first on.
func ofTenant(tenant string, first, n int) (offers []driver.Offer) {
	for i := first; i < first+n; i++ {
		offers = append(offers, driver.Offer{Message: broker.Message{Tag: fmt.Sprint(tenant, i), Body: fmt.Appendf(nil, `{"tenant": %q, "n": %d}`, tenant, i)}})
	}
	return offers
}

// claim does not wait.
func (b bench) claim(s *source, n int) []*broker.Delivery {
	b.t.Helper()
	deliveries, _, err := s.take(b.t.Context(), n)
	require.NoError(b.t, err)
	return deliveries
}

// send claims up to n messages, begins their sends, and acknowledges them. It returns their tags.
func (b bench) send(s *source, n int) []string {
	b.t.Helper()
	deliveries := b.claim(s, n)
	for _, d := range deliveries {
		s.Began(d)
	}
	b.ack(s, deliveries...)
	return tags(deliveries)
}

func tags(deliveries []*broker.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, d.Tag)
	}
	return all
}

// requireCountsRight compares what the queues have counted with the messages.
func (b bench) requireCountsRight() {
	b.t.Helper()
	require.Empty(b.t, b.integers(`SELECT id FROM queues WHERE
		messages <> (SELECT count(*) FROM messages WHERE queue = queues.id AND state <> 3) OR
		waiting <> (SELECT count(*) FROM messages, queues AS q WHERE queue = q.id AND q.main = queues.id AND state <> 3) OR
		held <> (SELECT count(*) FROM messages, queues AS q WHERE queue = q.id AND q.main = queues.id AND state = 0) OR
		permits <> (SELECT count(*) FROM messages, queues AS q WHERE queue = q.id AND q.main = queues.id AND permit)`))
}

// fairShares is the model: each key is a list, and any two keys that both have messages get equal turns for their weights.
type fairShares struct {
	t           *testing.T
	weights     map[string]float64
	added, sent map[string]int
	paused      map[string]bool
	// lead is how many rounds the first key is ahead of the second, since both have had messages to give.
	lead map[[2]string]float64
}

func (m *fairShares) canGive(key string) int {
	if m.paused[key] {
		return 0
	}
	return m.added[key] - m.sent[key]
}

func (m *fairShares) give(tag string) {
	key := tag[:1]
	require.Positive(m.t, m.canGive(key), tag)
	require.Equal(m.t, fmt.Sprint(key, m.sent[key]), tag, "a key's messages leave in order")
	for other := range m.weights {
		if other != key && m.canGive(other) > 0 {
			m.lead[[2]string{key, other}] += 1 / m.weights[key]
			m.lead[[2]string{other, key}] -= 1 / m.weights[key]
			require.LessOrEqual(m.t, m.lead[[2]string{key, other}], 1/m.weights[key]+1/m.weights[other]+0.05, "%s is ahead of %s", tag, other)
		}
	}
	m.sent[key]++
	m.forgetIdle()
}

func (m *fairShares) forgetIdle() {
	maps.DeleteFunc(m.lead, func(pair [2]string, _ float64) bool { return m.canGive(pair[0]) == 0 || m.canGive(pair[1]) == 0 })
}

func TestTurnsAreFairWhateverComesAndGoes(t *testing.T) {
	eachDatabase(t, func(t *testing.T, newBench func(*testing.T) bench) {
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, 0))
			model := &fairShares{
				t: t, weights: map[string]float64{"a": 1, "b": 1, "c": 3, "d": 0.5, "e": 10, "f": 1},
				added: make(map[string]int), sent: make(map[string]int), paused: make(map[string]bool), lead: make(map[[2]string]float64),
			}
			keys, overrides := slices.Sorted(maps.Keys(model.weights)), make(map[string]config.KeyTerms)
			for key, weight := range model.weights {
				overrides[key] = config.KeyTerms{Weight: weight}
			}
			b := newBench(t).byTenant(config.KeyTerms{}, overrides)
			lanes := []*source{b.lane(), b.reopened().lane()}
			for range 100 {
				key, lane := keys[random.IntN(len(keys))], lanes[random.IntN(len(lanes))]
				switch action := random.IntN(10); {
				case action < 3:
					n := 1 + random.IntN(1<<random.IntN(7))
					b.accept(ofTenant(key, model.added[key], n)...)
					model.added[key] += n
				case action == 3 && model.paused[key]:
					require.NoError(t, lane.ResumeKey(t.Context(), key))
					model.paused[key] = false
				case action == 3:
					require.NoError(t, lane.PauseKey(t.Context(), key, driver.KeyPause{}))
					model.paused[key] = true
					model.forgetIdle()
				default:
					// A claim that finds queues asleep may come back short, but then says to look again at once.
					for wanted, short := 1+random.IntN(12), 0; wanted > 0 && slices.ContainsFunc(keys, func(key string) bool { return model.canGive(key) > 0 }); short++ {
						require.Less(t, short, 15, "seed %d: messages wait, and none is given", seed)
						for _, tag := range b.send(lane, wanted) {
							model.give(tag)
							wanted--
						}
					}
				}
			}
			b.requireCountsRight()
		}
	})
}

func TestANewKeyGoesAheadOfWhatTheLaneHoldsAndHasNoCredit(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{}, nil)
		lane := b.lane()
		b.accept(ofTenant("a", 0, 200)...)
		b.send(lane, 100)
		held := b.claim(lane, 10)
		b.accept(ofTenant("b", 0, 100)...)
		next := b.claim(lane, 20)
		require.Equal(t, "b0", next[0].Tag)
		require.Less(t, next[0].Turn.Number, held[0].Turn.Number)
		require.Contains(t, tags(next), "a113", "b has only caught up with what the lane holds of a")
	})
}

func TestAStreamOfNewKeysStarvesNoOldOne(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{}, nil)
		lane := b.lane()
		b.accept(ofTenant("old", 0, 10)...)
		var sent []string
		for round := range 12 {
			var offers []driver.Offer
			for i := range 200 {
				offers = append(offers, ofTenant(fmt.Sprint("new", round, "-", i, "-"), 0, 1)...)
			}
			b.accept(offers...)
			sent = append(sent, b.send(lane, 200)...)
		}
		require.Contains(t, sent, "old1")
	})
}

func TestAKeysLimitsHoldOverAllLanesAndNewTermsApplyAtOnce(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{MaxInFlight: 2, MaxWaiting: 5}, map[string]config.KeyTerms{"o": {Ordered: true}, "r": {Rate: 0.001, Burst: 3}})
		first, second := b.lane(), b.reopened().lane()
		b.accept(slices.Concat(ofTenant("a", 0, 5), ofTenant("o", 0, 5), ofTenant("r", 0, 5))...)
		_, err := b.Accept(t.Context(), slices.Concat(ofTenant("b", 0, 1), ofTenant("a", 5, 1)))
		require.ErrorIs(t, err, driver.ErrKeyFull)
		_, err = b.Accept(t.Context(), ofTenant("b", 0, 6))
		require.ErrorIs(t, err, broker.ErrRefused, "it could never fit")
		_, err = b.Send(t.Context(), &ofTenant("a", 5, 1)[0].Message)
		require.NoError(t, err, "a feed is not held up by one key")

		held := b.claim(first, 100)
		require.ElementsMatch(t, []string{"a0", "a1", "o0", "r0", "r1", "r2"}, tags(held))
		b.nothingFor(second)
		require.True(t, second.Withholds())
		for _, d := range held {
			first.Began(d)
		}
		b.ack(first, held...)
		require.ElementsMatch(t, []string{"a2", "a3", "o1"}, b.send(second, 100))

		raised := b.byTenant(config.KeyTerms{}, nil).lane()
		require.ElementsMatch(t, []string{"a4", "a5", "o2", "o3", "o4", "r3", "r4"}, b.send(raised, 100))
		b.nothingFor(raised)
		require.False(t, raised.Withholds())
		b.requireCountsRight()
	})
}

func TestARetryNeedsAPermitAndGoesBeforeTheKeysBacklog(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{Rate: 1}, nil)
		first, second := b.lane(), b.reopened().lane()
		b.accept(ofTenant("a", 0, 5)...)
		failing := b.claim(first, 10)[0]
		began := time.Now()
		first.Began(failing)
		require.Eventually(t, func() bool {
			return first.Permits(failing) || time.Since(began) < time.Second && len(b.claim(second, 1)) > 0
		}, 20*time.Second, 10*time.Millisecond)
		require.GreaterOrEqual(t, time.Since(began), time.Second)
		b.nothingFor(second)
	})
}

func TestAPermitIsNeverLeftBehind(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{Rate: 0.0001, Burst: 4}, nil)
		lane, doomed := b.lane(), b.reopened().lane()
		b.accept(ofTenant("a", 0, 10)...)
		held := b.claim(lane, 3)
		require.Len(t, b.claim(doomed, 10), 1)
		require.NoError(t, doomed.Close())
		lane.Began(held[0])
		lane.holdings.takeReports() // as when a write fails
		b.ack(lane, held[1])
		require.NoError(t, lane.Defer(t.Context(), held[2], time.Now().Add(time.Hour)))
		require.Eventually(t, func() bool { return lane.Permits(held[0]) }, 20*time.Second, 10*time.Millisecond)
		require.Len(t, b.claim(lane, 10), 1, "of four, one is used, one may be, and one is the retry's")
		b.requireCountsRight()
	})
}

func TestAKeyThatTheTargetTurnsAwayIsHeldAndThenProbed(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{}, nil)
		first, second := b.lane(), b.reopened().lane()
		b.accept(ofTenant("a", 0, 10)...)
		mine, theirs := b.claim(first, 2), b.claim(second, 1)
		require.NoError(t, first.HoldKey(t.Context(), mine[0], broker.Hold{Reason: "429", RetryAfter: time.Hour}))
		require.True(t, first.Expired(mine[1]))
		require.Eventually(t, func() bool { return second.Expired(theirs[0]) }, 20*time.Second, 10*time.Millisecond)
		require.NoError(t, first.Defer(t.Context(), mine[1], time.Now()))
		require.NoError(t, second.Defer(t.Context(), theirs[0], time.Now()))
		b.accept(ofTenant("b", 0, 1)...)
		require.Equal(t, []string{"b0"}, b.send(first, 100))

		list, err := first.ListKeys(t.Context(), 10)
		require.NoError(t, err)
		require.Len(t, list.Held, 1)
		require.Equal(t, driver.KeyStanding{Key: "a", Waiting: 10, State: driver.KeyHeld, Reason: "429", Oldest: list.Held[0].Oldest, Until: list.Held[0].Until}, list.Held[0])
		require.WithinDuration(t, time.Now().Add(time.Hour), list.Held[0].Until, time.Minute)
		require.Equal(t, driver.KeyList{Keys: 1, Held: list.Held, Largest: list.Held, Oldest: list.Held}, list)

		b.exec(`UPDATE queues SET strikes = 2 WHERE strikes > 0`)
		b.exec(`UPDATE messages SET due = stored + 1`)
		standing, err := first.Key(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, list.Held[0].Oldest, standing.Oldest, "probes move messages back, and make them no younger")

		b.exec(`UPDATE queues SET held_until = 0, wakes = 0 WHERE strikes > 0`)
		probe := b.claim(second, 100)
		require.Equal(t, []string{"a0"}, tags(probe))
		require.True(t, probe[0].Turn.IsProbe)
		require.Equal(t, 1, probe[0].Attempt)
		b.ack(second, probe...)
		require.Len(t, b.send(second, 100), 9)
		b.requireCountsRight()
	})
}

func TestAnOrderedKeyWaitsWithItsFirstMessageAndGroupsAreEachKeysOwn(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{Ordered: true}, nil)
		lane := b.lane()
		offers := slices.Concat(ofTenant("a", 0, 2), ofTenant("b", 0, 1))
		offers[0].Message.OrderKey, offers[2].Message.OrderKey = "g", "g"
		b.accept(offers...)
		held := b.claim(lane, 100)
		require.Equal(t, []string{"a0", "b0"}, tags(held))
		require.NoError(t, lane.Defer(t.Context(), held[0], time.Now().Add(time.Hour)))
		b.nothingFor(lane)
		_, err := b.Cancel(t.Context(), held[0].ID)
		require.NoError(t, err)
		require.Equal(t, []string{"a1"}, b.send(lane, 100))
	})
}

func TestABacklogIsSortedByANewPolicyAndBackAgain(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		plain := b.lane()
		grouped := ofTenant("g", 0, 3)
		for i := range grouped {
			grouped[i].Message.OrderKey = "g"
		}
		b.accept(slices.Concat(ofTenant("a", 0, 2*sortedAtOnce), grouped, ofTenant("b", 0, 2))...)
		letter := b.claim(plain, 1)[0]
		_, err := plain.Reject(t.Context(), letter, "bad")
		require.NoError(t, err)

		fair := b.byTenant(config.KeyTerms{}, nil).lane()
		b.requireCountsRight()
		require.Equal(t, []string{"a1", "g0", "b0"}, b.send(fair, 3))
		require.NoError(t, fair.Redrive(t.Context(), 0, func(broker.Redriven) {}))
		b.requireCountsRight()

		plain = b.lane()
		b.requireCountsRight()
		rest := slices.Concat(b.send(plain, 3*sortedAtOnce), b.send(plain, 3*sortedAtOnce))
		require.Len(t, rest, 2*sortedAtOnce+2)
		require.Less(t, slices.Index(rest, "g1"), slices.Index(rest, "g2"))
	})
}

// hoursAround returns local hours that are open now in UTC and in London, and closed in Tokyo.
func hoursAround(now time.Time) *config.LocalHours {
	start := window.Clock((now.UTC().Hour()+22)%24) * 3600
	return &config.LocalHours{ZoneField: "body.tenant", Fallback: "UTC", Start: start, End: (start + 6*3600) % window.Day}
}

func TestZonesTakeTurnsAndAClosedOneCostsNoWrites(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.under(nil, hoursAround(time.Now()))
		lane := b.lane()
		b.accept(slices.Concat(ofTenant("Asia/Tokyo", 0, 50), ofTenant("Europe/London", 0, 50), ofTenant("../Mars", 0, 2))...)
		require.ElementsMatch(t, []string{"Europe/London0", "Europe/London1", "../Mars0", "../Mars1"}, b.send(lane, 4))
		require.Len(t, b.send(lane, 100), 48)
		_, quietFor, err := lane.take(t.Context(), 100)
		require.NoError(t, err)
		require.Equal(t, longestQuiet, quietFor)
		require.True(t, lane.Withholds())
		require.Equal(t, []int64{0}, b.integers(`SELECT count(*) FROM messages WHERE due <> stored`))
		require.Equal(t, []int64{50}, b.integers(`SELECT waiting FROM zones WHERE waiting > 0`))
		b.requireCountsRight()
	})
}

func TestAMorningOfManyKeysDoesNotHoldUpAnotherZone(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		hours := hoursAround(time.Now())
		b = b.under(&config.PerKey{Field: "message.tag", KeyTerms: config.KeyTerms{Weight: 1}}, hours)
		lane := b.lane()
		b.accept(ofTenant("Europe/London", 0, 2*wokenAtOnce)...)
		morning := b.policy.notBefore("Europe/London", 0, time.Now().Add(-12*time.Hour).UnixMilli())
		b.exec(`UPDATE queues SET wakes = $1 WHERE zone <> ''`, morning)
		require.Len(t, b.send(lane, 10), 10)
		b.accept(ofTenant("UTC", 0, 1)...)
		require.Contains(t, b.send(lane, 10), "UTC0")
		b.requireCountsRight()
	})
}

func TestAnAckInOneZoneFreesTheKeysOthers(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.under(&config.PerKey{Field: "property.none", KeyTerms: config.KeyTerms{Weight: 1, MaxInFlight: 1}}, hoursAround(time.Now()))
		lane := b.lane()
		b.accept(slices.Concat(ofTenant("UTC", 0, 1), ofTenant("Europe/London", 0, 1))...)
		require.Equal(t, []string{"UTC0", "Europe/London0"}, slices.Concat(b.send(lane, 10), b.send(lane, 10)))
	})
}

func TestAKeyInManyZonesGetsOneShare(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.under(&config.PerKey{Field: "message.tag", KeyTerms: config.KeyTerms{Weight: 1}}, hoursAround(time.Now()))
		lane := b.lane()
		for _, zone := range []string{"UTC", "Europe/London", "Africa/Accra", "Etc/GMT"} {
			offers := ofTenant(zone, 0, 100)
			for i := range offers {
				offers[i].Message.Tag = map[bool]string{true: "one zone", false: "three zones"}[zone == "UTC"]
			}
			b.accept(offers...)
		}
		sent := b.send(lane, 100)
		require.InDelta(t, 50, len(slices.DeleteFunc(sent, func(tag string) bool { return tag == "one zone" })), 2)
		b.requireCountsRight()
	})
}

func TestAShorterPauseOfAKeyLeavesTheLongerOne(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		lane := b.byTenant(config.KeyTerms{}, nil).lane()
		for _, c := range []struct {
			pause driver.KeyPause
			want  string
		}{
			{driver.KeyPause{Reason: "unpaid"}, "unpaid"},
			{driver.KeyPause{Reason: "deploy", Until: time.Now().Add(time.Hour)}, "unpaid"},
			{driver.KeyPause{Reason: "grace", Until: time.Now().Add(time.Hour), Shorten: true}, "grace"},
		} {
			require.NoError(t, lane.PauseKey(t.Context(), "a", c.pause))
			standing, err := lane.Key(t.Context(), "a")
			require.NoError(t, err)
			require.Equal(t, c.want, standing.Reason)
			require.Equal(t, c.pause.Shorten, !standing.Until.IsZero())
		}
	})
}

func TestAKeysRowGoesOnlyWhenItHasNoUse(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		b = b.byTenant(config.KeyTerms{}, map[string]config.KeyTerms{"in debt": {Rate: 0.0001}})
		lane := b.lane()
		require.NoError(t, lane.PauseKey(t.Context(), "paused", driver.KeyPause{}))
		b.accept(slices.Concat(ofTenant("done", 0, 1), ofTenant("in debt", 0, 1))...)
		b.send(lane, 2)
		require.NoError(t, b.topic.write(t.Context(), func(c *change) {
			c.now += 2 * keptUnused
			c.tidy(c.topicRow)
		}))
		require.Equal(t, []int64{int64(len("paused")), int64(len("in debt"))}, b.integers(`SELECT length(name) FROM queues ORDER BY id`))
	})
}

// Lanes keep their permits for any time, report late and in any order, and lose some reports.
func TestNoKeyPassesItsRateHoweverLateItsSendsBegin(t *testing.T) {
	t.Parallel()
	const length = 60_000
	for _, terms := range []config.KeyTerms{{Rate: 0.2}, {Rate: 1.5}, {Rate: 10}, {Rate: 200}, {Rate: 10, Burst: 1}, {Rate: 50, Burst: 20}} {
		for _, longestWait := range []int64{2, 3000} {
			var (
				random     = rand.New(rand.NewPCG(uint64(longestWait), 0))
				limit      = terms.Limit()
				rate       keyRate
				sends      []int64
				unreported []int64
			)
			for now := int64(1); now <= length; now += 1 + random.Int64N(5) {
				unreported = slices.DeleteFunc(unreported, func(at int64) bool {
					if at > now || random.IntN(3) == 0 {
						return false
					}
					if random.IntN(20) == 0 {
						at = now
					}
					rate.spend(terms, at)
					return true
				})
				for rate.permitAt(limit, now) == now {
					rate.permits++
					unreported = append(unreported, now+random.Int64N(longestWait))
					sends = append(sends, unreported[len(unreported)-1])
				}
			}
			slices.Sort(sends)
			for i, first := range sends {
				for n, last := range sends[i:min(i+500, len(sends))] {
					most := limit.Burst + limit.Rate*float64(last-first)/1000
					if limit.Strict && last-first <= 1000 {
						most = min(most, math.Ceil(limit.Rate))
					}
					if float64(n+1) > most+1e-6 {
						t.Fatalf("%+v: %d sends in %d ms", terms, n+1, last-first)
					}
				}
			}
			if longestWait == 2 {
				require.Greater(t, float64(len(sends)), 0.95*terms.Rate*length/1000, "%+v", terms)
			}
		}
	}
}
