package taskqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	activitypb "go.temporal.io/api/activity/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// maxPollerAge is how recently a worker must have polled to count as alive. A live worker polls every minute, and
// Temporal keeps listing a dead one for five minutes.
const maxPollerAge = 70 * time.Second

// Workers returns the sorted names of the workers that have recently polled for activities.
func (q Queue) Workers(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	queue, err := q.Client.DescribeTaskQueue(ctx, q.Name, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return nil, fmt.Errorf("list the workers: %w", err)
	}
	var names []string
	for _, poller := range queue.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < maxPollerAge {
			names = append(names, WorkerName(poller.GetIdentity()))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// WorkerName returns a worker's identity as pid@host.
func WorkerName(identity string) string { return strings.TrimSuffix(identity, "@") }

// TimeOutActivities has Temporal time out every started activity at once, instead of after the failover timeout.
// It is for a caller who knows that all workers have died, and has not yet started another.
func (q Queue) TimeOutActivities(ctx context.Context, namespace string) error {
	const runningOnly = true
	names, err := q.Names(ctx, runningOnly)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(MaxConcurrent)
	for _, name := range names {
		group.Go(func() error {
			err := q.timeOutActivitiesOf(ctx, namespace, name)
			if err != nil {
				return fmt.Errorf("scheduler %q: %w", name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// timeOutActivitiesOf shortens the heartbeat timeouts of one scheduler's activities. It does not fail them, because
// only a timeout gives the workflow the counts in the last heartbeat.
func (q Queue) timeOutActivitiesOf(ctx context.Context, namespace, name string) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	e, err := q.Describe(ctx, name)
	if err != nil {
		return err
	}
	for _, activity := range e.GetPendingActivities() {
		if activity.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED {
			continue
		}
		_, err := q.Client.WorkflowService().UpdateActivityOptions(ctx, &workflowservice.UpdateActivityOptionsRequest{
			Namespace:       namespace,
			Execution:       e.GetWorkflowExecutionInfo().GetExecution(),
			Activity:        &workflowservice.UpdateActivityOptionsRequest_Id{Id: activity.GetActivityId()},
			ActivityOptions: &activitypb.ActivityOptions{HeartbeatTimeout: durationpb.New(time.Second)},
			UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"heartbeat_timeout"}},
		})
		_, alreadyEnded := errors.AsType[*serviceerror.NotFound](err)
		if err != nil && !alreadyEnded {
			return err
		}
	}
	return nil
}
