package starter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
)

// pollerLife is how recently a worker must have asked for work to count. A live one asks every minute,
// and Temporal lists a dead one for five.
const pollerLife = 70 * time.Second

// Workers lists, in order, those that have lately asked for a lane.
func (s Starter) Workers(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	queue, err := s.Client.DescribeTaskQueue(ctx, s.TaskQueue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	if err != nil {
		return nil, fmt.Errorf("list the workers: %w", err)
	}
	var names []string
	for _, poller := range queue.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollerLife {
			names = append(names, workerName(poller.GetIdentity()))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// workerName is pid@host.
func workerName(identity string) string { return strings.TrimSuffix(identity, "@") }
