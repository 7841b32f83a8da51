package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var quiet = slog.New(slog.DiscardHandler)

func page(t *testing.T, m *Metrics) string {
	t.Helper()
	response := httptest.NewRecorder()
	m.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code)
	return response.Body.String()
}

// scrape returns the series whose names begin with bufferbridge_ and then group, without that beginning.
func scrape(t *testing.T, m *Metrics, group string) map[string]float64 {
	t.Helper()
	series := make(map[string]float64)
	for name, value := range testenv.Series(t, page(t, m)) {
		if rest, ok := strings.CutPrefix(name, prefix+group); ok {
			series[rest] = value
		}
	}
	return series
}

func laneOf(scheduler string) driver.Lane {
	return driver.Lane{Config: &config.Scheduler{Name: scheduler}, Window: "night"}
}

func returning(schedulers ...status.Scheduler) ReadFunc {
	return func(context.Context, ...string) ([]status.Scheduler, error) { return schedulers, nil }
}

func scheduler(s workflows.Status) status.Scheduler {
	return status.Scheduler{Status: s}
}

func lanesIn(states ...report.State) (lanes []status.Lane) {
	for _, state := range states {
		lanes = append(lanes, status.Lane{Reading: &report.Reading{State: state}})
	}
	return lanes
}

// busy, paced and paused have every series between them.
func busy() status.Scheduler {
	s := scheduler(workflows.Status{
		Scheduler: "a", State: workflows.StateOpen, Opens: time.Unix(1000, 0), Closes: time.Unix(2000, 0),
		Limit: &limiter.Limit{Rate: 50}, Quota: &workflows.Account{Quota: workflows.Quota{Max: 100, Used: 30}}, Counts: report.Counts{Forwarded: 30, DeadLettered: 2},
		Generation: 3, ConfigRefused: true, ConfigRefusals: 4, Drifted: true,
	})
	s.Lanes = append(lanesIn(report.Idle, report.Idle, report.LimiterHolding), status.Lane{})
	s.Rate = 49.5
	s.SlowedRate = 20
	for _, lane := range s.Lanes[:2] {
		lane.Faults = []report.PartFault{{Side: report.SideTarget, Part: "partition 1", Held: 20}}
	}
	s.Backlog.Known = &status.Known{
		ReadAt: time.Unix(1500, 0), Oldest: time.Unix(900, 0), ClearsAt: time.Unix(1900, 0), Messages: 700, RetentionSeconds: 3600,
		Risk: "soon", RiskAt: time.Unix(4500, 0), Warnings: []string{"it is compacted"},
	}
	return s
}

func paced() status.Scheduler {
	s := scheduler(workflows.Status{Scheduler: "b", State: workflows.StateOpen, Generation: 1, Limit: &limiter.Limit{Rate: 500}})
	lag := report.Verdict{Kind: report.KindLag, Entry: 1, Rate: new(0.0), Held: true, Value: new(4800.0), Max: 5000}
	s.Pace = &report.Pace{InForce: &lag, Budget: &report.Shares{Name: "sms", Rate: 200}, Verdicts: []report.Verdict{
		lag, {Kind: report.KindPrometheus, Entry: 2, Failed: true}, {Kind: report.KindBudget, Rate: new(120.0)},
	}}
	return s
}

func paused() status.Scheduler {
	return scheduler(workflows.Status{
		Scheduler: "p", State: workflows.StatePaused, Generation: 1, Limit: &limiter.Limit{Rate: 50},
		Pause: &workflows.Pause{Since: time.Unix(100, 0), Until: time.Unix(200, 0)},
	})
}

func seriesOf(t *testing.T, schedulers ...status.Scheduler) map[string]float64 {
	t.Helper()
	m := NewMetrics(quiet)
	m.Schedulers(returning(schedulers...))
	return scrape(t, m, "scheduler_")
}

func TestASchedulersSeries(t *testing.T) {
	require.Equal(t, map[string]float64{
		`failing_parts{scheduler="a"}`:                          1,
		`held_messages{scheduler="a"}`:                          40,
		`buffer_warnings{scheduler="a"}`:                        1,
		`state{scheduler="a",state="open"}`:                     1,
		`window_open{scheduler="a"}`:                            1,
		`window_opens_timestamp_seconds{scheduler="a"}`:         1000,
		`window_closes_timestamp_seconds{scheduler="a"}`:        2000,
		`rate{scheduler="a"}`:                                   49.5,
		`rate_limit{scheduler="a"}`:                             50,
		`rate_in_force{cause="window",scheduler="a"}`:           50,
		`slowed_rate{scheduler="a"}`:                            20,
		`opening_delay_seconds{scheduler="a"}`:                  0,
		`opening_missed{scheduler="a"}`:                         0,
		`quota_remaining_messages{scheduler="a"}`:               70,
		`messages_total{outcome="forwarded",scheduler="a"}`:     30,
		`messages_total{outcome="dead_lettered",scheduler="a"}`: 2,
		`messages_total{outcome="lost",scheduler="a"}`:          0,
		`lanes{scheduler="a",state="idle"}`:                     2,
		`lanes{scheduler="a",state="limiter_holding"}`:          1,
		`lanes{scheduler="a",state="unassigned"}`:               1,
		`idle{scheduler="a"}`:                                   0,
		`limiter_holding{scheduler="a"}`:                        1,
		`config_generation{scheduler="a"}`:                      3,
		`config_refused{scheduler="a"}`:                         1,
		`config_refusals_total{scheduler="a"}`:                  4,
		`config_drifted{scheduler="a"}`:                         1,
		`backlog_messages{scheduler="a"}`:                       700,
		`backlog_oldest_age_seconds{scheduler="a"}`:             600,
		`backlog_clears_timestamp_seconds{scheduler="a"}`:       1900,
		`retention_seconds{scheduler="a"}`:                      3600,
		`retention_risk{scheduler="a"}`:                         1,
		`retention_risk_timestamp_seconds{scheduler="a"}`:       4500,
	}, seriesOf(t, busy()))

	series := seriesOf(t, paused())
	require.Subset(t, series, map[string]float64{
		`window_open{scheduler="p"}`: 0, `paused_since_timestamp_seconds{scheduler="p"}`: 100, `paused_until_timestamp_seconds{scheduler="p"}`: 200,
	})
	require.NotContains(t, series, `rate_limit{scheduler="p"}`)

	stopped := paused()
	stopped.State = workflows.StateStopped
	require.NotContains(t, seriesOf(t, stopped), `paused_since_timestamp_seconds{scheduler="p"}`)

	drained := busy()
	drained.Lanes, drained.Backlog.Known = lanesIn(report.Idle, report.Waiting), &status.Known{ReadAt: time.Now()}
	require.Subset(t, seriesOf(t, drained), map[string]float64{`idle{scheduler="a"}`: 1, `backlog_oldest_age_seconds{scheduler="a"}`: 0})
}

func TestTheConcernsThatAlertsNameAreServed(t *testing.T) {
	s := scheduler(workflows.Status{Scheduler: "a", State: workflows.StateClosed, Generation: 1})
	s.NextWindowError = &report.Fault{}
	s.Backlog = status.Backlog{Unknown: "refused", Failed: true, LastRisk: &status.RetentionRisk{Text: "soon", At: time.Unix(4500, 0)}}
	require.Subset(t, seriesOf(t, s.Completed(time.Now())), map[string]float64{
		`concern{concern="next_window_failing",level="warning",scheduler="a"}`: 1,
		`concern{concern="backlog_unreadable",level="warning",scheduler="a"}`:  1,
		`retention_risk{scheduler="a"}`:                                        1,
		`retention_risk_timestamp_seconds{scheduler="a"}`:                      4500,
	})
	s.Backlog = status.Backlog{Known: &status.Known{Unreadable: []string{"partition 1"}}}
	require.Contains(t, seriesOf(t, s.Completed(time.Now())), `concern{concern="buffer_partly_unreadable",level="warning",scheduler="a"}`)
}

func TestTheSeriesOfWhatLowersTheRate(t *testing.T) {
	series := seriesOf(t, paced())
	require.Subset(t, series, map[string]float64{
		`rate_in_force{cause="lag",scheduler="b"}`:                        0,
		`held{cause="lag",scheduler="b"}`:                                 1,
		`backpressure_value{entry="1",scheduler="b",type="lag"}`:          4800,
		`backpressure_max{entry="1",scheduler="b",type="lag"}`:            5000,
		`backpressure_rate{entry="1",scheduler="b",type="lag"}`:           0,
		`backpressure_failing{entry="2",scheduler="b",type="prometheus"}`: 1,
		`budget_rate{budget="sms",scheduler="b"}`:                         200,
		`budget_share{budget="sms",scheduler="b"}`:                        120,
	})
	require.NotContains(t, series, `backpressure_value{entry="2",scheduler="b",type="prometheus"}`, "no reading is not a reading of 0")
}

func TestWhatIsUnknownHasNoSeriesAndNamesStayText(t *testing.T) {
	require.Equal(t, map[string]float64{`state{scheduler="夜 \"}\\",state="no_worker"}`: 1}, seriesOf(t,
		scheduler(workflows.Status{Scheduler: `夜 "}\`, State: status.StateNoWorker}),
		scheduler(workflows.Status{Scheduler: "not UTF-8 \xff", State: status.StateNoWorker})))
}

func TestScrapesShareReadsAndNeverWaitLong(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		type answer struct {
			schedulers []status.Scheduler
			err        error
		}
		var reads atomic.Int64
		answers, m := make(chan answer, 1), NewMetrics(quiet)
		m.Schedulers(func(context.Context, ...string) ([]status.Scheduler, error) {
			reads.Add(1)
			a := <-answers
			return a.schedulers, a.err
		})
		const open = `scheduler_window_open{scheduler="a"}`

		began := time.Now()
		require.Equal(t, map[string]float64{"up": 0}, scrape(t, m, "status_"), "the first read has not ended")
		require.Equal(t, scrapeTerms.Wait, time.Since(began))
		answers <- answer{schedulers: []status.Scheduler{busy()}}
		synctest.Wait()
		require.Contains(t, scrape(t, m, ""), open)
		require.EqualValues(t, 1, reads.Load())

		time.Sleep(scrapeTerms.FreshFor)
		require.Subset(t, scrape(t, m, ""), map[string]float64{open: 1, "status_age_seconds": (scrapeTerms.FreshFor + scrapeTerms.Wait).Seconds()}, "a slow read leaves the last")
		time.Sleep(scrapeTerms.StandInFor)
		require.NotContains(t, scrape(t, m, ""), open, "but not for ever")
		require.EqualValues(t, 2, reads.Load())

		answers <- answer{schedulers: []status.Scheduler{busy()}, err: errors.New("down")}
		synctest.Wait()
		require.Equal(t, map[string]float64{"up": 0}, scrape(t, m, "status_"))
		require.Empty(t, scrape(t, m, "scheduler_"))

		time.Sleep(scrapeTerms.FreshFor)
		answers <- answer{schedulers: []status.Scheduler{paused()}}
		series := scrape(t, m, "")
		require.Subset(t, series, map[string]float64{"status_up": 1, `scheduler_window_open{scheduler="p"}`: 0})
		require.NotContains(t, series, open, "it was removed")
	})
}

// backlog is a source that has its messages from the start.
type backlog struct {
	broker.Source
	waiting []*broker.Delivery
}

func (b *backlog) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	if len(b.waiting) == 0 {
		<-ctx.Done()
		return nil, nil
	}
	taken := b.waiting[:min(n, len(b.waiting))]
	b.waiting = b.waiting[len(taken):]
	return taken, nil
}

func (*backlog) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	return make([]error, len(deliveries))
}

func (*backlog) Reject(context.Context, *broker.Delivery, string) (string, error) { return "dead", nil }

// forwardThree runs a real lane on a message that is two hours old, one of no known age, and one that
// is refused. Each send takes 20 ms.
func forwardThree(t *testing.T, observe connect.Observer) (ended func()) {
	meter := new(forward.Meter)
	sent, ended := observe(laneOf("a"), meter)
	sink := broker.SinkFunc(func(_ context.Context, m *broker.Message) (string, error) {
		if time.Sleep(20 * time.Millisecond); m.ID == "bad" {
			return "", broker.ErrRefused
		}
		return "copy", nil
	})
	lane := forward.Lane{
		Source: &backlog{waiting: []*broker.Delivery{
			{Message: broker.Message{ID: "old", Timestamp: time.Now().Add(-2 * time.Hour)}},
			{Message: broker.Message{ID: "ageless"}}, {Message: broker.Message{ID: "bad"}},
		}},
		Sink: sink, Opens: time.Now(), Closes: time.Now().Add(time.Second), Settings: pace.Settings{Lanes: 1},
		MaxAttempts: 3, MaxBackoff: time.Second, OnSend: []forward.SendHook{sent}, Meter: meter, Log: quiet,
	}
	require.NoError(t, lane.Run(t.Context()))
	return ended
}

func TestAWorkersCountsOutlastItsLanesForAWhile(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		m := NewMetrics(quiet)
		observe := m.Lanes()
		forwardThree(t, observe)()
		ended := forwardThree(t, observe)
		time.Sleep(2 * seriesRetention)
		want := map[string]float64{
			`lanes{scheduler="a"}`:                                   1,
			`messages_total{outcome="forwarded",scheduler="a"}`:      4,
			`messages_total{outcome="dead_lettered",scheduler="a"}`:  2,
			`messages_total{outcome="lost",scheduler="a"}`:           0,
			`message_age_seconds_bucket{scheduler="a",le="3600"}`:    0,
			`message_age_seconds_bucket{scheduler="a",le="10800"}`:   2,
			`message_age_seconds_count{scheduler="a"}`:               2,
			`send_duration_seconds_bucket{scheduler="a",le="0.01"}`:  0,
			`send_duration_seconds_bucket{scheduler="a",le="0.025"}`: 4,
		}
		require.Subset(t, scrape(t, m, "worker_"), want)

		ended()
		time.Sleep(seriesRetention)
		want[`lanes{scheduler="a"}`] = 0
		require.Subset(t, scrape(t, m, "worker_"), want)
		time.Sleep(time.Second)
		require.Empty(t, scrape(t, m, "worker_"))
	})
}

func TestFilesThatAreNotYetReadAreNotRefused(t *testing.T) {
	m := NewMetrics(quiet)
	watcher := m.Files()
	require.Empty(t, scrape(t, m, "config_"))
	watcher.Loaded(nil)
	watcher.Applied(true)
	watcher.Loaded([]string{"bad"})
	require.Equal(t, map[string]float64{
		`reloads_total{result="success"}`: 1, `reloads_total{result="failure"}`: 1, "last_reload_successful": 0, "applied": 0,
	}, scrape(t, m, "config_"))
}
