package forward

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

func TestTheNextStepIsAtTheEarliestWaitOrTheClose(t *testing.T) {
	clock := timing{opens: noon, closes: noon.Add(800 * time.Millisecond)}
	clock.beginStep(noon)
	require.True(t, clock.dueOrWake(noon, noon))
	require.Equal(t, clock.closes, clock.wake)

	soon := noon.Add(time.Millisecond)
	require.False(t, clock.dueOrWake(soon, noon))
	require.False(t, clock.dueOrWake(soon.Add(time.Millisecond), noon))
	require.Equal(t, soon, clock.wake)

	require.True(t, clock.isOpen(noon))
	require.False(t, clock.isOpen(clock.closes))
}

func TestABackOffDoublesUpToItsLimit(t *testing.T) {
	clock := timing{maxBackoff: time.Minute}
	require.Equal(t, 4*firstBackoff, clock.backoff(3))
	require.Equal(t, time.Minute, clock.backoff(1000))
	require.Equal(t, 2*time.Second, clock.outageBackoff(1000))
}

func TestPacingFetchesOnlyWhatCanSoonBeSent(t *testing.T) {
	p := pacing{Pacer: pace.New(pace.Settings{Lanes: 2, Limit: limiter.Limit{Rate: 200, Burst: 1}}), lookahead: lookahead, limits: new(limits.Set), log: slog.New(slog.DiscardHandler)}
	require.NoError(t, p.consult(report.Forwarding, 0, false, noon))
	require.Equal(t, 100, p.worthFetching(time.Hour, false))
	require.Equal(t, 25, p.worthFetching(time.Second/4, false))
	require.Equal(t, time.Second/2, p.probeGap())

	p.SinkLimits = broker.SinkLimits{MaxInFlight: 8}
	p.allowed.Slots = 4
	p.sendTime = time.Second / 10
	require.Equal(t, 8, p.worthFetching(time.Hour, false))
	require.Equal(t, 40, p.worthFetching(time.Hour, true))
}

func TestAFailingLimiterHoldsOnlyUntilItsFallbackGrants(t *testing.T) {
	down := errors.New("down")
	bucket := tokens{timing: new(timing)}
	for i, step := range []struct {
		granted          int
		err              error
		failing, holding bool
	}{{0, nil, false, false}, {0, down, true, true}, {1, down, true, false}, {0, down, true, false}, {1, nil, false, false}} {
		bucket.limiter = limiter.Func(func(context.Context, limiter.Limit, int) (limiter.Grant, error) {
			return limiter.Grant{Tokens: step.granted}, step.err
		})
		granted, err := bucket.take(t.Context(), pace.Allowance{}, 2)
		require.Equal(t, step.granted, granted, i)
		require.Equal(t, step.err, err, i)
		require.Equal(t, []bool{step.failing, step.holding}, []bool{bucket.failing, bucket.holding}, i)
	}
}

func TestTheTurnsOfAKeyAreOnePaceApart(t *testing.T) {
	keys := make(turns)
	ruling := Ruling{Action: Defer, FreesAt: noon.Add(time.Second), Pace: 3 * time.Second}
	for _, want := range []struct {
		after  time.Duration
		inLane bool
	}{{time.Second, true}, {4 * time.Second, true}, {7 * time.Second, false}, {10 * time.Second, false}} {
		at, inLane := keys.reserve(ruling, func(time.Time) bool { return true }, noon)
		require.Equal(t, noon.Add(want.after), at)
		require.Equal(t, want.inLane, inLane)
	}
}

func TestAnExpiredMessageLeavesByThePolicyAndOvertakesNothing(t *testing.T) {
	q := newQueue(false)
	m := q.fill(new(part), "a", "a", "b", "c")
	m[3].defect = err422
	e := expirer{policy: &Expiry{Drop: true}}
	for _, old := range m[1:] {
		old.deadline = noon
		e.watch(old)
	}
	require.Equal(t, "23", idsOf(e.due(q.waiting, new(timing), noon)))
	require.Equal(t, outcome{way: dropped, expired: true}, e.outcomeFor(m[2]))
	require.Equal(t, outcome{way: deadLettered, expired: true}, e.outcomeFor(m[3]))
}
