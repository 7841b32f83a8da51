package taskqueue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	sdklog "go.temporal.io/sdk/log"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
)

const dialTimeout = 4 * time.Second

// Dial connects to Temporal, and makes sure that the namespace is there.
func Dial(ctx context.Context, options client.Options, log *slog.Logger) (client.Client, error) {
	options.HostPort = cmp.Or(options.HostPort, client.DefaultHostPort)
	options.Logger = sdklog.NewStructuredLogger(slog.New(warningsOnly{log.Handler()}))
	options.Interceptors = []interceptor.ClientInterceptor{new(actorInterceptor)}
	options.ConnectionOptions.DialOptions = []grpc.DialOption{
		// Reconnect with a short back-off, because an opening may be waiting for Temporal to come back.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: dialTimeout,
		}),
		grpc.WithChainUnaryInterceptor(pollWhenReady),
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s %s: %w", options.HostPort, dialAdvice(options), err)
	}
	_, err = temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: options.Namespace})
	if err != nil {
		temporal.Close()
		return nil, fmt.Errorf("namespace %q at %s (create it, or give --temporal-namespace): %w",
			options.Namespace, options.HostPort, err)
	}
	return temporal, nil
}

func dialAdvice(options client.Options) string {
	if options.ConnectionOptions.TLS != nil || options.Credentials != nil {
		return "(check the address, and the certificates and the API key in the TEMPORAL_* variables or the profile)"
	}
	return "in plaintext (start `bufferbridge run`, or give --temporal-address; for TLS set TEMPORAL_TLS=true)"
}

// pollWhenReady makes a poll for tasks wait until the connection is up. Otherwise the poll would fail, and would still
// be backing off for seconds after Temporal came back.
func pollWhenReady(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if method == workflowservice.WorkflowService_PollActivityTaskQueue_FullMethodName ||
		method == workflowservice.WorkflowService_PollWorkflowTaskQueue_FullMethodName {
		options = append(options, grpc.WaitForReady(true))
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// warningsOnly drops log records below the warning level. The SDK logs its routine work there.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}
