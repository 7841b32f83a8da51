package chaos

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestTouchingWindows(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "shared", lanes: 3, rate: 300, lasts: time.Minute})
	tr.hire()
	for o := rig.Opening(7*time.Second, 4*time.Second); len(f.openings) <= 10; o.Opens, o.Closes = o.Closes, o.Closes.Add(4*time.Second) {
		f.openings = append(f.openings, o)
	}
	f.openings[10].Closes = f.openings[10].Opens.Add(time.Hour)
	tr.apply()

	tr.judgeExactlyOnce()
	var longest time.Duration
	for _, o := range f.openings[1:] {
		longest = max(longest, f.LongestGap(o.Opens.Add(-time.Second/2), o.Opens.Add(time.Second/2)))
	}
	tr.within("longest gap at ten handovers", longest, 250*time.Millisecond)
}

// footprint is what must not grow with the number of windows.
type footprint struct{ goroutines, sockets, events int }

// It runs alone, because it needs the whole machine.
func TestAThousandShortWindows(t *testing.T) {
	const schedulers, rounds, windowsInARound = 20, 5, 10
	tr := newTrial(t)
	var profiles []string
	for range 3 {
		profiles = append(profiles, testenv.FreeAddress(t))
		tr.workers = append(tr.workers, tr.Worker("--pprof-address", profiles[len(profiles)-1]))
	}
	temporal := tr.Client()
	measure := func() (f footprint) {
		for i, worker := range tr.workers {
			f.goroutines += goroutines(t, profiles[i])
			f.sockets += worker.Usage().Sockets
		}
		for _, flow := range tr.flows {
			description, err := temporal.DescribeWorkflowExecution(t.Context(), workflows.ID(flow.scheduler), "")
			require.NoError(t, err)
			f.events = max(f.events, int(description.GetWorkflowExecutionInfo().GetHistoryLength()))
		}
		return f
	}

	// Windows of a second come in rounds, and the footprint is measured in the lull after each. A lull is
	// long enough for the RocketMQ clients to be stopped.
	const round = (3*windowsInARound + 39) * time.Second
	for i := range schedulers {
		f := tr.add(load{name: fmt.Sprint(i), lanes: 1, rate: 4, lasts: 110 * time.Second})
		f.shortOfCPU = true // Each second, seven lanes open, seven close, and seven more are prepared.
	}
	first := rig.Opening(12*time.Second, 0).Opens
	for n, f := range tr.flows {
		for i := range rounds * windowsInARound {
			opens := first.Add(time.Duration(i/windowsInARound)*round + time.Duration(i%windowsInARound*3+n%3)*time.Second)
			f.openings = append(f.openings, judge.Opening{Opens: opens, Closes: opens.Add(time.Second)})
		}
		// The last is for whatever remains.
		f.openings = append(f.openings, judge.Opening{Opens: first.Add(rounds * round), Closes: first.Add(rounds*round + time.Hour)})
	}
	tr.apply()
	var lulls []footprint
	for i := range rounds {
		sleepUntil(first.Add(time.Duration(i+1)*round - 7*time.Second))
		lulls = append(lulls, measure())
	}

	tr.judgeExactlyOnce()
	used := 0
	for _, f := range tr.flows {
		for _, o := range f.openings[:rounds*windowsInARound] {
			used += min(len(f.Sends(o.Opens, o.Closes)), 1)
		}
	}
	tr.expect("windows in which messages were sent", fmt.Sprint(used), "≥ 950", used >= 950)
	for name, of := range map[string]func(footprint) int{
		"goroutines":             func(f footprint) int { return f.goroutines },
		"sockets":                func(f footprint) int { return f.sockets },
		"longest history length": func(f footprint) int { return f.events },
	} {
		var series []int
		for _, lull := range lulls {
			series = append(series, of(lull))
		}
		rig.Record(t, rig.Figure{
			Measure: name + " after each 200", Value: fmt.Sprint(series), Target: "last ≤ 1.25 × the first two + 10",
			Met: series[rounds-1] <= max(series[0], series[1])*5/4+10,
		})
	}
}

func goroutines(t *testing.T, address string) (n int) {
	t.Helper()
	response, err := http.Get("http://" + address + "/debug/pprof/goroutine?debug=1")
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = fmt.Fscanf(response.Body, "goroutine profile: total %d", &n)
	require.NoError(t, err)
	return n
}
