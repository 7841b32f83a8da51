package kafkaapi

import (
	"context"
	"time"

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
