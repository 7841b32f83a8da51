package pace

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Metric is the Law that keeps a number under Max, where that number rises with the scheduler's rate.
//
// It moves in steps. Each step multiplies the rate by how far the value is from its target, and then waits until the
// value can show the effect. For a load that is proportional to the rate, one step is enough. Each time that a step
// overshoots, the following ones are smaller and further apart. So the rate also settles if the load is steep, or if the
// delay is longer than was said.
type Metric struct {
	Max float64
	// Delay is how long the value takes to show a change of the rate in full.
	Delay time.Duration
	// WindowRate is the ceiling. MinRate is the trickle that is always let through, because a metric of latency or of
	// errors has no samples without traffic, and would never recover.
	WindowRate, MinRate float64
	Read                func(context.Context) (float64, error)
}

const (
	// The law aims at metricTarget times Max, and leaves the rate alone while the value is within deadBand of that.
	metricTarget, deadBand = 0.96, 0.015
	// startShare is the part of the window's rate with which an opening begins.
	startShare = 0.1
	// A step at most doubles the rate, or cuts it to a quarter.
	largestRaise, deepestCut = 2, 0.25
	smallestGain             = 1.0 / 16
	// longestWait is how many times the Delay a step waits for its effect, at most.
	longestWait = 3
	// Below farOver, a factor means that the value is far over its max.
	farOver = 0.7
	// inUse is the part of the rate that the lanes must have sent for the rate to be what limited them.
	inUse = 0.7
)

// metricMemory describes the last step.
type metricMemory struct {
	Rate float64 `json:"rate"`
	// From is the rate that the step started from.
	From float64 `json:"from"`
	// Direction is 1 for a raise, -1 for a cut, and 0 if the rate was left alone.
	Direction int `json:"direction"`
	// Gain is the power to which a step raises its factor, from smallestGain to 1.
	Gain float64   `json:"gain"`
	At   time.Time `json:"at"`
	// Sent is the traffic's count at that time.
	Sent float64 `json:"sent"`
}

func (l Metric) describe() description {
	interval := min(max(l.Delay/8, 500*time.Millisecond), 5*time.Second)
	return description{kind: report.KindPrometheus, subject: "the query's value", interval: interval}
}

func (l Metric) step(ctx context.Context, t traffic, m *memory) (report.Verdict, error) {
	value, err := l.Read(ctx)
	if err != nil {
		return report.Verdict{}, err
	}
	m.Metric = l.next(m.Metric, value, t, time.Now())
	rate := m.Metric.Rate
	return report.Verdict{
		Rate: &rate, Value: &value, Max: l.Max, Held: rate <= l.MinRate && value > metricTarget*l.Max,
		Reason: fmt.Sprintf("the query gives %s of %s", report.Figure(value), report.Figure(l.Max)),
	}, nil
}

func (l Metric) next(last metricMemory, value float64, t traffic, now time.Time) metricMemory {
	// factor is what the rate would have to be multiplied by, if the value were proportional to it.
	factor := metricTarget * l.Max / max(value, l.Max/1e6)
	waited := now.Sub(last.At)
	tooSoon := waited.Seconds() < l.Delay.Seconds()*min(1/last.Gain, longestWait)
	switch {
	case last.At.IsZero():
		start := l.WindowRate * startShare
		if factor < 1 {
			start = 0
		}
		return metricMemory{Rate: l.clamp(start), Gain: 1, At: now, Sent: t.Sent}
	case t.afterGap: // The flow may have been held, so the value says nothing of the rate.
		return metricMemory{Rate: l.clamp(last.Rate), Gain: last.Gain, At: now, Sent: t.Sent}
	case tooSoon && value <= l.Max:
		return last
	case tooSoon && last.Direction < 0 && (waited < l.Delay || factor >= farOver):
		// The value still shows the overload that the last cut has answered. A second cut would count it twice, so
		// that cut is only made deeper if the value has risen.
		last.Rate = min(last.Rate, l.clamp(last.From*cutBy(factor, last.Gain)))
		return last
	}

	sentRate := (t.Sent - last.Sent) / waited.Seconds()
	// At a trickle, less than one message may be due between two steps.
	limiting := sentRate+1/waited.Seconds() >= inUse*last.Rate
	step := metricMemory{Rate: last.Rate, From: last.Rate, At: now, Sent: t.Sent}
	if !limiting {
		step.From = sentRate
	}
	switch {
	case factor < 1-deadBand:
		step.Direction = -1
		step.Gain = last.gainFor(step.Direction)
		if factor < farOver && last.Direction <= 0 {
			step.Gain = 1 // No raise has caused this, so it is no overshoot. The downstream has changed.
		}
		step.Rate = l.clamp(step.From * cutBy(factor, step.Gain))
	case factor > 1+deadBand && limiting:
		step.Direction = 1
		step.Gain = last.gainFor(step.Direction)
		// A trickle may go straight back to the rate of an opening.
		largest := max(largestRaise, l.WindowRate*startShare/last.Rate)
		step.Rate = l.clamp(last.Rate * math.Pow(min(factor, largest), step.Gain))
	default:
		step.Gain = last.gainFor(0)
	}
	if step.Rate == last.Rate {
		step.Direction = 0 // The rate is at one of its bounds, so the next step cannot be an overshoot.
	}
	return step
}

func cutBy(factor, gain float64) float64 { return math.Pow(max(factor, deepestCut), gain) }

func (l Metric) clamp(rate float64) float64 { return min(max(rate, l.MinRate), l.WindowRate) }

// gainFor returns the gain for the step that follows m. It halves when the direction turns, and otherwise grows back.
func (m metricMemory) gainFor(direction int) float64 {
	if direction*m.Direction < 0 {
		return max(m.Gain/2, smallestGain)
	}
	return min(m.Gain*1.25, 1)
}
