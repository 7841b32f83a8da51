package status

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// nightly returns a closed scheduler whose window is open from 21:00 to 22:00. A rate of 0 is no limit.
func nightly(rate float64, reach *workflows.Reach, r backlog.Measurement) Scheduler {
	w := config.Window{ID: "night", Start: 21 * 3600, End: 22 * 3600, Enable: true}
	if rate > 0 {
		w.Limiter = &config.Limiter{Limit: limiter.Limit{Rate: rate, Burst: 1}}
	}
	s := Scheduler{Status: workflows.Status{State: workflows.StateClosed, LastReach: reach, Prepared: true}}
	s.Backlog.Known = Assess(&config.Scheduler{Timezone: "UTC", Windows: []config.Window{w}}, s, r, noon)
	return s.Completed(noon)
}

func waiting(n int64) backlog.Measurement {
	return backlog.Measurement{Cohorts: []backlog.Cohort{{Since: noon.Add(-10 * time.Minute), Messages: n}}}
}

func codesOf(s Scheduler) (codes []Code) {
	for _, c := range s.Concerns {
		codes = append(codes, c.Code)
	}
	return codes
}

func TestTheForecastGoesByWhatAnOpeningReached(t *testing.T) {
	slow := nightly(2000, &workflows.Reach{Rate: 10, Limit: 2000, Left: 20_000}, waiting(20_000))
	require.Equal(t, []Code{"slow_opening"}, codesOf(slow))
	require.Equal(t, noon.Add(9*time.Hour+2000*time.Second), slow.Backlog.DrainsAt)

	raised := nightly(2000, &workflows.Reach{Rate: 10, Limit: 10, Left: 20_000}, waiting(20_000))
	require.Empty(t, codesOf(raised))
	require.Equal(t, noon.Add(9*time.Hour+10*time.Second), raised.Backlog.DrainsAt)

	unlimited := nightly(0, nil, waiting(20_000))
	require.Empty(t, codesOf(unlimited))
	require.Equal(t, Phrase{Before: "no forecast"}, unlimited.Words(noon).Outlook)
	require.Equal(t, noon.Add(9*time.Hour+20*time.Second), nightly(0, &workflows.Reach{Rate: 1000}, waiting(20_000)).Backlog.DrainsAt)
}

func TestOneBatchIsNoDailyInflow(t *testing.T) {
	batch := waiting(3550)
	for _, hour := range []float64{3550.0 / 3600, 0} {
		batch.Inflow = backlog.Inflow{Hour: hour, Day: 3550.0 / 86400}
		require.Empty(t, codesOf(nightly(1, nil, batch)))
	}
	batch.Inflow = backlog.Inflow{Hour: 1, Day: 1}
	steady := nightly(1, nil, batch)
	require.Equal(t, []Code{"backlog_not_clearing"}, codesOf(steady))
	require.Equal(t, Phrase{Before: "falling behind"}, steady.Words(noon).Outlook)
	require.Equal(t, []Offer{offerOpen}, steady.Words(noon).Remedies["backlog_not_clearing"])
	require.Equal(t, "2.16 a day", describeInflow(0.000025))
}

func TestNoOverrideIsAdvisedForMessagesThatHaveExpired(t *testing.T) {
	s := nightly(1, nil, waiting(5))
	s.Backlog.Expiry, s.Backlog.hasExpired = "some have", true
	s = s.Completed(noon)
	require.Contains(t, s.Concerns[0].Advice, "raise the `max_age`")
	require.Empty(t, s.Words(noon).Remedies)
}

func TestAWaitForTheTargetIsAHold(t *testing.T) {
	s := Scheduler{Status: workflows.Status{State: workflows.StateOpen}}
	slowed := report.Verdict{Kind: report.KindThrottling, Rate: new(1.6e6)}
	reading := report.Reading{
		State: report.Throttled, ThrottledUntil: noon.Add(time.Minute), SlowedRate: 1.6e6,
		Pace: &report.Pace{InForce: &slowed, Verdicts: []report.Verdict{slowed}},
	}
	s.Lanes = []Lane{{Reading: &reading}}
	held := s
	held.sumUpLanes(nil)
	require.Zero(t, held.Allowed())
	require.Equal(t, Phrase{Before: "held until ", At: reading.ThrottledUntil}, held.Words(noon).Next)

	reading.State, reading.ThrottledUntil = report.Forwarding, time.Time{}
	s.sumUpLanes(nil)
	require.True(t, math.IsInf(s.Allowed(), 1), "no chart is scaled to a rate that limits nothing")
}

func TestIdleLanesBesideABacklogHaveSomethingToForward(t *testing.T) {
	s := Scheduler{Lanes: []Lane{{Reading: &report.Reading{State: report.Idle}}}}
	s.sumUpLanes(nil)
	require.Equal(t, "the buffer has nothing to forward", s.Completed(noon).Reason)
	s.Backlog.Known = &Known{Messages: 2000}
	require.Equal(t, "waiting for the buffer to deliver", s.Completed(noon).Reason)
}

func TestOnlyAnOpeningThatIsKnownToHaveLeftNothingIsGood(t *testing.T) {
	row := workflows.HistoryRow{EmptiedAt: noon}
	for left, tone := range map[*int64]Tone{nil: ToneQuiet, new(int64(3)): ToneWarning, new(int64(0)): ToneGood} {
		row.BacklogLeft = left
		past := DescribePast(row)
		require.Equal(t, tone, past.Tone)
		require.Equal(t, tone == ToneGood, !past.EmptiedAt.IsZero())
	}
}

func TestASmallShortfallTellsOnlyOfItsOwnWindow(t *testing.T) {
	other := nightly(2000, &workflows.Reach{Window: "day", Rate: 8, Limit: 10, Left: 20_000}, waiting(20_000))
	require.Equal(t, noon.Add(9*time.Hour+10*time.Second), other.Backlog.DrainsAt)
	require.Empty(t, codesOf(nightly(0, &workflows.Reach{Rate: 1000, Left: 3}, waiting(3))))
}

func TestRedrivenMessagesExpireAsTheRedriveSaid(t *testing.T) {
	c := &config.Scheduler{Timezone: "UTC", Expiry: &config.Expiry{MaxAge: keys.Duration(48 * time.Hour)}, Windows: []config.Window{
		{ID: "night", Start: 21 * 3600, End: 22 * 3600, Enable: true},
	}}
	old, fresh := backlog.Cohort{Since: noon.Add(-72 * time.Hour), Messages: 500}, backlog.Cohort{Since: noon, Messages: 500}
	expiring := func(ignore bool, expired int64, cohorts ...backlog.Cohort) int64 {
		redrive := &workflows.Redrive{Since: noon, IgnoreExpiry: ignore, Redriven: broker.Redriven{Moved: 500, Expired: expired}}
		return Assess(c, Scheduler{Status: workflows.Status{Redrive: redrive}}, backlog.Measurement{Cohorts: cohorts}, noon).Expiring
	}
	require.EqualValues(t, 500, expiring(false, 500, fresh))
	require.Zero(t, expiring(true, 0, old))
	require.EqualValues(t, 500, expiring(true, 0, old, fresh))
}

func TestAReleaseTellsOfRefusals(t *testing.T) {
	s := Scheduler{Status: workflows.Status{Release: &workflows.Release{Quota: workflows.Quota{Max: 8, Used: 8}, Forwarded: 8, Refusals: 2, Ended: true}}}
	require.Equal(t, "8 of 8 released; the target refused 2 other requests: see the last error", Clock{}.Say(s.ReleaseNotice().Text))
}
