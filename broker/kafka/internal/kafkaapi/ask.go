package kafkaapi

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// brokerTimeout is how long one broker has to answer before the call goes on without it.
const brokerTimeout = 4 * time.Second

// ask makes one request, and returns within brokerTimeout. A context alone cannot guarantee that, because the client
// ignores the context while it connects to a broker that accepts the connection and never responds.
func ask[R kmsg.Response](ctx context.Context, to kmsg.Requestor, request kmsg.Request) (answer R, err error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	type result struct {
		answer kmsg.Response
		err    error
	}
	done := make(chan result, 1)
	go func() {
		answer, err := to.Request(ctx, request)
		done <- result{answer, err}
	}()
	select {
	case <-ctx.Done():
		return answer, ctx.Err()
	case r := <-done:
		answer, _ = r.answer.(R)
		return answer, r.err
	}
}

// Stable reports whether a group has members and is not rebalancing.
func Stable(ctx context.Context, admin *kadm.Client, group string) (bool, error) {
	groups, err := askCoordinator(ctx, func() (kadm.DescribedGroups, error) { return admin.DescribeGroups(ctx, group) })
	return groups[group].State == "Stable", err
}

// committedBy returns a group's committed offsets. It returns none for a group that the cluster does not know.
func committedBy(ctx context.Context, admin *kadm.Client, group string) (kadm.OffsetResponses, error) {
	committed, err := askCoordinator(ctx, func() (kadm.OffsetResponses, error) { return admin.FetchOffsets(ctx, group) })
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	return committed, err
}

// askCoordinator retries a request until the group has a coordinator, because the client does not wait for one. A new
// cluster has no coordinator until it is first asked for one. There is also none for a moment after a broker restarts.
func askCoordinator[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		answer, err := ask()
		cause := err
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
			cause = shards.Errs[0].Err
		}
		if kerr.IsRetriable(cause) {
			return answer, err
		}
		return answer, backoff.Permanent(err)
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(4*time.Second))
}
