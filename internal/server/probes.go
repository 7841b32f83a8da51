package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var errNotConnected = errors.New("waiting for Temporal")

const (
	readinessTimeout = 2 * time.Second
	diskCheckPeriod  = 5 * time.Second
)

type connection struct {
	taskqueue.Queue
	reader   *status.Reader
	stopping func() bool
}

// Connect gives the server its connection to Temporal. The process can then report ready, until ctx ends.
func (s *Server) Connect(ctx context.Context, queue taskqueue.Queue) {
	s.connection.Store(&connection{queue, status.NewReader(queue, s.Clients), func() bool { return ctx.Err() != nil }})
}

func (s *Server) read(ctx context.Context, names ...string) ([]status.Scheduler, error) {
	if c := s.connection.Load(); c != nil {
		return c.reader.Read(ctx, names...)
	}
	return nil, errNotConnected
}

func (s *Server) queue() (taskqueue.Queue, error) {
	if c := s.connection.Load(); c != nil {
		return c.Queue, nil
	}
	return taskqueue.Queue{}, errNotConnected
}

func (s *Server) history(ctx context.Context, name string) ([]workflows.HistoryRow, error) {
	queue, err := s.queue()
	if err != nil {
		return nil, err
	}
	return queue.History(ctx, name)
}

// serveHealth answers the liveness probe without asking any server, because a restart would not help. A running lane
// keeps forwarding through an outage of Temporal, but could not start again during one. Nor does a restart fix a
// broker.
func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if err := s.ready(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// ready returns nil if the process can take new work now, and otherwise the reason why not.
func (s *Server) ready(ctx context.Context) error {
	if fault := s.diskFault.Load(); fault != nil && *fault != nil {
		return *fault
	}
	c := s.connection.Load()
	if s.WithoutTemporal {
		return nil
	}
	if c == nil {
		return errNotConnected
	}
	if c.stopping() {
		return errors.New("stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, readinessTimeout)
	defer cancel()
	// Unlike Temporal's health check, this call also tests the credentials.
	_, err := c.Client.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: s.Namespace})
	if err != nil {
		return errors.New("cannot reach Temporal; running lanes go on")
	}
	return nil
}

// WatchDisk checks the disk of the embedded Temporal until ctx ends. The log and the readiness probe tell of a fault.
func (s *Server) WatchDisk(ctx context.Context, dataDir string) {
	ticks := time.Tick(diskCheckPeriod)
	for {
		err := datadir.CheckDisk(dataDir)
		before := s.diskFault.Swap(&err)
		switch {
		case err != nil:
			s.Log.Error("make room on the disk, or no window opens and no pause is recorded; to halt sending, stop this process", "error", err)
		case before != nil && *before != nil:
			s.Log.Info("the disk of the data folder has room again")
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
