package forecast

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// tick is the simulation's step. Every time that it is given is a whole number of them from the start.
const tick = 20 * time.Second

var simulationStart = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

// simulation moves messages a tick at a time, and shares no arithmetic with the forecast.
type simulation struct {
	reading  backlog.Measurement
	openings []Opening
}

func randomSimulation(random *rand.Rand) simulation {
	ticks := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most/tick))) * tick }
	sometimes := func(value float64) float64 { return value * float64(random.IntN(2)) }
	s := simulation{reading: backlog.Measurement{
		Retention: time.Hour + ticks(12*time.Hour),
		Inflow:    backlog.Inflow{Hour: sometimes(12 * random.Float64()), Day: sometimes(6 * random.Float64())},
	}}
	for range 1 + random.IntN(6) {
		since := simulationStart.Add(-ticks(s.reading.Retention * 11 / 10))
		s.reading.Cohorts = append(s.reading.Cohorts, backlog.Cohort{Since: since, Messages: 1 + random.Int64N(1<<random.IntN(16))})
	}
	slices.SortFunc(s.reading.Cohorts, func(a, b backlog.Cohort) int { return a.Since.Compare(b.Since) })

	at := simulationStart.Add(-ticks(time.Hour))
	for range random.IntN(6) {
		opens := at.Add(time.Duration(sometimes(float64(ticks(2 * time.Hour)))))
		at = opens.Add(tick + ticks(2*time.Hour))
		o := Opening{Opening: window.Opening{Opens: opens, Closes: at}, WarmUp: time.Duration(sometimes(float64(ticks(time.Hour))))}
		if random.IntN(10) > 0 {
			o.Limit = &limiter.Limit{Rate: 0.1 + 15*random.Float64()}
		}
		if random.IntN(3) == 0 {
			o.Quota = new(random.Int64N(20_000))
		}
		s.openings = append(s.openings, o)
	}
	return s
}

// run calls step with what may be sent in each tick, and the seconds that takes.
func (s simulation) run(step func(at time.Time, sendable, seconds float64)) {
	used := make([]float64, len(s.openings))
	for at := simulationStart; at.Before(simulationStart.Add(21 * time.Hour)); at = at.Add(tick) {
		sendable, seconds := 0.0, tick.Seconds()
		if i := slices.IndexFunc(s.openings, func(o Opening) bool { return o.Contains(at) }); i >= 0 {
			o := s.openings[i]
			if sendable = 1e15; o.Limit != nil {
				sendable = o.Limit.Rate * tick.Seconds()
			}
			if open := at.Sub(o.Opens) + tick/2; open < o.WarmUp {
				sendable *= 0.1 + 0.9*float64(open)/float64(o.WarmUp)
			}
			if o.Quota != nil && sendable > float64(*o.Quota)-used[i] {
				left := float64(*o.Quota) - used[i]
				sendable, seconds = left, seconds*left/sendable
			}
			used[i] += sendable
		}
		step(at, sendable, seconds)
	}
}

// emptied returns the start of the tick in which the buffer is first empty.
func (s simulation) emptied(inflow backlog.Inflow) (first time.Time) {
	waiting := float64(s.reading.Messages())
	s.run(func(at time.Time, sendable, seconds float64) {
		rate := inflow.Day
		if at.Sub(simulationStart) < time.Hour {
			rate = inflow.Hour
		}
		if first.IsZero() && sendable >= waiting+rate*seconds {
			first = at
		}
		waiting += rate*tick.Seconds() - sendable
	})
	return first
}

// deleted has the broker delete each cohort the moment that it may.
func (s simulation) deleted() (lost float64, first time.Time) {
	left := make([]float64, len(s.reading.Cohorts))
	for i, c := range s.reading.Cohorts {
		left[i] = float64(c.Messages)
	}
	s.run(func(at time.Time, sendable, _ float64) {
		for i, c := range s.reading.Cohorts {
			if deadline := c.Since.Add(s.reading.Retention); left[i] > 1e-6 && !at.Before(deadline) {
				if lost, left[i] = lost+left[i], 0; first.IsZero() {
					first = deadline
				}
			}
			sent := min(left[i], sendable)
			left[i], sendable = left[i]-sent, sendable-sent
		}
	})
	return lost, first
}

func TestTheForecastAgreesWithASimulation(t *testing.T) {
	seen := make(map[[2]bool]int)
	for seed := range uint64(1000) {
		s := randomSimulation(rand.New(rand.NewPCG(seed, 0)))
		f := Predict(s.reading, Expiry{}, slices.Values(s.openings), simulationStart)
		inTick := func(want, got time.Time) {
			require.Equal(t, want.IsZero(), got.IsZero(), "seed %d: %v, not %v", seed, got, want)
			if !want.IsZero() {
				require.WithinRange(t, got, want, want.Add(tick+time.Millisecond), "seed %d", seed)
			}
		}
		inTick(s.emptied(backlog.Inflow{}), f.DrainsAt)
		inTick(s.emptied(s.reading.Inflow), f.ClearsAt)
		if !f.ClearsAt.IsZero() {
			require.WithinRange(t, f.ClearsAt, f.ClearedBy.Opens, f.ClearedBy.Closes, "seed %d", seed)
		}
		lost, first := s.deleted()
		require.EqualValues(t, math.Ceil(lost-1e-6), f.AtRisk, "seed %d", seed)
		require.Equal(t, first, f.RiskAt, "seed %d", seed)
		seen[[2]bool{f.ClearsAt.IsZero(), f.AtRisk == 0}]++
	}
	require.Len(t, seen, 4, "the cases do not cover every outcome")
}

func TestAForecastEndsAtTheHorizon(t *testing.T) {
	nightly := func(yield func(Opening) bool) {
		for opens := simulationStart; ; opens = opens.Add(24 * time.Hour) {
			if !yield(Opening{Opening: window.Opening{Opens: opens, Closes: opens.Add(time.Hour)}, Limit: &limiter.Limit{Rate: 1}}) {
				return
			}
		}
	}
	r := backlog.Measurement{Cohorts: []backlog.Cohort{{Since: simulationStart, Messages: 1e6}}}
	for _, r.Retention = range []time.Duration{0, Horizon + time.Hour} {
		require.Equal(t, Forecast{Capacity: 30 * 3600}, Predict(r, Expiry{}, nightly, simulationStart))
	}
}

// To the forecast, max_age is like a retention, which the simulation has.
func TestTheForecastOfExpiryAgreesWithASimulation(t *testing.T) {
	expiring := 0
	for seed := range uint64(200) {
		s := randomSimulation(rand.New(rand.NewPCG(seed, 0)))
		want, _ := s.deleted()
		kept := s.reading
		kept.Retention = 0
		f := Predict(kept, Expiry{MaxAge: s.reading.Retention}, slices.Values(s.openings), simulationStart)
		require.InDelta(t, want, f.Expiring, 2, "seed %d", seed)
		require.Zero(t, f.AtRisk)
		expiring += min(int(f.Expiring), 1)
	}
	require.Greater(t, expiring, 20)
}
