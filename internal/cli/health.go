package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const readinessTimeout = 2 * time.Second

var errNotConnected = errors.New("waiting for Temporal")

// temporalLink holds the HTTP endpoint's connection to Temporal. The endpoint starts serving first, so the connection
// is set later.
type temporalLink struct {
	namespace string
	clients   *driver.Clients
	current   atomic.Pointer[connection]
	// diskFault has the result of watchDisk's last check. It is nil unless Temporal is embedded.
	diskFault atomic.Pointer[error]
}

type connection struct {
	client.Client
	starter  starter.Starter
	reader   *status.Reader
	stopping func() bool
}

// connect sets the connection. The process can then report ready, until ctx ends.
func (l *temporalLink) connect(ctx context.Context, s starter.Starter) {
	l.current.Store(&connection{
		Client:   s.Client,
		starter:  s,
		reader:   status.NewReader(s.Frugal(), l.clients),
		stopping: func() bool { return ctx.Err() != nil },
	})
}

func (l *temporalLink) read(ctx context.Context, names ...string) ([]status.Scheduler, error) {
	if c := l.current.Load(); c != nil {
		return c.reader.Read(ctx, names...)
	}
	return nil, errNotConnected
}

func (l *temporalLink) history(ctx context.Context, name string) ([]workflows.HistoryRow, error) {
	if c := l.current.Load(); c != nil {
		return c.starter.History(ctx, name)
	}
	return nil, errNotConnected
}

// serveHealth answers the liveness probe without asking any server, because a restart would not help. A running lane
// keeps forwarding through an outage of Temporal, but could not start again during one. Nor does a restart fix a
// broker.
func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (l *temporalLink) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if err := l.ready(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// ready returns nil if the process can take new work now, and otherwise the reason why not.
func (l *temporalLink) ready(ctx context.Context) error {
	if fault := l.diskFault.Load(); fault != nil && *fault != nil {
		return *fault
	}
	c := l.current.Load()
	if c == nil {
		return errNotConnected
	}
	if c.stopping() {
		return errors.New("stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, readinessTimeout)
	defer cancel()
	// Unlike Temporal's health check, this call also tests the credentials.
	_, err := c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: l.namespace})
	if err != nil {
		return errors.New("cannot reach Temporal; running lanes go on")
	}
	return nil
}
