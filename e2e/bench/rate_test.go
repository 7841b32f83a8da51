package bench

import (
	"cmp"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// paced is one limit under a backlog, with a lane on each of its own workers.
type paced struct {
	limiter.Limit
	// on is nil for RocketMQ.
	on        testenv.System
	name      string
	workers   int
	lasts     time.Duration
	tolerance float64

	pipe      rig.Pipe
	published []testenv.Stored
	processes []*rig.Process
	opening   judge.Opening
}

func (c *paced) start(b *testing.B) {
	s := newSite(b)
	c.pipe, c.published = backlogOn(b, cmp.Or[testenv.System](c.on, s.cluster), int(c.Burst+c.Rate*(c.lasts.Seconds()+5)))
	c.pipe.TopLevel = fmt.Sprint("lanes: ", c.workers)
	c.pipe.Count() // On NSQ, this starts the consumer that records arrivals.
	c.processes = s.hire(c.workers)
	c.opening = rig.Opening(7*time.Second, c.lasts)
	s.add(c.pipe, rig.Between("1", c.opening, "redis", fmt.Sprintf("rate: %g, burst: %g, strict: %t", c.Rate, c.Burst, c.Strict)))
	s.apply()
}

func (c *paced) finish(b *testing.B) (judge.Run, []time.Time) {
	sleepUntil(c.opening.Closes.Add(time.Second))
	for _, worker := range c.processes {
		worker.Kill()
	}
	run := sound(b, c.pipe, c.published)
	require.NoError(b, run.CheckWindows(c.opening))
	return run, run.Sends(c.opening.Opens, c.opening.Closes)
}

func (c *paced) report(b *testing.B) {
	run, sends := c.finish(b)
	require.NoError(b, run.CheckRate(sends, c.Limit))
	name := c.name + fmt.Sprintf("%g msg/s, burst %g, workers %d", c.Rate, c.Burst, c.workers)
	if c.Strict {
		name = c.name + fmt.Sprintf("%g msg/s, no burst, workers %d", c.Rate, c.workers)
	}
	// Tokens are earned while a large burst is being sent, so it takes a moment longer to be over.
	steady := run.Sends(c.opening.Opens.Add(2*time.Second), c.opening.Closes)
	require.GreaterOrEqual(b, len(steady), 200)
	rate := judge.Rate(steady, 0)
	rig.Record(b, rig.Figure{
		Measure: name + ": rate", Value: fmt.Sprintf("%.5g (%+.2f%%) over %d", rate, 100*(rate/c.Rate-1), len(steady)),
		Target: fmt.Sprintf("± %g%%", 100*c.tolerance), Met: math.Abs(rate/c.Rate-1) <= c.tolerance,
	})
	worst, allowed := judge.Busiest(sends, time.Second), c.Burst+c.Rate
	leeway := c.Rate * run.Spread().Seconds()
	if c.Strict {
		allowed, leeway = float64(c.Peak()), 0
	}
	rig.Record(b, rig.Figure{
		Measure: name + ": worst second", Value: fmt.Sprintf("%d (spread %s)", worst, run.Spread()),
		Target: fmt.Sprintf("≤ %g", allowed), Met: float64(worst) <= allowed+leeway,
	})
}

// The slow rates, which leave the machine nearly idle, run side by side.
func BenchmarkRate(b *testing.B) {
	var slow []*paced
	for _, workers := range []int{1, 3} {
		slow = append(slow,
			&paced{Limit: limiter.PerSecond(50), workers: workers, lasts: 30 * time.Second, tolerance: 0.03},
			&paced{Limit: limiter.Limit{Rate: 50, Burst: 50}, workers: workers, lasts: 30 * time.Second, tolerance: 0.01},
			&paced{Limit: limiter.Limit{Rate: 50, Burst: 1}, workers: workers, lasts: 30 * time.Second, tolerance: 0.1},
			&paced{Limit: limiter.Limit{Rate: 2, Burst: 2}, workers: workers, lasts: 104 * time.Second, tolerance: 0.01})
	}
	small := &paced{Limit: limiter.Limit{Rate: 1, Burst: 1}, workers: 3, lasts: 104 * time.Second}
	for _, c := range append(slow, small) {
		c.start(b)
	}
	for _, c := range slow {
		c.report(b)
	}
	small.reportFairness(b)

	for _, workers := range []int{1, 3} {
		fast := &paced{Limit: limiter.Limit{Rate: 1000, Burst: 1000}, workers: workers, lasts: 30 * time.Second, tolerance: 0.01}
		fast.start(b)
		fast.report(b)
	}
}

func (c *paced) reportFairness(b *testing.B) {
	// A message whose lease expires goes to the retry topic. So do the messages that are returned when the window
	// closes.
	outlived := 0
	run, _ := c.finish(b)
	for _, m := range c.pipe.From.Read(b, "%RETRY%"+c.pipe.Group+"_"+c.pipe.Buffer) {
		if m.Arrived.After(c.opening.Opens.Add(rig.Invisible)) && m.Arrived.Before(c.opening.Closes) {
			outlived++
		}
	}
	var (
		shares  []int
		longest time.Duration
	)
	for _, worker := range c.processes {
		own := run.By(worker.PID)
		shares, longest = append(shares, len(own.Arrived)), max(longest, own.LongestGap(c.opening.Opens, c.opening.Closes))
	}
	name := fmt.Sprintf("%g msg/s over %d lanes", c.Rate, c.workers)
	note(b, name+": sends of each", "%v", shares)
	under(b, name+": longest wait of a lane", longest, rig.Invisible)
	rig.Record(b, rig.Figure{Measure: name + ": messages that outlived a lease", Value: fmt.Sprint(outlived), Target: "0", Met: outlived == 0})
}

func BenchmarkStrictRate(b *testing.B) {
	for _, workers := range []int{1, 3} {
		c := &paced{Limit: limiter.PerSecond(500), workers: workers, lasts: 20 * time.Second, tolerance: 0.03}
		c.start(b)
		c.report(b)
	}
}
