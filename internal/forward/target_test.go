package forward

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// targetWith returns a target of one part, and so many unordered messages that wait for it.
func targetWith(limits broker.SinkLimits, messages int) (*target, []*heldMessage) {
	h := newTarget(nil, limits, newQueue(false), &timing{maxBackoff: time.Minute, wake: noon.Add(time.Hour)})
	return h, h.queue.fill(h.whole, make([]string, messages)...)
}

// answer records a whole send of a waiting message, at noon. It reports whether the scheduler was throttled.
func (t *target) answer(m *heldMessage, err error) (throttlesAll bool) {
	batch := []*heldMessage{m}
	t.queue.activate(m)
	call := t.callBegan(batch, 0, noon)
	call.began, call.ended = noon, noon
	t.callEnded(batch, []broker.Receipt{{Err: err}}, call)
	if err == nil {
		t.succeeded(m, call)
		t.queue.remove(m)
		return false
	}
	m.failures++
	throttlesAll = t.failed(m, failureOf(err, time.Hour), call)
	t.queue.putBack(m)
	return throttlesAll
}

func TestOnlyATargetThatRunsCodeIsNotBlamedForOneTimeout(t *testing.T) {
	for limits, blamed := range map[broker.SinkLimits]bool{{}: true, {MaxInFlight: 8}: true, {RunsCode: true}: false} {
		h, m := targetWith(limits, 1)
		h.answer(m[0], errTimeout)
		require.Equal(t, blamed, h.failing(), "%+v", limits)
	}
}

func TestAStreakOfDifferentMessagesBlamesTheTargetUntilOneArrives(t *testing.T) {
	h, messages := targetWith(broker.SinkLimits{}, failingStreak)
	for _, m := range messages {
		require.False(t, h.failing())
		h.answer(m, err500)
	}
	require.True(t, h.failing())
	h.answer(messages[0], nil)
	require.False(t, h.failing())
	require.Empty(t, h.troubled)
	require.Zero(t, h.sends)
}

func TestAProbeIsTheLeastTriedMessageAndWaitsForItsBackOff(t *testing.T) {
	h, m := targetWith(broker.SinkLimits{}, 3)
	require.Nil(t, h.dueProbe(anyMessage, noon), "a healthy target needs no probe")
	h.answer(m[0], errTimeout)
	require.Same(t, m[1], h.dueProbe(anyMessage, noon))

	h.answer(m[1], errTimeout)
	require.Nil(t, h.dueProbe(anyMessage, noon))
	require.Equal(t, noon.Add(firstBackoff), h.timing.wake)
	require.Same(t, m[2], h.dueProbe(anyMessage, h.timing.wake))
}

func TestAThrottleSlowsTheSchedulerOfAnyLimitedSink(t *testing.T) {
	pause := &broker.ThrottledError{RetryAfter: time.Second}
	for limits, want := range map[broker.SinkLimits]bool{{}: false, {MaxInFlight: 8}: true} {
		h, m := targetWith(limits, 1)
		require.Equal(t, want, h.answer(m[0], pause), "%+v", limits)
		require.Equal(t, want, h.waitsForThrottle(noon.Add(time.Second), noon), "%+v", limits)
	}
}

func TestAThrottleThatNamesNoTimeNeedsASecond(t *testing.T) {
	h, m := targetWith(broker.SinkLimits{RunsCode: true}, 2)
	require.False(t, h.answer(m[0], new(broker.ThrottledError)))
	require.True(t, h.answer(m[1], new(broker.ThrottledError)))
}

func TestAMessageIsGivenUpOnlyWhileOthersArrive(t *testing.T) {
	h, m := targetWith(broker.SinkLimits{}, 3)
	r := retries{maxAttempts: 2, queue: h.queue, target: h, timing: h.timing}
	for range 3 {
		h.answer(m[0], err500)
	}
	require.NoError(t, r.reasonToGiveUp(m[0]))
	h.answer(m[1], nil)
	h.answer(m[0], err500)
	require.EqualError(t, r.reasonToGiveUp(m[0]), "failed 4 times while other messages were sent: 500")

	r.skip = []string{m[2].ID}
	h.answer(m[2], err500)
	require.EqualError(t, r.reasonToGiveUp(m[2]), "skipped by an operator: 500")
}
