package activities

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

func TestADayStaysInTheHeartbeatsUntilTheWorkflowHasIt(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		const day = 3 * time.Hour
		start := time.Now()
		reported := make(chan Tally, 10)
		meter := new(forward.Meter)
		tallier := &tallier{
			meter: meter, current: Tally{Since: start},
			endOfDay:    func(since time.Time) time.Time { return since.Add(day) },
			readBacklog: func(context.Context) *int64 { return new(int64(9)) },
			record: func(_ context.Context, tally Tally) error {
				if time.Since(start) < 2*day {
					return errors.New("Temporal is down")
				}
				reported <- tally
				return nil
			},
		}
		go tallier.run(t.Context())
		meter.Add(report.Counts{Forwarded: 5})
		meter.SetState(report.TargetFailing)
		time.Sleep(time.Minute + time.Millisecond)
		meter.SetState(report.Forwarding)
		time.Sleep(day)
		meter.Add(report.Counts{Forwarded: 2, Expired: 1})

		first := Tally{
			Since: start, Until: start.Add(day), Outcomes: Outcomes{Forwarded: 5},
			Held: map[HoldCause]float64{HeldByTarget: 60}, BacklogLeft: new(int64(9)),
		}
		require.Equal(t, []Tally{first, {Since: start.Add(day), Until: time.Now(), Outcomes: Outcomes{Forwarded: 2, Expired: 1}}}, tallier.tallies())

		time.Sleep(day)
		require.Equal(t, first, <-reported)
		require.Equal(t, Outcomes{Forwarded: 2, Expired: 1}, (<-reported).Outcomes)
		require.Len(t, tallier.tallies(), 1)
	})
}
