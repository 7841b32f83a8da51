// Package chaos injects faults under load, and judges the promises by what reaches the target.
// README.md has the method and the results; `make chaos` runs every trial.
package chaos

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

var (
	full = flag.Bool("full", false, "use the full load, and judge times and lower bounds too")
	seed = flag.Uint64("seed", 1, "decides when faults strike, and what the messages' groups and the changes are")

	judged atomic.Int64 // messages, by all trials
)

func TestMain(m *testing.M) {
	code := rig.Main(m)
	if judged.Load() > 0 {
		fmt.Printf("\n%d messages were judged, with seed %d\n", judged.Load(), *seed)
	}
	os.Exit(code)
}

// trial is three workers and the schedulers that they run.
type trial struct {
	*rig.Site
	t       *testing.T
	random  *rand.Rand
	cluster testenv.Cluster
	redis   *testenv.Redis

	// opening is the opening in which the fault is injected. It is set by open.
	opening judge.Opening
	workers []*rig.Process
	flows   []*flow
}

func newTrial(t *testing.T) *trial {
	t.Helper()
	name := fnv.New64()
	_, _ = name.Write([]byte(t.Name()))
	tr := &trial{t: t, Site: rig.NewSite(t), random: rand.New(rand.NewPCG(*seed, name.Sum64())), cluster: testenv.RocketMQ(t), redis: testenv.StartRedis(t)}
	tr.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + tr.redis.Address}
	return tr
}

// hire starts workers until there are three.
func (tr *trial) hire() {
	for len(tr.workers) < 3 {
		tr.workers = append(tr.workers, tr.Worker())
	}
}

// lose removes a worker that has stopped, or is stopping, from the list.
func (tr *trial) lose(worker *rig.Process) {
	tr.workers = slices.DeleteFunc(tr.workers, func(p *rig.Process) bool { return p == worker })
}

// logs returns what the workers have logged so far.
func (tr *trial) logs() string {
	var all strings.Builder
	for _, worker := range tr.workers {
		all.WriteString(worker.Log())
	}
	return all.String()
}

// apply saves every flow's file, and applies them.
func (tr *trial) apply() {
	var names []string
	for _, f := range tr.flows {
		names = append(names, f.scheduler)
		tr.SaveAs(f.scheduler, f.Pipe, f.windows()...)
	}
	tr.List(names...)
	tr.Do("apply")
}

// open gives every flow a window that opens soon, and returns in mid-window with all of them flowing.
func (tr *trial) open() {
	tr.hire()
	tr.opening = rig.Opening(7*time.Second, time.Hour)
	for _, f := range tr.flows {
		f.openings = []judge.Opening{tr.opening}
	}
	tr.apply()
	tr.awaitFlow()
}

// awaitFlow returns some seconds into the opening, with every flow flowing.
func (tr *trial) awaitFlow() {
	sleepUntil(tr.opening.Opens.Add(3*time.Second + time.Duration(tr.random.Int64N(int64(2*time.Second)))))
	for _, f := range tr.flows {
		f.AwaitMore()
	}
}

// hostOf is the worker that runs a flow's first lane.
func (tr *trial) hostOf(f *flow) (host *rig.Process) {
	tr.AwaitOf(f.scheduler, "a live worker runs its lane", func(s status.Scheduler) bool {
		for _, p := range tr.workers {
			if len(s.Lanes) > 0 && strings.HasPrefix(s.Lanes[0].Worker, fmt.Sprint(p.PID, "@")) {
				host = p
			}
		}
		return host != nil
	})
	return host
}

// judge waits for every flow to end, and checks it against the promises. The fault excuses as many duplicates as the
// flow forwards in the time inFlight. judge returns the number of duplicates.
func (tr *trial) judge(inFlight time.Duration) (duplicates int) {
	tr.t.Helper()
	var (
		published []testenv.Stored
		pipes     []rig.Pipe
		spread    time.Duration
	)
	for _, f := range tr.flows {
		published, pipes = append(published, f.published...), append(pipes, f.Pipe)
	}
	rig.Settle(published, pipes...)
	for _, f := range tr.flows {
		duplicates += f.judge(tr.t, inFlight)
		spread = max(spread, f.Spread())
	}
	judged.Add(int64(len(published)))
	tr.note("messages; none lost, changed or out of order", "%d, %d duplicates, spread %s", len(published), duplicates, spread)
	return duplicates
}

func (tr *trial) judgeExactlyOnce() {
	tr.t.Helper()
	tr.judge(0)
}

func (tr *trial) note(measure, format string, args ...any) {
	rig.Record(tr.t, rig.Figure{Measure: measure, Value: fmt.Sprintf(format, args...)})
}

// expect records a figure that depends on the machine's speed. Only a full run judges such figures.
func (tr *trial) expect(measure, value, target string, met bool) {
	tr.t.Helper()
	if !*full {
		target = ""
	}
	rig.Record(tr.t, rig.Figure{Measure: measure, Value: value, Target: target, Met: met})
}

func (tr *trial) within(measure string, took, most time.Duration) {
	tr.t.Helper()
	tr.expect(measure, took.Round(time.Millisecond).String(), "≤ "+most.String(), took <= most)
}

// atFullRate expects a flow to have used its limit from one time until another.
func (tr *trial) atFullRate(measure string, f *flow, from, until time.Time) {
	tr.t.Helper()
	share := float64(len(f.Sends(from, until))) / until.Sub(from).Seconds() / f.limit.Rate
	tr.expect(measure, fmt.Sprintf("%.1f%% of the limit", 100*share), "≥ 95%", share >= 0.95)
}

func sleepUntil(t time.Time) { time.Sleep(time.Until(t)) }
