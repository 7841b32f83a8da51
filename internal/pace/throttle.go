package pace

import (
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// throttle is the scheduler's response to the last time that its target asked it to slow down. The rate is a pure
// function of the time, so lanes that have the same throttle need no further agreement. The zero value limits nothing.
//
// The curve is like that of TCP's CUBIC. It climbs quickly at first, and flattens as it nears the rate that was too
// much. It stays there for a while, since each further throttling stops all lanes. Then it climbs ever faster, in case
// the target has recovered.
type throttle struct {
	// AskedAt is when the target asked for the pause.
	AskedAt time.Time
	// ResumeAt is when sends may begin again.
	ResumeAt time.Time
	// Floor is the rate at ResumeAt, and Ceiling is the rate at which the target throttled. Both are over all lanes.
	Floor, Ceiling float64
}

const (
	// climbTime is how long the rate takes from Floor to Ceiling.
	climbTime = 20 * time.Second
	// doublingTime is how long the rate then takes to double for the first time.
	doublingTime = 10 * time.Second
	// throttleLife is when the limit ends. By then the rate is 65,536 times the Ceiling.
	throttleLife = climbTime + 4*doublingTime

	// shortestPause lets the target's own bucket refill a little, if the target names no time.
	shortestPause = 250 * time.Millisecond
	// A target that throttles within farOffTime of a resume takes far less than the rate, which gets the deep cut.
	farOffTime        = 2 * time.Second
	deepCut, smallCut = 0.5, 0.85
	// lowestRate keeps probing a target whose limit is very low.
	lowestRate = 0.1
)

// rate returns the most messages a second that the lanes may send together, or 0 if there is no limit.
func (t throttle) rate(now time.Time) float64 {
	elapsed := max(now.Sub(t.ResumeAt), 0)
	switch {
	case elapsed >= throttleLife:
		return 0
	case elapsed < climbTime:
		left := 1 - elapsed.Seconds()/climbTime.Seconds()
		return t.Ceiling - (t.Ceiling-t.Floor)*left*left*left
	default:
		doublings := (elapsed - climbTime).Seconds() / doublingTime.Seconds()
		return t.Ceiling * math.Exp2(doublings*doublings)
	}
}

// cut returns the throttle that follows t, after the target has throttled the given rate.
func (t throttle) cut(rate float64, now, resumeAt time.Time) throttle {
	factor := smallCut
	if t.rate(now) == 0 || now.Sub(t.ResumeAt) < farOffTime {
		factor = deepCut
	}
	floor := max(rate*factor, lowestRate)
	return throttle{AskedAt: now, ResumeAt: resumeAt, Floor: floor, Ceiling: max(rate, floor)}
}

// throttling is the link for a target that can ask the scheduler to slow down.
type throttling struct {
	throttle
	maxRetryAfter time.Duration
	lanes         int

	// confirmedAt is when the target last confirmed one of this lane's sends.
	confirmedAt time.Time
	sends       rateMeter
}

func (t *throttling) verdict(now time.Time) report.Verdict {
	rate := t.rate(now)
	if rate == 0 {
		return report.Verdict{}
	}
	return report.Verdict{Kind: report.KindThrottling, Rate: new(rate), Reason: "the target has throttled the scheduler"}
}

// record notes that the target has throttled a send. The rate is what the lanes were allowed, or 0 for no limit.
func (t *throttling) record(began, now time.Time, retryAfter time.Duration, rate float64) {
	resumeAt := now.Add(max(min(retryAfter, t.maxRetryAfter), shortestPause))
	isKnown := began.Before(t.ResumeAt)
	// A target that confirms nothing is down. That says nothing of the rate that it takes when it is up.
	isDown := t.rate(now) > 0 && t.confirmedAt.Before(t.ResumeAt)
	if isKnown || isDown {
		t.merge(throttle{AskedAt: now, ResumeAt: resumeAt, Floor: t.Floor, Ceiling: t.Ceiling})
		return
	}
	// The lanes may have sent far less than they were allowed. The measure is rough, so it counts only if so.
	measured := t.sends.rate() * float64(t.lanes)
	if rate == 0 || measured < rate/2 {
		rate = measured
	}
	t.throttle = t.cut(rate, now, resumeAt)
}

// merge keeps the throttle that resumes last, so that lanes which have each made their own come to agree. It shortens
// a pause to this lane's maxRetryAfter, so an operator can end a long wait by lowering that.
func (t *throttling) merge(other throttle) {
	other.ResumeAt = window.Earlier(other.ResumeAt, other.AskedAt.Add(max(t.maxRetryAfter, shortestPause)))
	if other.ResumeAt.After(t.ResumeAt) {
		t.throttle = other
	}
}

// rateMeter measures a rate over the last second or two, or since the last pause.
type rateMeter struct {
	since, splitAt, lastAt time.Time
	count, countAtSplit    int
}

const meterPeriod = time.Second

func (m *rateMeter) add(n int, now time.Time) {
	switch {
	case now.Sub(m.lastAt) >= shortestPause:
		*m = rateMeter{since: now, splitAt: now}
	case now.Sub(m.splitAt) >= meterPeriod:
		m.since = m.splitAt
		m.splitAt = now
		m.count -= m.countAtSplit
		m.countAtSplit = m.count
	}
	m.count += n
	m.lastAt = now
}

// rate takes a burst to have lasted a tenth of a second.
func (m *rateMeter) rate() float64 {
	return float64(m.count) / max(m.lastAt.Sub(m.since), meterPeriod/10).Seconds()
}
