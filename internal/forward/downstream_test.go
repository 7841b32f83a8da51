package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// These tests run whole lanes against a simulated downstream. The clock is simulated, so they do not measure speed.

// delays gives seeded waits to concurrent callers.
type delays struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDelays(seed uint64) *delays { return &delays{random: rand.New(rand.NewPCG(seed, 14))} }

// wait usually waits for less than usual, and one time in fifty for up to stall.
func (d *delays) wait(usual, stall time.Duration) {
	d.mu.Lock()
	longest := usual
	if d.random.IntN(50) == 0 {
		longest = stall
	}
	wait := time.Duration(d.random.Int64N(int64(longest)))
	d.mu.Unlock()
	time.Sleep(wait)
}

// slowBoard delays each exchange on its way there and on its way back.
type slowBoard struct {
	pace.Board
	*delays
}

func (b slowBoard) Exchange(ctx context.Context, notes []pace.Note) ([]pace.Note, error) {
	b.wait(3*time.Millisecond, 300*time.Millisecond)
	defer b.wait(3*time.Millisecond, 300*time.Millisecond)
	return b.Board.Exchange(ctx, notes)
}

// lasts sets the length of the opening.
func (w *world) lasts(d time.Duration) { w.Closes = w.Opens.Add(d) }

// at returns the time that is d into the opening.
func (w *world) at(d time.Duration) time.Time { return w.Opens.Add(d) }

// rateBetween returns the sends a second between two times in the opening.
func (w *world) rateBetween(from, to time.Duration) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, _ := slices.BinarySearchFunc(w.sends, w.at(from), time.Time.Compare)
	last, _ := slices.BinarySearchFunc(w.sends, w.at(to), time.Time.Compare)
	return float64(last-first) / (to - from).Seconds()
}

// medianVerdict notes the verdict in force at each second between two times in the opening. It returns a function that
// gives the one with the median rate.
func (w *world) medianVerdict(from, to time.Duration) func() *report.Verdict {
	var readings []func() report.Reading
	for after := from; after < to; after += time.Second {
		readings = append(readings, w.readingAt(after))
	}
	return func() *report.Verdict {
		var verdicts []*report.Verdict
		for _, reading := range readings {
			verdicts = append(verdicts, reading().Pace.InForce)
		}
		slices.SortFunc(verdicts, func(a, b *report.Verdict) int { return cmp.Compare(*a.Rate, *b.Rate) })
		return verdicts[len(verdicts)/2]
	}
}

func (w *world) publish(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for range n {
		id := fmt.Sprint(w.received + len(w.backlog))
		w.backlog = append(w.backlog, &broker.Delivery{Message: broker.Message{ID: id}})
	}
}

// consumer is a group that reads the world's target, and commits at intervals.
type consumer struct {
	*world
	done, committed float64
	highestLag      int
	// able and did are the messages that it could have handled, and those that it did, after its first seconds.
	able, did float64
}

// consume runs a consumer until the opening closes. speed gives its messages a second at each time in the opening.
func (w *world) consume(commitInterval time.Duration, speed func(time.Duration) float64) *consumer {
	const tick = 20 * time.Millisecond
	c := &consumer{world: w}
	go func() {
		for open := time.Since(w.Opens); time.Now().Before(w.Closes); open = time.Since(w.Opens) {
			w.mu.Lock()
			c.highestLag = max(c.highestLag, len(w.delivered)-int(c.committed))
			able := speed(open) * tick.Seconds()
			did := min(able, float64(len(w.delivered))-c.done)
			c.done += did
			if open > 2*time.Second {
				c.able += able
				c.did += did
			}
			if open%commitInterval < tick {
				c.committed = math.Floor(c.done)
			}
			w.mu.Unlock()
			time.Sleep(tick)
		}
	}()
	return c
}

func (c *consumer) monitor(most int64, d *delays) pace.Monitor {
	read := func(context.Context) (backlog.Lag, error) {
		d.wait(20*time.Millisecond, time.Second)
		defer d.wait(20*time.Millisecond, time.Second)
		c.mu.Lock()
		defer c.mu.Unlock()
		return backlog.Lag{Messages: int64(len(c.delivered)) - int64(c.committed), Consumed: int64(c.committed)}, nil
	}
	return pace.Monitor{ID: "lag", Entry: 1, Law: pace.Lag{Group: "db", Max: most, Read: read}}
}

// await waits until the consumer has stopped.
func (c *consumer) await() {
	time.Sleep(time.Until(c.Closes) + time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.highestLag = max(c.highestLag, len(c.delivered)-int(c.committed))
}

func TestAConsumerStaysBusyAsItsSpeedHalvesAndDoubles(t *testing.T) {
	for seed, c := range []struct {
		lanes  int
		commit time.Duration
		most   int64
	}{{1, 100 * time.Millisecond, 200}, {4, time.Second, 300}, {2, 5 * time.Second, 700}, {1, 5 * time.Second, 2000}} {
		inWorld(t, 12_000, func(w *world) {
			w.lasts(3 * time.Minute)
			w.limit(200, 200)
			d := newDelays(uint64(seed))
			group := w.consume(c.commit, func(open time.Duration) float64 { return []float64{40, 20, 40, 80, 80}[open/(45*time.Second)] })
			w.Board = slowBoard{new(pace.MemoryBoard), d}
			w.Monitors = []pace.Monitor{group.monitor(c.most, d)}
			medianVerdict := w.medianVerdict(75*time.Second, 90*time.Second)
			w.runLanes(c.lanes, 0)
			group.await()

			outcome := fmt.Sprintf("%+v: %.1f%% busy, highest lag %d", c, 100*group.did/group.able, group.highestLag)
			t.Log(outcome)
			require.LessOrEqual(t, int64(group.highestLag), c.most, outcome)
			require.Greater(t, group.did/group.able, 0.95, outcome)
			inForce := medianVerdict() // A stalled reading of the lag throws a single verdict off.
			require.Equal(t, report.KindLag, inForce.Kind)
			require.InDelta(t, 20, *inForce.Rate, 5, outcome)
			require.False(t, inForce.Held)
			require.InDelta(t, 50, *w.Meter.Read().PacedRate, 10, "the mean over the opening")
			// The group may commit only every 5 seconds. If the lanes sent in one burst per commit, some spans would be empty.
			for from := 75 * time.Second; from < 90*time.Second; from += 3 * time.Second {
				require.InDelta(t, 20, w.rateBetween(from, from+3*time.Second), 15, "the flow is even between commits: %s", outcome)
			}
		})
	}
}

func TestTheLagIsBoundedThroughAStallAndAKilledWorker(t *testing.T) {
	for seed := range uint64(12) {
		inWorld(t, 5000, func(w *world) {
			w.lasts(80 * time.Second)
			most := []int64{3, 40, 300}[seed%3]
			if seed%2 == 0 {
				w.limit(500, 500)
			}
			d := newDelays(seed)
			w.respond = func(*broker.Message) error {
				d.wait(30*time.Millisecond, 4*time.Second)
				return nil
			}
			group := w.consume(time.Second, func(open time.Duration) float64 {
				if open > 15*time.Second && open < 50*time.Second {
					return 0
				}
				return 30
			})
			w.Board = slowBoard{new(pace.MemoryBoard), d}
			w.Monitors = []pace.Monitor{group.monitor(most, d)}

			// The worker with lane 0 loses the board without a word, and its last sends still arrive.
			killed := w.Lane
			killed.Lanes = 3
			killed.Meter = new(Meter)
			killed.Closes = w.at(12*time.Second + time.Duration(seed)*500*time.Millisecond)
			killed.Board = mortalBoard{w.Board, killed.Closes}
			go func() { _ = killed.Run(w.t.Context()) }()
			stalled := w.readingAt(48 * time.Second)
			w.runLanes(3, 0)
			group.await()

			require.LessOrEqual(t, int64(group.highestLag), most, "seed %d", seed)
			require.Equal(t, report.Held, stalled().State, "seed %d: %+v", seed, stalled().Pace.Verdicts)
			require.Positive(t, w.rateBetween(60*time.Second, 80*time.Second), "seed %d", seed)
			require.Empty(t, w.rejected)
		})
	}
}

func TestOnErrorDecidesWhileThereIsNoReading(t *testing.T) {
	for name, c := range map[string]struct {
		monitor pace.Monitor
		rate    float64
		state   report.State
	}{
		"hold":    {pace.Monitor{}, 0, report.Held},
		"allow":   {pace.Monitor{AllowOnError: true}, 20, report.Forwarding},
		"observe": {pace.Monitor{Observe: true}, 20, report.Forwarding},
	} {
		for _, hangs := range []bool{false, true} {
			inWorld(t, 2000, func(w *world) {
				w.limit(20, 1)
				c.monitor.Law = pace.Lag{Group: "db", Max: 1000, Read: func(ctx context.Context) (backlog.Lag, error) {
					if open := time.Since(w.Opens); open < 10*time.Second || open > 30*time.Second {
						return backlog.Lag{}, nil
					}
					if hangs {
						<-ctx.Done()
					}
					return backlog.Lag{}, errors.New("down")
				}}
				w.Monitors = []pace.Monitor{c.monitor}
				reading := w.readingAt(25 * time.Second)
				w.runLanes(2, 0)
				require.InDelta(t, c.rate, w.rateBetween(16*time.Second, 30*time.Second), 1, name)
				require.InDelta(t, 20, w.rateBetween(40*time.Second, time.Minute), 1, name)
				require.Equal(t, c.state, reading().State, name)
				verdict := reading().Pace.Verdicts[0]
				require.True(t, verdict.Failed)
				require.Contains(t, verdict.Reason, "the lag of db is unknown: ")
				require.Nil(t, verdict.Value)
			})
		}
	}
}

func TestOneLaneReadsForAllAndAHealthCheckComesBackThroughTheWarmUp(t *testing.T) {
	inWorld(t, 6000, func(w *world) {
		w.limit(100, 10)
		w.WarmUp = 10 * time.Second
		var (
			mu       sync.Mutex
			readings int
		)
		w.Monitors = []pace.Monitor{{Law: pace.Health{Read: func(context.Context) (int, error) {
			mu.Lock()
			defer mu.Unlock()
			readings++
			if open := time.Since(w.Opens); open >= 20*time.Second && open < 25*time.Second {
				return 503, nil
			}
			return 204, nil
		}}}}
		sick := w.readingAt(24 * time.Second)
		w.runLanes(4, 0)

		require.InDelta(t, 60, readings, 2)
		require.InDelta(t, 100, w.rateBetween(12*time.Second, 20*time.Second), 2)
		require.Zero(t, w.rateBetween(20500*time.Millisecond, 25*time.Second))
		require.Equal(t, "0 of 100 msg/s: the health check answers 503", sick().Pace.InForce.Describe(100))
		require.InDelta(t, 28, w.rateBetween(26*time.Second, 28*time.Second), 5)
		require.InDelta(t, 100, w.rateBetween(37*time.Second, time.Minute), 2)
		w.requireRateKept()
	})
}

func TestAMetricSettlesAndRecoversFromATrickle(t *testing.T) {
	const best, most = 8, 0.8
	proportional := func(rate float64) float64 { return most * rate / best }
	for name, c := range map[string]struct {
		load func(rate float64) float64
		// The value shows the mean rate over span, that ended delay ago. The config has said.
		span, delay, said time.Duration
	}{
		"proportional":           {proportional, 5 * time.Second, 5 * time.Second, 10 * time.Second},
		"with a base load":       {func(rate float64) float64 { return most/2 + proportional(rate)/2 }, 5 * time.Second, 5 * time.Second, 10 * time.Second},
		"steep":                  {func(rate float64) float64 { return most * math.Pow(rate/best, 4) }, 10 * time.Second, time.Second, 12 * time.Second},
		"flat up to a knee":      {func(rate float64) float64 { return most * max(0.1, 1+20*(rate/best-1)) }, 10 * time.Second, time.Second, 12 * time.Second},
		"slower than was stated": {proportional, 15 * time.Second, 10 * time.Second, 10 * time.Second},
	} {
		inWorld(t, 12_000, func(w *world) {
			w.lasts(20 * time.Minute)
			w.limit(25, 25)
			d := newDelays(1)
			overloaded := func(open time.Duration) bool { return open > 8*time.Minute && open < 11*time.Minute }
			read := func(context.Context) (float64, error) {
				d.wait(100*time.Millisecond, 3*time.Second)
				open := time.Since(w.Opens)
				value := c.load(w.rateBetween(open-c.delay-c.span, open-c.delay))
				if overloaded(open) {
					value += 2 * most
				}
				return value, nil
			}
			w.Monitors = []pace.Monitor{{Law: pace.Metric{Max: most, Delay: c.said, WindowRate: 25, MinRate: 0.25, Read: read}}}
			trickling := w.readingAt(650 * time.Second)
			w.runLanes(2, 0)

			for _, settled := range [][2]time.Duration{{5 * time.Minute, 8 * time.Minute}, {17*time.Minute + 30*time.Second, 20 * time.Minute}} {
				for from := settled[0]; from < settled[1]; from += 10 * time.Second {
					require.InEpsilon(t, best, w.rateBetween(from, from+10*time.Second), 0.15, "%s, after %s", name, from)
				}
			}
			require.InDelta(t, 0.25, w.rateBetween(10*time.Minute, 11*time.Minute), 0.05, name)
			require.Equal(t, report.Held, trickling().State, name)
		})
	}
}

// spread makes the lanes spread the backlog. The broker counts a message until it is acknowledged, or else until it
// is received.
func (w *world) spread(countsInFlight bool, d *delays) {
	read := func(context.Context) (backlog.Measurement, error) {
		defer d.wait(50*time.Millisecond, time.Second)
		w.mu.Lock()
		defer w.mu.Unlock()
		waiting := len(w.backlog)
		if countsInFlight {
			waiting += w.received - len(w.acked)
		}
		return backlog.Measurement{Cohorts: []backlog.Cohort{{Messages: int64(waiting)}}, OmitsDelivered: !countsInFlight}, nil
	}
	w.spreadBy(read)
}

func (w *world) spreadBy(read func(context.Context) (backlog.Measurement, error)) {
	opening := func(time.Time) window.Opening { return window.Opening{Opens: w.Opens, Closes: w.Closes} }
	w.Monitors = []pace.Monitor{{AllowOnError: true, Law: pace.Spread{Opening: opening, Read: read}}}
}

// requireEvenRun checks that the last send is in the opening's last tenth, and that no tenth of the run stands out.
func (w *world) requireEvenRun() {
	w.t.Helper()
	run, length := w.sends[len(w.sends)-1].Sub(w.Opens)+time.Nanosecond, w.Closes.Sub(w.Opens)
	require.Greater(w.t, run, length*9/10)
	for tenth := range 10 {
		rate := w.rateBetween(run*time.Duration(tenth)/10, run*time.Duration(tenth+1)/10)
		require.InEpsilon(w.t, w.rateBetween(0, run), rate, 0.15, "tenth %d of %s", tenth+1, length)
	}
}

func TestABacklogIsSpreadEvenly(t *testing.T) {
	for seed, length := range []time.Duration{time.Minute, 30 * time.Second, 10 * time.Minute, 10 * time.Minute} {
		inWorld(t, 1500, func(w *world) {
			w.lasts(length)
			if seed != 1 {
				w.limit(500, 500)
			}
			w.spread(seed%2 == 0, newDelays(uint64(seed)))
			w.runLanes(1+seed, 0)
			require.Len(t, w.acked, 1500)
			w.requireEvenRun()
		})
	}
}

func TestSpreadingAdjustsAsMoreArrives(t *testing.T) {
	for name, arrivals := range map[string]func(second int) int{
		"one batch": func(second int) int { return map[int]int{150: 1000}[second] },
		// With no allowance for what is still to come, the rate would begin too low to carry it all.
		"steady": func(second int) int { return map[bool]int{true: 7}[second < 290] },
	} {
		inWorld(t, 600, func(w *world) {
			w.lasts(5 * time.Minute)
			w.limit(10, 10)
			w.spread(true, newDelays(1))
			for second := range 300 {
				time.AfterFunc(time.Until(w.at(time.Duration(second)*time.Second)), func() { w.publish(arrivals(second)) })
			}
			w.runLanes(2, 0)
			require.Empty(t, w.backlog, name)
			require.Len(t, w.acked, w.received, name)
			require.True(t, w.sends[len(w.sends)-1].After(w.at(270*time.Second)), name)
			w.requireRateKept()
		})
	}
}

func TestAQuotaIsSpreadWhetherOrNotTheBacklogIsKnown(t *testing.T) {
	for _, known := range []bool{true, false} {
		inWorld(t, 5000, func(w *world) {
			w.lasts(2 * time.Minute)
			w.limit(500, 500)
			w.QuotaLeft = 900
			w.Portion = 300
			w.spread(true, newDelays(1))
			if !known {
				w.spreadBy(func(context.Context) (backlog.Measurement, error) {
					return backlog.Measurement{}, errors.New("no admin_address")
				})
			}
			w.runLanes(3, 0)
			require.Len(t, w.acked, 900)
			w.requireEvenRun()
		})
	}
}

func TestWithAnUnknownBacklogTheWindowsRateHolds(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.limit(20, 1)
		w.spreadBy(func(context.Context) (backlog.Measurement, error) {
			return backlog.Measurement{Unreadable: []string{"partition 3"}}, nil
		})
		reading := w.readingAt(30 * time.Second)
		w.runLanes(1, 0)
		require.InDelta(t, 20, w.rateBetween(0, time.Minute), 0.2)
		require.Nil(t, reading().Pace.InForce)
		require.Equal(t, "the backlog is unknown: partition 3 cannot be read", reading().Pace.Verdicts[0].Reason)
	})
}

func TestSpreadingLetsNoMessageReachTheRetention(t *testing.T) {
	inWorld(t, 600, func(w *world) {
		w.lasts(10 * time.Minute)
		w.limit(50, 50)
		const retention = time.Hour
		deletedAt := w.at(5 * time.Minute)
		w.spreadBy(func(context.Context) (backlog.Measurement, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			oldest := backlog.Cohort{Since: deletedAt.Add(-retention), Messages: int64(600 - len(w.acked))}
			return backlog.Measurement{Retention: retention, Cohorts: []backlog.Cohort{oldest}}, nil
		})
		w.runLanes(1, 0)
		require.Len(t, w.acked, 600)
		require.WithinRange(t, w.sends[599], w.at(time.Minute), deletedAt)
	})
}

func TestABriefFaultOfTheBrokerDoesNotUndoSpreading(t *testing.T) {
	inWorld(t, 1000, func(w *world) {
		w.lasts(10 * time.Minute)
		w.limit(500, 500)
		w.spreadBy(func(context.Context) (backlog.Measurement, error) {
			if open := time.Since(w.Opens); open > time.Minute && open < 80*time.Second {
				return backlog.Measurement{}, errors.New("no leader")
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			return backlog.Measurement{Cohorts: []backlog.Cohort{{Messages: int64(1000 - len(w.acked))}}}, nil
		})
		w.runLanes(1, 0)
		w.requireEvenRun()
	})
}

func TestASlowHealthCheckStillCounts(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.limit(20, 1)
		w.WarmUp = 10 * time.Second
		w.Monitors = []pace.Monitor{{Law: pace.Health{Read: func(context.Context) (int, error) {
			time.Sleep(3900 * time.Millisecond)
			return 200, nil
		}}}}
		w.runLanes(1, 0)
		require.InDelta(t, 20, w.rateBetween(20*time.Second, time.Minute), 0.2)
	})
}

// emptySource is the source of a lane whose partitions have no messages.
type emptySource struct{ *world }

func (emptySource) Receive(ctx context.Context, _ int) ([]*broker.Delivery, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestALaneWithItsOwnBucketTakesTheShareOfIdleLanes(t *testing.T) {
	inWorld(t, 1200, func(w *world) {
		w.lasts(5 * time.Minute)
		w.spread(true, newDelays(1))
		w.Board = new(pace.MemoryBoard)
		w.BucketPerLane = true
		w.Lanes = 4
		var idle sync.WaitGroup
		defer idle.Wait()
		for i := range 3 {
			lane := w.Lane
			lane.Index = i + 1
			lane.Source = emptySource{w}
			lane.Meter = new(Meter)
			idle.Go(func() { _ = lane.Run(w.t.Context()) })
		}
		require.NoError(t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 1200)
		w.requireEvenRun()
	})
}
