package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// load describes a flow.
type load struct {
	name  string
	lanes int
	fifo  bool
	// rate is the rate in a full run. The backlog is as many messages as that rate forwards in the time lasts.
	rate  float64
	lasts time.Duration
	// from and to are nil for RocketMQ.
	from testenv.System
	to   testenv.Target
	// classic is for a flow on RocketMQ that uses that protocol.
	classic bool
	// edit, unless nil, sees each message before it is published.
	edit func(i int, m *testenv.Stored)
}

// flow is one scheduler under load, with a Redis limiter.
type flow struct {
	rig.Pipe
	judge.Run // set by judge

	name, scheduler string
	fifo            bool
	limit           limiter.Limit
	limiterKeys     string          // more of rate_limiter_config
	openings        []judge.Opening // none for an all-day window
	published       []testenv.Stored
	// doomed is how many bad messages belong in the group's own dead-letter queue.
	doomed int
	// ownRateCheck is set where the fault changes the bound, so that the trial must check it.
	ownRateCheck bool
	// shortOfCPU lets a burst begin up to 250 ms late, even in a full run. docs/pacing.md allows a busy worker that much.
	shortOfCPU bool
}

func (tr *trial) add(l load) *flow {
	if !*full {
		l.rate /= 4
	}
	switch {
	case l.classic:
		l.from, l.to = tr.cluster.ByClassic(), tr.cluster.ByClassic()
	case l.from == nil:
		l.from, l.to = tr.cluster, tr.cluster
	}
	f := &flow{
		Pipe: rig.NewPipeBetween(tr.t, l.from, l.to, l.fifo), name: l.name, fifo: l.fifo, scheduler: tr.Name + "_" + l.name,
		limit: limiter.Limit{Rate: l.rate, Burst: l.rate},
	}
	f.TopLevel = fmt.Sprint("lanes: ", l.lanes)
	f.published = f.Publish(int(l.rate*l.lasts.Seconds()), func(i int, m *testenv.Stored) {
		if l.edit != nil {
			l.edit(i, m)
		}
		if l.fifo {
			m.Group = fmt.Sprint("customer-", tr.random.IntN(100))
		}
	})
	tr.flows = append(tr.flows, f)
	return f
}

// addMixed adds the flows that every kill trial runs. The single-lane flow shows how long a lane is down.
func (tr *trial) addMixed(lasts time.Duration) (single *flow) {
	tr.add(load{name: "shared", lanes: 3, rate: 200, lasts: lasts})
	tr.add(load{name: "fifo", lanes: 3, fifo: true, rate: 100, lasts: lasts})
	return tr.add(load{name: "single", lanes: 1, rate: 100, lasts: lasts})
}

// addClassic adds flows by the classic protocol, beside those of addMixed. It returns the one with a single lane.
func (tr *trial) addClassic(lasts time.Duration) (single *flow) {
	tr.add(load{name: "classic_fifo", classic: true, lanes: 3, fifo: true, rate: 200, lasts: lasts})
	return tr.add(load{name: "classic_single", classic: true, lanes: 1, rate: 100, lasts: lasts})
}

func (f *flow) isClassic() bool {
	cluster, isRocketMQ := f.From.(testenv.Cluster)
	return isRocketMQ && cluster.IsClassic()
}

func (f *flow) windows() (windows []string) {
	limit := fmt.Sprintf("rate: %g, burst: %g, %s", f.limit.Rate, f.limit.Burst, f.limiterKeys)
	if len(f.openings) == 0 {
		return []string{rig.AllDay("redis", limit)}
	}
	for i, o := range f.openings {
		windows = append(windows, rig.Between(fmt.Sprint(i), o, "redis", limit))
	}
	return windows
}

func (f *flow) judge(t *testing.T, inFlight time.Duration) (duplicates int) {
	t.Helper()
	_, dated := f.To.(testenv.Broker)
	f.Run = judge.Run{Published: f.published, Arrived: f.Pipe.Arrived(), Undated: !dated}
	tally := f.Tally()
	require.Equal(t, judge.Tally{Duplicated: tally.Duplicated}, tally, f.name)
	excused := int(f.limit.Rate * inFlight.Seconds())
	if f.fifo && inFlight > 0 {
		excused += 4 * 32 // Each queue resumes from its first message that was not acknowledged.
	}
	require.LessOrEqual(t, tally.Duplicated, excused, "%s: duplicates", f.name)
	if _, hasQueue := f.From.(testenv.Broker); hasQueue {
		require.Len(t, f.From.Read(t, "%DLQ%"+f.Group), f.doomed, "%s: the group's dead letters", f.name)
	}

	openings := f.openings
	if len(openings) == 0 {
		openings = []judge.Opening{{Closes: time.Now()}}
	}
	require.NoError(t, f.CheckWindows(openings...), f.name)
	limit := f.limit
	switch {
	case *full && !f.shortOfCPU:
	case f.Undated:
		limit.Burst += limit.Rate // Beside other trials, a new lane's first sends can take a second longer to arrive.
	default:
		limit.Burst += limit.Rate / 4 // On a busy machine, a send can wait for the CPU for as long as its token lasts.
	}
	for _, o := range openings { // Each window has a bucket of its own.
		if !f.ownRateCheck {
			require.NoError(t, f.CheckRate(f.Sends(o.Opens, o.Closes), limit), f.name)
		}
	}
	return tally.Duplicated
}

func (f *flow) lastSend() time.Time {
	sends := f.Sends(time.Time{}, time.Now())
	return sends[len(sends)-1]
}

// resumedAfter is the time from t to the next send.
func (f *flow) resumedAfter(t time.Time) time.Duration {
	if sends := f.Sends(t, time.Now()); len(sends) > 0 {
		return max(sends[0].Sub(t), 0)
	}
	return time.Since(t)
}
