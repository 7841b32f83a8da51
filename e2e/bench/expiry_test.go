package bench

import (
	"strconv"
	"testing"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// BenchmarkExpired measures how long dead-lettering a stale backlog delays the fresh messages behind it.
func BenchmarkExpired(b *testing.B) {
	const stale = 50_000
	s, kafka := rig.NewSite(b), testenv.Kafka(b)
	p, dead := rig.NewPipe(b, kafka, false), kafka.Topic(b, false)
	p.TopLevel = "expiry: {field: until}\ndead_letter_topic: " + dead
	past := strconv.FormatInt(time.Now().Unix()-1, 10)
	p.Publish(stale, func(_ int, m *testenv.Stored) { m.Properties["until"] = past })
	p.Publish(20, nil)
	opening := rig.Opening(10*time.Second, time.Hour)
	s.Save(p, rig.Between("1", opening, "local", "rate: 2"))
	s.Start("run")
	s.Await("all have expired", func(status status.Scheduler) bool { return status.Counts.Expired >= stale })
	p.AwaitArrivals(20)

	// At 2 msg/s, with a burst of 2, the last of 20 messages would leave after 9 seconds.
	sends := sendsOf(p)
	delay := sends[len(sends)-1].Sub(opening.Opens) - 9*time.Second
	rig.Record(b, rig.Figure{Measure: "50,000 expired delay 20 fresh by", Value: delay.Round(time.Millisecond).String(), Target: "< 1m", Met: delay < time.Minute})
	letters := kafka.Count(b, dead)
	rig.Record(b, rig.Figure{Measure: "dead letters", Value: strconv.Itoa(letters), Target: "50000", Met: letters == stale})
}
