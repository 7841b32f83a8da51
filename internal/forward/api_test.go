package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// api is a world whose target is a broker.Requester, and whose buffer is a broker.Replier.
type api struct {
	*world
	// answer decides a request. It may be nil, and is called with the lock held.
	answer func(numbers []int, e *broker.Exchange)
	// takes returns how long a request takes.
	takes func() time.Duration
	// replyErr may fail a reply.
	replyErr func(*broker.Message) error

	requests  [][]int
	confirmed map[int]int
	replies   []*broker.Message
}

func withAPI(t *testing.T, messages int, test func(*api)) {
	t.Helper()
	inWorld(t, messages, func(w *world) {
		a := &api{world: w, confirmed: make(map[int]int), takes: func() time.Duration { return 20 * time.Millisecond }}
		w.Source, w.Sink = apiBuffer{w, a}, a
		w.Board = new(pace.MemoryBoard)
		w.AnyBurst = true
		w.SinkLimits = endpointLimits(64, 30*time.Second)
		w.SinkLimits.DoubtRefusals = true
		test(a)
	})
}

type apiBuffer struct {
	broker.Source
	api *api
}

func (b apiBuffer) Reply(_ context.Context, _ string, reply *broker.Message) error {
	a := b.api
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Contains(a.acked, reply.SourceID()) {
		a.t.Errorf("message %s was acknowledged before its reply", reply.SourceID())
	}
	if a.replyErr != nil && a.replyErr(reply) != nil {
		return a.replyErr(reply)
	}
	a.replies = append(a.replies, reply)
	return nil
}

// Draft takes the tag for the destination.
func (*api) Draft(m *broker.Message) (broker.Draft, error) {
	if m.Tag == "lacks a field" {
		return broker.Draft{}, errors.New("there is no field body.id")
	}
	return broker.Draft{Message: m, Destination: m.Tag, Body: m.Body}, nil
}

func (a *api) Request(_ context.Context, drafts []broker.Draft) broker.Exchange {
	e := broker.Exchange{Receipts: make([]broker.Receipt, len(drafts))}
	var numbers []int
	for i, d := range drafts {
		n, _ := strconv.Atoi(d.Message.ID)
		numbers = append(numbers, n)
		e.Receipts[i].Response = &broker.Response{Status: 200, Body: []byte(`{"used": 10}`)}
		if d.Destination != drafts[0].Destination {
			a.t.Error("a request has several destinations")
		}
	}
	a.mu.Lock()
	a.requests = append(a.requests, numbers)
	a.sends = append(a.sends, slices.Repeat([]time.Time{time.Now()}, len(drafts))...)
	takes := a.takes()
	if a.answer != nil {
		a.answer(numbers, &e)
	}
	for i, receipt := range e.Receipts {
		if receipt.Err == nil {
			a.confirmed[numbers[i]]++
			a.delivered = append(a.delivered, drafts[i].Message)
		}
	}
	a.mu.Unlock()
	if !e.FailedWhole {
		time.Sleep(takes)
	}
	return e
}

func failWhole(e *broker.Exchange, err error) {
	e.FailedWhole = true
	for i := range e.Receipts {
		e.Receipts[i].Err = err
	}
}

func (a *api) inBatchesOf(size int) {
	a.SinkLimits.Batch = broker.Batch{MaxMessages: size, MaxBytes: 1 << 20, MaxWait: 50 * time.Millisecond}
}

func (a *api) run() {
	a.t.Helper()
	require.NoError(a.t, a.Run(a.t.Context()))
}

// runLanes runs several lanes that share the buffer. prepare may change each.
func (a *api) runLanes(lanes int, prepare func(*Lane)) {
	var all sync.WaitGroup
	for i := range lanes {
		lane := a.Lane
		lane.Index, lane.Lanes, lane.Meter = i, lanes, new(Meter)
		prepare(&lane)
		all.Go(func() { require.NoError(a.t, lane.Run(a.t.Context())) })
	}
	all.Wait()
}

func (a *api) requireConfirmedOnce(messages int) {
	a.t.Helper()
	require.Len(a.t, a.confirmed, messages)
	for n, times := range a.confirmed {
		require.Equal(a.t, 1, times, "message %d", n)
	}
	require.Len(a.t, a.acked, messages)
}

// readingAt returns the lane's reading at a time after it opens, once it has run.
func (a *api) readingAt(after time.Duration) func() report.Reading {
	reading := make(chan report.Reading, 1)
	time.AfterFunc(time.Until(a.Opens.Add(after)), func() { reading <- a.Meter.Read() })
	return sync.OnceValue(func() report.Reading { return <-reading })
}

var errBadRequest = fmt.Errorf("%w: 400", broker.ErrRefused)

func TestAMessageThatCannotBeDraftedIsADeadLetterAtOnce(t *testing.T) {
	for _, size := range []int{0, 10} {
		withAPI(t, 20, func(a *api) {
			a.inBatchesOf(size)
			a.backlog[7].Tag = "lacks a field"
			a.run()
			a.requireConfirmedOnce(19)
			require.Equal(t, map[string]string{"7": "there is no field body.id"}, a.rejected)
		})
	}
}

func TestOneBadMessageInARefusedBatchIsFoundInFifteenRequests(t *testing.T) {
	for bad := range 100 {
		withAPI(t, 100, func(a *api) {
			a.inBatchesOf(100)
			a.answer = func(numbers []int, e *broker.Exchange) {
				if slices.Contains(numbers, bad) {
					failWhole(e, errBadRequest)
				}
			}
			a.run()
			a.requireConfirmedOnce(99)
			require.Equal(t, map[string]string{strconv.Itoa(bad): errBadRequest.Error()}, a.rejected)
			require.LessOrEqual(t, len(a.requests), 15, "message %d", bad)
			require.Zero(t, a.Meter.Read().Counts.SendFailures)
		})
	}
}

func TestOnlyTheMessageThatBreaksItsBatchesIsDeadLettered(t *testing.T) {
	withAPI(t, 3000, func(a *api) {
		a.inBatchesOf(100)
		a.limit(100, 100)
		a.answer = func(numbers []int, e *broker.Exchange) {
			if slices.Contains(numbers, 42) {
				failWhole(e, errors.New("500"))
			}
		}
		a.run()
		a.requireConfirmedOnce(2999)
		require.Contains(t, a.rejected["42"], "while other messages were sent")
		a.requireRateKept()
	})
}

func TestAnOutageOfAnyKindDeadLettersNoBatch(t *testing.T) {
	for _, err := range []error{
		errBadRequest, errors.New("500"), broker.ErrUnavailable, broker.ErrUnconfirmed, &broker.ThrottledError{RetryAfter: time.Second},
	} {
		for _, messages := range []int{100, 2000} {
			withAPI(t, messages, func(a *api) {
				a.inBatchesOf(100)
				a.Closes = a.Opens.Add(10 * time.Minute)
				failed := 0
				a.answer = func(_ []int, e *broker.Exchange) {
					if time.Since(a.Opens) < time.Minute {
						failed++
						failWhole(e, err)
					}
				}
				a.run()
				require.Empty(t, a.rejected, "%v", err)
				a.requireConfirmedOnce(messages)
				require.Less(t, failed, 200, "%v", err)
			})
		}
	}
}

func TestABatchThatFailsOnceIsSentAgainAsItWas(t *testing.T) {
	withAPI(t, 30, func(a *api) {
		a.inBatchesOf(20)
		a.answer = func(_ []int, e *broker.Exchange) {
			if len(a.requests) == 1 {
				failWhole(e, broker.ErrUnavailable)
			}
		}
		a.run()
		a.requireConfirmedOnce(30)
		require.Len(t, a.requests, 3)
		require.Equal(t, a.requests[0], a.requests[2])
	})
}

func TestFailedItemsAloneAreSentAgainAndNoOrderIsBroken(t *testing.T) {
	for seed := range uint64(10) {
		withAPI(t, 2000, func(a *api) {
			random := rand.New(rand.NewPCG(seed, 0))
			a.inBatchesOf(50)
			a.MaxAttempts = 100
			a.Closes = a.Opens.Add(10 * time.Minute)
			for i, d := range a.backlog {
				d.OrderKey, d.Tag = fmt.Sprint(i%70), fmt.Sprint(i%70%3)
			}
			a.answer = func(numbers []int, e *broker.Exchange) {
				if random.IntN(20) == 0 {
					failWhole(e, errors.New("500"))
					return
				}
				for i, n := range numbers {
					if n == 1000 {
						e.Receipts[i].Err = errBadRequest
					} else if random.IntN(10) == 0 {
						e.Receipts[i].Err = errors.New("500")
					}
				}
			}
			a.run()
			a.requireConfirmedOnce(1999)
			require.Len(t, a.rejected, 1)
			last := make(map[string]int)
			for _, m := range a.delivered {
				n, _ := strconv.Atoi(m.ID)
				require.GreaterOrEqual(t, n, last[m.OrderKey], "seed %d", seed)
				last[m.OrderKey] = n
			}
		})
	}
}

func TestBatchesAreFullAndTheRateIsReachedAndKept(t *testing.T) {
	for _, c := range []struct {
		limit         limiter.Limit
		lanes, filled int
	}{
		{limiter.PerSecond(1.5), 1, 1}, {limiter.PerSecond(50), 1, 40}, {limiter.PerSecond(150), 1, 50}, {limiter.PerSecond(500), 1, 80},
		{limiter.PerSecond(600), 3, 60}, {limiter.Limit{Rate: 200, Burst: 40}, 1, 18},
	} {
		withAPI(t, int(c.limit.Rate*70), func(a *api) {
			a.inBatchesOf(100)
			a.Limit = c.limit
			a.runLanes(c.lanes, func(l *Lane) { l.Limiter = limiter.Lane(new(limiter.Local), l.Index, l.Lanes) })
			require.GreaterOrEqual(t, float64(len(a.sends)), 0.95*60*c.limit.Rate, "%+v", c)
			require.GreaterOrEqual(t, len(a.sends)/len(a.requests), c.filled, "%+v", c)
			if c.limit.Strict {
				require.LessOrEqual(t, judge.Busiest(a.sends, time.Second), c.limit.Peak(), "%+v", c)
			} else {
				require.LessOrEqual(t, judge.Busiest(a.sends, time.Second), int(c.limit.Rate+c.limit.Burst), "%+v", c)
			}
		})
	}
}

func TestABatchWaitsOnlyItsMaxWaitAndKeepsItsBytes(t *testing.T) {
	withAPI(t, 5, func(a *api) {
		a.SinkLimits.Batch = broker.Batch{MaxMessages: 100, MaxBytes: 10, MaxWait: 2 * time.Second}
		for i, size := range []int{4, 4, 30, 4, 4} {
			a.backlog[i].Body = make([]byte, size)
		}
		a.run()
		require.ElementsMatch(t, [][]int{{0, 1}, {2}, {3, 4}}, a.requests)
		require.WithinDuration(t, a.Opens, a.sends[2], 100*time.Millisecond)
		require.WithinDuration(t, a.Opens.Add(2*time.Second), a.sends[4], 100*time.Millisecond)
	})
}

func TestSlowAnswersKeepTheFullRateAndAreNoOutage(t *testing.T) {
	withAPI(t, 4000, func(a *api) {
		random := rand.New(rand.NewPCG(1, 0))
		a.SinkLimits = endpointLimits(512, 15*time.Minute)
		a.keepReplies()
		a.limit(5, 1)
		a.Closes = a.Opens.Add(10 * time.Minute)
		a.takes = func() time.Duration { return time.Duration(60+random.IntN(30)) * time.Second }
		a.answer = func(_ []int, e *broker.Exchange) {
			if random.IntN(20) == 0 {
				failWhole(e, broker.ErrUnavailable)
			}
		}
		early := a.readingAt(50 * time.Second)
		a.run()
		require.Equal(t, report.Forwarding, early().State)
		require.InDelta(t, 3000, len(a.sends), 5)
		a.requireConfirmedOnce(len(a.replies))
	})
}

func (a *api) keepReplies() { a.Replies = &Replies{Topic: "answers", Unwritten: new(Unwritten)} }

func headersOf(m *broker.Message) map[string]string {
	headers := make(map[string]string)
	for _, h := range m.Headers {
		headers[h.Name] = string(h.Value)
	}
	delete(headers, broker.DedupIDHeader)
	return headers
}

func TestEachLastAnswerIsWrittenWithItsMessagesIDsAndKeys(t *testing.T) {
	withAPI(t, 10, func(a *api) {
		a.keepReplies()
		a.limit(10, 1)
		asked := a.backlog[3]
		asked.Keys, asked.Tag, asked.OrderKey = []string{"k"}, "paid", "g"
		asked.Headers = []broker.Header{{Name: "job", Value: []byte("7")}, {Name: broker.ContentTypeHeader, Value: []byte("text/csv")}}
		a.answer = func(numbers []int, e *broker.Exchange) {
			if numbers[0] == 5 {
				failWhole(e, errBadRequest)
				e.Receipts[0].Response = &broker.Response{Status: 400, Body: []byte("no such model")}
			}
		}
		a.run()
		require.Len(t, a.replies, 10)
		require.EqualValues(t, 10, a.Meter.Read().Counts.Replies)
		reply := a.replies[3]
		require.Equal(t, map[string]string{
			"job": "7", broker.SourceIDHeader: "3", broker.ReplyToHeader: asked.DedupID(), broker.StatusHeader: "200", broker.OutcomeHeader: "sent",
		}, headersOf(reply))
		require.Equal(t, []string{`{"used": 10}`, "k", "paid", "g"}, []string{string(reply.Body), reply.Keys[0], reply.Tag, reply.OrderKey})

		dead := a.replies[slices.IndexFunc(a.replies, func(m *broker.Message) bool { return m.SourceID() == "5" })]
		require.Equal(t, "no such model", string(dead.Body))
		require.Subset(t, headersOf(dead), map[string]string{broker.StatusHeader: "400", broker.OutcomeHeader: "dead"})
	})
}

func TestAReplyThatCannotBeWrittenStopsTheRequestsAndRepeatsNone(t *testing.T) {
	withAPI(t, 200, func(a *api) {
		a.keepReplies()
		a.limit(10, 1)
		all := slices.Clone(a.backlog)
		mended := a.Closes.Add(30 * time.Second)
		a.replyErr = func(*broker.Message) error {
			if time.Since(a.Opens) > 5*time.Second && time.Now().Before(mended) {
				return broker.ErrUnavailable
			}
			return nil
		}
		during := a.readingAt(30 * time.Second)
		a.run()
		require.Equal(t, report.ReplyFailing, during().State)
		require.InDelta(t, 52, len(a.requests), 2)
		require.Greater(t, len(a.requests), len(a.replies))

		// The buffer gives the next lane what was not acknowledged.
		a.backlog = slices.DeleteFunc(all, func(d *broker.Delivery) bool { return slices.Contains(a.acked, d.ID) })
		a.Opens, a.Closes = time.Now(), time.Now().Add(2*time.Minute)
		a.run()
		a.requireConfirmedOnce(200)
		require.Len(t, a.replies, 200)
		require.Empty(t, a.Replies.Unwritten.replies)
	})
}

func TestAnAnswerThatIsTooLongForTheTopicIsCutAndMarked(t *testing.T) {
	withAPI(t, 1, func(a *api) {
		a.keepReplies()
		a.replyErr = func(m *broker.Message) error {
			if len(m.Body) > 5 {
				return broker.ErrRefused
			}
			return nil
		}
		a.run()
		a.requireConfirmedOnce(1)
		require.Equal(t, `{"u`, string(a.replies[0].Body))
		require.Equal(t, "true", headersOf(a.replies[0])[broker.PartialHeader])
		require.Contains(t, a.Meter.Read().LastError.Message, "too long for a reply")
	})
}

func TestALongMaxWaitDoesNotHoldUpABacklog(t *testing.T) {
	withAPI(t, 2000, func(a *api) {
		a.SinkLimits.Batch = broker.Batch{MaxMessages: 100, MaxBytes: 1 << 20, MaxWait: 10 * time.Second}
		a.Limiter, a.Limit = new(limiter.Local), limiter.PerSecond(20)
		a.run()
		require.Greater(t, len(a.sends), 1140)
	})
}

func TestAThrottledBatchStaysWhole(t *testing.T) {
	withAPI(t, 100, func(a *api) {
		a.inBatchesOf(100)
		a.answer = func(_ []int, e *broker.Exchange) {
			if len(a.requests) <= 3 {
				failWhole(e, &broker.ThrottledError{RetryAfter: 10 * time.Second})
			}
		}
		a.run()
		a.requireConfirmedOnce(100)
		require.Equal(t, a.requests[0], a.requests[1])
	})
}

func TestAThrottleDoesNotStopASlowTargetForAWholeAnswer(t *testing.T) {
	withAPI(t, 500, func(a *api) {
		a.SinkLimits = endpointLimits(512, 15*time.Minute)
		a.limit(5, 1)
		a.takes = func() time.Duration { return 5 * time.Minute }
		a.answer = func(_ []int, e *broker.Exchange) {
			if len(a.requests) == 20 {
				failWhole(e, &broker.ThrottledError{RetryAfter: time.Second})
			}
		}
		a.run()
		require.Greater(t, len(a.sends), 200)
	})
}

func TestADeadLetterWhoseReplyCannotBeWrittenIsNotSentAgain(t *testing.T) {
	withAPI(t, 20, func(a *api) {
		a.keepReplies()
		a.limit(10, 1)
		a.replyErr = func(m *broker.Message) error {
			if m.SourceID() == "5" && time.Since(a.Opens) < 30*time.Second {
				return broker.ErrUnavailable
			}
			return nil
		}
		a.answer = func(numbers []int, e *broker.Exchange) {
			if numbers[0] == 5 {
				failWhole(e, errBadRequest)
			}
		}
		a.run()
		require.Len(t, a.rejected, 1)
		require.Len(t, a.requests, 21)
	})
}

func TestAReplyLosesItsMessagesPropertiesIfTheTopicRefusesThem(t *testing.T) {
	withAPI(t, 1, func(a *api) {
		a.keepReplies()
		a.backlog[0].Headers = []broker.Header{{Name: "long"}}
		a.replyErr = func(m *broker.Message) error {
			if _, has := m.Header("long"); has {
				return broker.ErrRefused
			}
			return nil
		}
		a.run()
		a.requireConfirmedOnce(1)
		require.JSONEq(t, `{"used": 10}`, string(a.replies[0].Body))
		require.Equal(t, "true", headersOf(a.replies[0])[broker.PartialHeader])
	})
}
