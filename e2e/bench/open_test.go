package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var pprofAddress = flag.String("pprof", "", "have `run` serve its profiles at this host:port, in the benchmarks of open schedulers")

// Each scheduler's backlog lasts for two periods, and it is idle from then on.
const period = 20 * time.Second

// load is how many schedulers open together, and the rate of each.
type load struct {
	schedulers int
	rate       float64
	// preparing is how long the schedulers get to be applied and prepared.
	preparing time.Duration
}

func (l load) burst() int { return int(math.Ceil(l.rate)) }

func (l load) backlogOfEach() int { return l.burst() + int(2*l.rate*period.Seconds()) }

// manySchedulers all read one buffer. Each scheduler has its own consumer group and its own target.
type manySchedulers struct {
	*site
	load
	pipes   []rig.Pipe
	opening judge.Opening
	arrived [][]testenv.Stored // by scheduler
}

// newManySchedulers saves the schedulers' config files.
func newManySchedulers(b *testing.B, from, to testenv.System, l load) *manySchedulers {
	m := &manySchedulers{site: newSite(b), load: l}
	p, _ := backlogOn(b, from, l.backlogOfEach())
	for range l.schedulers {
		p.Group, p.Target = from.Group(b, false), to.Topic(b, false)
		from.Pin(b, p.Buffer, p.Group)
		m.pipes = append(m.pipes, p)
	}
	m.opening = rig.Opening(l.preparing, time.Hour)
	for _, p := range m.pipes {
		m.add(p, rig.Between("1", m.opening, "redis", fmt.Sprintf("rate: %g, burst: %d", l.rate, l.burst())))
	}
	m.List(m.names...)
	b.Log("the schedulers open at", m.opening.Opens)
	return m
}

// collect reads the targets, and returns how long after the opening each scheduler's first message arrived.
func (m *manySchedulers) collect() (delays []time.Duration) {
	for _, p := range m.pipes {
		arrived := p.Arrived()
		m.arrived = append(m.arrived, arrived)
		delays = append(delays, firstArrival(arrived, m.opening.Opens))
	}
	return delays
}

// slowIn counts the schedulers that were short of their rate in one period.
func (m *manySchedulers) slowIn(from time.Time) (slow int) {
	for _, arrived := range m.arrived {
		sends := judge.Run{Arrived: arrived}.Sends(from, from.Add(period))
		if judge.Rate(sends, m.burst()) < 0.95*m.rate {
			slow++
		}
	}
	return slow
}

// timeStatus returns how long `status` takes, and how many schedulers it does not show as open.
func (m *manySchedulers) timeStatus() (took time.Duration, notOpen int) {
	began := time.Now()
	var statuses []status.Scheduler
	require.NoError(m.b, json.Unmarshal([]byte(m.Do("status", "--json")), &statuses))
	require.Len(m.b, statuses, len(m.names))
	return time.Since(began), len(slices.DeleteFunc(statuses, rig.In(workflows.StateOpen)))
}

func (m *manySchedulers) timeReaders(when, address string) {
	b := m.b
	took, notOpen := m.timeStatus()
	under(b, "status, "+when, took, 3*time.Second)
	rig.Record(b, rig.Figure{Measure: "  schedulers that it does not show as open", Value: fmt.Sprint(notOpen), Target: "0", Met: notOpen == 0})
	began := time.Now()
	for strings.Count(testenv.Ask(b, http.MethodGet, address, "/metrics"), `state="open"`) != len(m.names) {
		require.Less(b, time.Since(began), testenv.Patience)
	}
	under(b, "  /metrics", time.Since(began), 3*time.Second)
	under(b, "  the page's data", timePage(b, address, len(m.names)), 3*time.Second)
}

// timePage returns how long a viewer of the status page waits for a new reading.
func timePage(b *testing.B, address string, schedulers int) time.Duration {
	began := time.Now()
	var view struct {
		ReadAt     int64 `json:"read_at"`
		Schedulers []status.Scheduler
	}
	for view.ReadAt < began.UnixMilli() {
		require.NoError(b, json.Unmarshal([]byte(testenv.Ask(b, http.MethodGet, address, "/view.json")), &view))
		require.Less(b, time.Since(began), testenv.Patience)
	}
	require.Len(b, slices.DeleteFunc(view.Schedulers, rig.In(status.StateNoWorker)), schedulers)
	return time.Since(began)
}

// coresOf is the share of a core that the processes use together, over some time.
func coresOf(processes ...*rig.Process) float64 {
	const span = 18 * time.Second
	used := func() (cpu time.Duration) {
		for _, p := range processes {
			cpu += p.Usage().CPU
		}
		return cpu
	}
	before := used()
	time.Sleep(span)
	return (used() - before).Seconds() / span.Seconds()
}

func BenchmarkOpenSchedulers(b *testing.B) {
	b.Run("Kafka", func(b *testing.B) { openInOneProcess(b, testenv.Kafka(b)) })
	b.Run("RocketMQ", func(b *testing.B) { openInOneProcess(b, testenv.RocketMQ(b)) })
}

func openInOneProcess(b *testing.B, on testenv.System) {
	const schedulers = 200
	m := newManySchedulers(b, on, on, load{schedulers: schedulers, rate: 2, preparing: time.Minute})
	m.Temporal = testenv.FreeAddress(b)
	run := m.Launch(m.Embedding("--pprof-address", *pprofAddress))
	address := strings.TrimPrefix(run.URL(), "http://")

	sleepUntil(m.opening.Opens.Add(period))
	m.timeReaders("while all forward", address)

	sleepUntil(m.opening.Opens.Add(2*period + 15*time.Second))
	cores := coresOf(run)
	rig.Record(b, rig.Figure{
		Measure: "CPU when all are open and idle, with Temporal", Value: fmt.Sprintf("%.0f%% of a core", 100*cores),
		Target: "< 50%, aiming at 25%", Met: cores < 0.5,
	})
	m.timeReaders("while all are idle", address)
	note(b, "peak memory, and sockets", "%.0f MB, %d", float64(run.Usage().PeakMemory)/1e6, run.Usage().Sockets)

	first := m.collect()
	note(b, fmt.Sprintf("opening → first message, median of %d", schedulers), "%s", judge.Quantile(first, 0.5))
	under(b, "opening → first message, worst", slices.Max(first), 3*time.Second)
	for i, when := range []string{"in the first 20 s", "in the next 20 s, while they are read"} {
		slow := m.slowIn(m.opening.Opens.Add(time.Duration(i) * period))
		rig.Record(b, rig.Figure{Measure: "schedulers under 95% of their rate, " + when, Value: fmt.Sprint(slow), Target: "0", Met: slow == 0})
	}

	p, _ := backlogOn(b, on, 10_000)
	name := m.add(p, rig.AllDay("redis", "rate: 200"))
	m.List(m.names...) // `run` applies it.
	m.timeSignals(name, p, 3)
}

func BenchmarkIdleLane(b *testing.B) {
	const span, released = time.Minute, 150 // heartbeats in that time, at one every 400 ms
	s := newSite(b)
	s.hire(1)
	name := s.add(rig.NewPipe(b, s.cluster, false), rig.AllDay("redis", "rate: 100"))
	s.apply()
	s.AwaitOf(name, "its lane is idle", func(s status.Scheduler) bool { return s.AnyLane("idle") })

	// Nothing else that an idle lane does is an action that Temporal Cloud bills.
	temporal, seen := s.Client(), make(map[time.Time]bool)
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		described, err := temporal.DescribeWorkflowExecution(b.Context(), workflows.ID(name), "")
		require.NoError(b, err)
		seen[described.GetPendingActivities()[0].GetLastHeartbeatTime().AsTime()] = true
	}
	heartbeats := len(seen) - 1
	rig.Record(b, rig.Figure{
		Measure: "heartbeats in a minute", Value: fmt.Sprint(heartbeats), Target: fmt.Sprint("≤ ", released/10), Met: heartbeats <= released/10,
	})
}
