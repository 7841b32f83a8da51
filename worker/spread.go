package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"github.com/bufferbridge/bufferbridge/activities"
)

// spreader makes lanes spread over workers. Temporal gives a lane to whichever worker has been asking
// the longest; so a worker asks for one at a time, and the more it runs, the longer it waits before it
// asks again.
//
// It sets no limit. Lanes last for hours, so a limit would not queue them but starve them.
type spreader struct {
	interceptor.WorkerInterceptorBase

	// excused has how much of the wait the latest activity makes needless.
	excused chan time.Duration
}

func newSpreader() *spreader { return &spreader{excused: make(chan time.Duration, 1)} }

// longestHesitation bounds how long spreading keeps a lane queued.
const longestHesitation = 600 * time.Millisecond

// hesitation is 100 ms for a worker with one activity, and half the longest for one with five.
func hesitation(running int) time.Duration {
	return longestHesitation * time.Duration(running) / time.Duration(running+5)
}

// ReserveSlot is called before each poll, just as the previous poll's activity begins.
func (s *spreader) ReserveSlot(ctx context.Context, info worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	until := time.Now().Add(hesitation(info.NumIssuedSlots()))
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case excused := <-s.excused:
			until = until.Add(-excused)
		case <-time.After(time.Until(until)):
			return new(worker.SlotPermit), nil
		}
	}
}

// TryReserveSlot refuses, or the worker that runs a workflow would be handed all its lanes.
func (*spreader) TryReserveSlot(worker.SlotReservationInfo) *worker.SlotPermit { return nil }

func (*spreader) MarkSlotUsed(worker.SlotMarkUsedInfo) {}
func (*spreader) ReleaseSlot(worker.SlotReleaseInfo)   {}
func (*spreader) MaxSlots() int                        { return 0 }

// InterceptActivity is where an activity's age can be seen. The time for which a lane stood in the queue
// is time in which other workers could have taken it, and those behind it have stood there too.
func (s *spreader) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	switch info := activity.GetInfo(ctx); info.ActivityType.Name {
	case activities.ForwardName:
		s.excuse(info.StartedTime.Sub(info.ScheduledTime))
	case activities.PrepareName:
		s.excuse(longestHesitation) // It ends soon, so it matters little where.
	}
	return next
}

func (s *spreader) excuse(d time.Duration) {
	select {
	case s.excused <- d:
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
