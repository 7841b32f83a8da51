package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// BenchmarkReload changes a Kafka scheduler's rate under load, and reports the longest time with no arrival.
func BenchmarkReload(b *testing.B) {
	const reloads = 5
	for _, lanes := range []int{1, 3} {
		b.Run(fmt.Sprint(lanes, " lanes"), func(b *testing.B) {
			s, k := newSite(b), testenv.Kafka(b)
			p := rig.NewPipe(b, k, false)
			p.Target = k.TopicWith(b, 4, "message.timestamp.type", "LogAppendTime")
			p.TopLevel = fmt.Sprint("lanes: ", lanes)
			published := p.Publish(30_000, nil)
			s.Save(p, rig.AllDay("redis", "rate: 100, burst: 5"))
			run := s.Start("run")
			p.AwaitArrivals(200)
			for i := range reloads {
				s.Save(p, rig.AllDay("redis", fmt.Sprintf("rate: %d, burst: 5", 101+i)))
				s.Await("the change is in force", func(status status.Scheduler) bool { return status.Generation == 2+i })
				p.AwaitArrivals(p.Count() + 400)
			}
			run.Kill()

			var times []time.Time
			for _, m := range sound(b, p, published).Arrived {
				times = append(times, m.Arrived)
			}
			slices.SortFunc(times, time.Time.Compare)
			var gaps []time.Duration
			for i := range len(times) - 1 {
				gaps = append(gaps, times[i+1].Sub(times[i]))
			}
			slices.Sort(gaps)
			b.Log("the longest gaps:", gaps[len(gaps)-2*reloads:])
			under(b, fmt.Sprintf("the longest gap in %d reloads, with lanes: %d", reloads, lanes), slices.Max(gaps), time.Second)
		})
	}
}
