package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// byTag is a world's sink as one that routes a message to the part that its tag names.
type byTag struct{ *world }

func (byTag) Route(m *broker.Message) string { return m.Tag }

// inParts spreads the backlog over the parts in turn.
func (w *world) inParts(names ...string) {
	w.Sink = byTag{w}
	for i, d := range w.backlog {
		d.Tag = names[i%len(names)]
	}
}

// sickUntil makes the part named "sick" answer with err until so long after the opening.
func (w *world) sickUntil(mended time.Duration, err error) {
	w.respond = func(m *broker.Message) error {
		if m.Tag == "sick" && time.Since(w.Opens) < mended {
			return err
		}
		return nil
	}
}

// readingAt returns a function that gives the meter's reading from so long after the opening.
func (w *world) readingAt(after time.Duration) func() report.Reading {
	taken := make(chan report.Reading, 1)
	time.AfterFunc(time.Until(w.Opens.Add(after)), func() { taken <- w.Meter.Read() })
	return sync.OnceValue(func() report.Reading { return <-taken })
}

func TestASickPartHoldsUpOnlyItsOwnMessages(t *testing.T) {
	for _, layout := range []string{"no order", "groups", "partitions in batches"} {
		t.Run(layout, func(t *testing.T) {
			inWorld(t, 900, func(w *world) {
				w.inParts("sick", "well")
				switch layout {
				case "groups":
					for i, d := range w.backlog {
						d.OrderKey = fmt.Sprint(i % 40)
					}
				case "partitions in batches":
					w.inBatchesOfPartitions(2)
				}
				w.limit(20, 20)
				w.MaxAttempts = 2
				w.sickUntil(21*time.Second, errors.New("too few replicas")) // It could be taken for a message's own fault.
				meanwhile := w.readingAt(20 * time.Second)
				require.NoError(t, w.Run(w.t.Context()))

				reading := meanwhile()
				require.InDelta(t, 400, reading.Counts.Forwarded, 20, "the healthy part gets the rate")
				require.Equal(t, report.Degraded, reading.State)
				require.Len(t, reading.Faults, 1)
				require.Regexp(t, `^target, sick \(4\d\d held\): too few replicas$`, reading.Faults[0].String())
				require.Empty(t, w.rejected)
				require.Len(t, w.acked, 900)
				require.Empty(t, w.Meter.Read().Faults)
				w.requireRateKept()
				w.requireOrderKept()
			})
		})
	}
}

func (w *world) requireOrderKept() {
	last := make(map[string]int)
	for _, m := range w.delivered {
		n, _ := strconv.Atoi(m.ID)
		require.True(w.t, m.Order() == "" || n >= last[m.Order()], "message %d came after %d", n, last[m.Order()])
		last[m.Order()] = n
	}
}

func TestHealthyMessagesAreFoundBehindARunOfHeldOnes(t *testing.T) {
	inWorld(t, 200, func(w *world) {
		w.inParts(slices.Concat(slices.Repeat([]string{"sick"}, 50), make([]string, 150))...)
		w.limit(10, 10)
		w.sickUntil(time.Hour, broker.ErrUnavailable)
		soon, later := w.readingAt(17*time.Second), w.readingAt(50*time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		require.EqualValues(t, 150, soon().Counts.Forwarded)
		reading := later()
		require.Equal(t, report.Degraded, reading.State)
		require.Equal(t, 50, reading.Faults[0].Held)
	})
}

func TestAPartThatWorksShowsThatTheWholeTargetDoesNotFail(t *testing.T) {
	inWorld(t, 2000, func(w *world) {
		w.inParts("a", "b")
		w.backlog[0].Tag = ""
		w.limit(20, 1)
		answers := []error{broker.ErrUnavailable, broker.ErrRefused}
		w.respond = func(m *broker.Message) (err error) {
			if m.Tag == "" {
				err, answers = answers[0], answers[1:]
			}
			return err
		}
		meanwhile := w.readingAt(30 * time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		require.Len(t, w.rejected, 1)
		require.Equal(t, report.Forwarding, meanwhile().State)
	})
}

func TestAPartThatHangsDoesNotTakeTheSendsOfOthers(t *testing.T) {
	inWorld(t, 1000, func(w *world) {
		w.inParts("hung", "well")
		w.limit(100, 100)
		w.respond = func(m *broker.Message) error {
			if m.Tag == "hung" {
				time.Sleep(callTimeout)
			}
			return nil
		}
		beforeAnyTimeout := w.readingAt(10 * time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		require.EqualValues(t, 500, beforeAnyTimeout().Counts.Forwarded)
	})
}

// returning is a world whose broker delivers a deferred message again.
type returning struct {
	*world
	deferrals atomic.Int64
}

func (r *returning) Defer(_ context.Context, d *broker.Delivery, until time.Time) error {
	r.deferrals.Add(1)
	time.AfterFunc(time.Until(until), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.backlog = append(slices.Clip(r.backlog), d)
	})
	return nil
}

func TestHeldMessagesThatNeedNoOrderMakeRoomForOthers(t *testing.T) {
	inWorld(t, 6000, func(w *world) {
		w.Source = &returning{world: w}
		w.inParts("sick", "sick", "well")
		for i := 0; i < len(w.backlog); i += 3 {
			w.backlog[i].OrderKey, w.backlog[i].OrderNotKept = fmt.Sprint(i%100), true
		}
		w.limit(200, 200)
		w.Closes = w.Opens.Add(2 * time.Minute)
		w.sickUntil(20*time.Second, broker.ErrUnavailable)
		meanwhile := w.readingAt(11 * time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		require.EqualValues(t, 2000, meanwhile().Counts.Forwarded)
		require.Len(t, w.acked, 6000)
	})
}

func TestATargetWhosePartsAllFailIsFailingAndIsNotSpunThrough(t *testing.T) {
	inWorld(t, 20_000, func(w *world) {
		source := &returning{world: w}
		w.Source = source
		w.inParts("a", "b")
		w.limit(100, 100)
		w.respond = func(*broker.Message) error { return broker.ErrUnavailable }
		meanwhile := w.readingAt(30 * time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		require.Equal(t, report.TargetFailing, meanwhile().State)
		require.LessOrEqual(t, source.deferrals.Load(), int64(61))
		require.LessOrEqual(t, w.received, maxInFlight+61)
		require.Less(t, len(w.sends), 200, "probes back off")
	})
}

func TestProbesLeaveALowRateToHealthyParts(t *testing.T) {
	inWorld(t, 900, func(w *world) {
		w.inParts("1", "2", "3", "4", "5", "well")
		w.limit(2, 1)
		w.respond = func(m *broker.Message) error { return map[bool]error{true: broker.ErrUnavailable}[m.Tag != "well"] }
		require.NoError(t, w.Run(w.t.Context()))
		require.Greater(t, len(w.delivered), 90) // of 120 tokens
	})
}

func TestABadMessageIsStillDeadLetteredWhileItsPartWorks(t *testing.T) {
	inWorld(t, 400, func(w *world) {
		w.inParts("a", "b")
		w.limit(10, 1)
		w.respond = func(m *broker.Message) error { return map[bool]error{true: errors.New("odd")}[m.ID == "2"] }
		require.NoError(t, w.Run(w.t.Context()))
		require.Len(t, w.acked, 399)
		require.Contains(t, w.rejected["2"], "while other messages were sent")
	})
}

// The target is like a proxy that takes sixteen queues in turn, of which eight are on a sick broker.
func TestATargetThatFailsEveryOtherRunOfSendsKeepsHalfTheRate(t *testing.T) {
	inWorld(t, 6000, func(w *world) {
		w.limit(100, 1)
		var turn atomic.Int64
		w.respond = func(*broker.Message) error { return map[bool]error{true: broker.ErrUnavailable}[turn.Add(1)%16 < 8] }
		require.NoError(t, w.Run(w.t.Context()))
		require.Greater(t, len(w.delivered), 2700)
		require.Empty(t, w.rejected)
	})
}

func TestASickPartDoesNotKeepThePortionFromOthers(t *testing.T) {
	inWorld(t, 500, func(w *world) {
		w.inParts("well", "well", "sick")
		w.limit(10, 1)
		w.Portion = 50
		w.sickUntil(time.Hour, broker.ErrUnavailable)
		require.NoError(t, w.Run(w.t.Context()))
		require.Less(t, time.Since(w.Opens), 10*time.Second, "the lane ends, so that the next gets a portion")
		require.Greater(t, len(w.delivered), 45)
		require.EqualValues(t, 50, w.Meter.Read().Spent)
	})
}

// ailing is a world whose buffer has a partition that cannot be read, and no place for dead letters.
type ailing struct{ *world }

func (ailing) Faults() []broker.Fault {
	return []broker.Fault{{Part: "partition 2", Err: errors.New("it has no leader")}}
}

func (ailing) Reject(context.Context, *broker.Delivery, string) (string, error) {
	return "", errors.New("there is no dead_letter_topic")
}

func TestAFaultOfTheBufferIsShown(t *testing.T) {
	inWorld(t, 10, func(w *world) {
		w.Source = ailing{w}
		meanwhile := w.readingAt(10 * time.Second)
		require.NoError(t, w.Run(w.t.Context()))
		reading := meanwhile()
		require.Equal(t, report.Degraded, reading.State)
		require.Equal(t, []report.PartFault{{Side: report.SideBuffer, Part: "partition 2", Error: "it has no leader"}}, reading.Faults)
	})
}

func TestAStuckMessageDoesNotRestartTheWarmUp(t *testing.T) {
	inWorld(t, 5000, func(w *world) {
		w.Source = ailing{w}
		w.backlog[0].Defect = errors.New("undecodable")
		w.limit(50, 5)
		w.WarmUp = 10 * time.Second
		require.NoError(t, w.Run(w.t.Context()))
		require.InDelta(t, 20*50, w.sendsIn(40*time.Second, time.Minute), 2)
	})
}

// shortBatches is a sink that forgets its receipts.
type shortBatches struct{ *world }

func (shortBatches) SendBatch(context.Context, []*broker.Message) []broker.Receipt { return nil }

func TestAFaultyPlugInEndsItsLaneWithTheReason(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		`^panic in .+\.func\d.*, line \d+, with a value of type string$`: func(w *world) {
			w.respond = func(m *broker.Message) error {
				if m.ID == "20" {
					panic("a secret body")
				}
				return nil
			}
		},
		`^panic in .+: runtime error: index out of range`: func(w *world) {
			w.Limiter = limiter.Func(func(_ context.Context, _ limiter.Limit, want int) (limiter.Grant, error) {
				return []limiter.Grant{}[want], nil
			})
		},
		`^the sink returned 0 receipts for \d+ messages$`: func(w *world) { w.Sink = shortBatches{w} },
	} {
		inWorld(t, 100, func(w *world) {
			w.limit(10, 10)
			spoil(w)
			err := w.Run(w.t.Context())
			require.Error(t, err)
			require.Regexp(t, want, err.Error())
			require.Less(t, time.Since(w.Opens), 10*time.Second)
			require.Len(t, w.acked, len(w.delivered), "what was sent is still acknowledged")
			require.Empty(t, w.rejected)
		})
	}
}
