package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/bufferbridge/bufferbridge/activities"
)

// spreader spreads lanes over workers. Temporal gives a lane to the worker whose poll has waited longest. So a worker
// polls for one activity at a time, and the more activities it runs, the longer it delays its next poll.
//
// It sets no limit on activities. Lanes last for hours, so a lane that was queued behind a limit would starve.
type spreader struct {
	interceptor.WorkerInterceptorBase

	// reductions carries the time by which the latest activity shortens the current delay.
	reductions chan time.Duration
	// after, unless nil, puts off the first poll until it is closed.
	after <-chan struct{}
}

func newSpreader() *spreader { return &spreader{reductions: make(chan time.Duration, 1)} }

// maxPollDelay bounds how long spreading keeps a lane queued.
const maxPollDelay = 600 * time.Millisecond

// pollDelay is 100 ms for a worker with one activity, and half of maxPollDelay for a worker with five.
func pollDelay(running int) time.Duration {
	return maxPollDelay * time.Duration(running) / time.Duration(running+5)
}

// ReserveSlot is called before each poll, just as the previous poll's activity begins.
func (s *spreader) ReserveSlot(ctx context.Context, info worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	if s.after != nil {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.after:
		}
	}
	until := time.Now().Add(pollDelay(info.NumIssuedSlots()))
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case reduction := <-s.reductions:
			until = until.Add(-reduction)
		case <-time.After(time.Until(until)):
			return new(worker.SlotPermit), nil
		}
	}
}

// TryReserveSlot always refuses. Otherwise Temporal would give the worker that runs a workflow all of its lanes.
func (*spreader) TryReserveSlot(worker.SlotReservationInfo) *worker.SlotPermit { return nil }

func (*spreader) MarkSlotUsed(worker.SlotMarkUsedInfo) {}
func (*spreader) ReleaseSlot(worker.SlotReleaseInfo)   {}
func (*spreader) MaxSlots() int                        { return 0 }

// InterceptActivity shortens the delay by the time for which the new lane was queued. Other workers had that time to
// take it, and the lanes behind it have waited as long.
func (s *spreader) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	info := activity.GetInfo(ctx)
	switch info.ActivityType.Name {
	case activities.ForwardName:
		s.shortenDelay(info.StartedTime.Sub(info.ScheduledTime))
	case activities.PrepareName:
		s.shortenDelay(maxPollDelay) // It ends soon, so it hardly matters which worker runs it.
	}
	return next
}

func (s *spreader) shortenDelay(d time.Duration) {
	select {
	case s.reductions <- d:
	default:
	}
}

// tuner is the SDK's default, with s for the activities.
func (s *spreader) tuner() (worker.WorkerTuner, error) {
	stock, err := worker.NewFixedSizeTuner(worker.FixedSizeTunerOptions{})
	if err != nil {
		return nil, err
	}
	return worker.NewCompositeTuner(worker.CompositeTunerOptions{
		ActivitySlotSupplier:        s,
		WorkflowSlotSupplier:        stock.GetWorkflowTaskSlotSupplier(),
		LocalActivitySlotSupplier:   stock.GetLocalActivitySlotSupplier(),
		NexusSlotSupplier:           stock.GetNexusSlotSupplier(),
		SessionActivitySlotSupplier: stock.GetSessionActivitySlotSupplier(),
	})
}
