package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// forget deletes the scheduler's workflow, as Temporal does when the namespace's retention has passed.
func (s *site) forget() {
	s.t.Helper()
	temporal := s.Client()
	_, err := temporal.WorkflowService().DeleteWorkflowExecution(s.t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: client.DefaultNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: workflows.ID(s.Name)},
	})
	require.NoError(s.t, err)
	testenv.Eventually(s.t, "Temporal has forgotten the workflow", func() bool {
		_, err := temporal.DescribeWorkflowExecution(s.t.Context(), workflows.ID(s.Name), "")
		_, gone := errors.AsType[*serviceerror.NotFound](err)
		return gone
	})
}

func TestAPauseAndAStopLastUntilSomeoneEndsThem(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	process := s.Start("run")
	s.Await("it is open", rig.In(workflows.StateOpen))
	s.Do("pause", s.Name, "--for", "2h", "--reason", "repairs")
	pause := s.Await("it is paused", rig.In(workflows.StatePaused)).Pause
	p.Publish(30, nil)
	requirePause := func(after string) {
		t.Helper()
		status := s.Await("it is paused after "+after, rig.In(workflows.StatePaused))
		require.Equal(t, "repairs", status.Reason, after)
		require.True(t, pause.Since.Equal(status.Pause.Since) && pause.Until.Equal(status.Pause.Until), after)
	}

	s.Do("stop", s.Name)
	require.Contains(t, s.Do("apply", "--force"), "its pause still holds")
	requirePause("a stop")

	s.List(s.Name + ", enabled: false")
	s.Await("it is disabled", rig.In(workflows.StateStopped))
	s.record("inherited")
	s.List(s.Name)
	requirePause("it was disabled")

	s.Workflow("terminate")
	s.Do("apply", "--force")
	requirePause("it was terminated")

	s.Workflow("signal", "--name", "stop", "--input", `"an incident"`)
	s.Await("it has stopped", rig.In(workflows.StateStopped))
	process.Stop(syscall.SIGTERM)
	s.forget()
	s.Save(p, rig.AllDay("local", "rate: 200"))
	s.Start("run").AwaitLog("left_stopped")
	testenv.Eventually(t, "it is still listed", func() bool { return strings.Contains(s.Do("status"), "stopped: an incident") })
	s.Do("apply", "--force")
	requirePause("it was forgotten")
	require.Zero(t, p.Count())

	s.Do("resume", s.Name)
	p.AwaitArrivals(30)
}

func TestATerminatedSchedulerStaysStoppedUntilItIsPutBack(t *testing.T) {
	s := newSite(t)
	s.Save(rig.NewPipe(t, testenv.StartStandIn(t), false), rig.AllDay("local", "rate: 100"))
	s.Do("apply")
	s.Workflow("terminate")
	s.forget()
	require.Contains(t, s.Do("apply"), "left_stopped")

	s.List()
	testenv.Eventually(t, "Temporal lists it for pruning", func() bool { return strings.Contains(s.Do("apply", "--prune"), "removed") })
	require.NotContains(t, s.Do("status"), s.Name)
	s.List(s.Name)
	require.Contains(t, s.Do("apply"), "started")
}

func TestAnUpgradeKeepsTheReleasesPauseAndStop(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Binary = rig.LastRelease.Binary(t)
	release := s.Start("run")
	s.Await("it is open", rig.In(workflows.StateOpen))
	s.Workflow("signal", "--name", "skip", "--input", `"unknown to the release"`)
	s.Do("pause", s.Name, "--reason", "repairs")
	s.Do("stop", s.Name, "--reason", "an incident")
	release.Stop(syscall.SIGTERM)
	s.record("stopped-by-the-release")
	p.Publish(30, nil)

	s.Binary = rig.Slim(t)
	require.Contains(t, s.Do("apply"), "left_stopped")
	s.forget()
	s.Start("run").AwaitLog("left_stopped")
	require.Equal(t, "an incident", s.Await("it is stopped", rig.In(workflows.StateStopped)).Reason)
	s.Do("apply", "--force")
	require.Equal(t, "repairs", s.Await("it is paused", rig.In(workflows.StatePaused)).Reason)
	require.Zero(t, p.Count())
}

func TestWhatIsSureToOutlastTheRetentionIsRefused(t *testing.T) {
	s := newSite(t)
	kafka := testenv.Kafka(t)
	p := rig.NewPipe(t, kafka, false)
	p.Buffer = kafka.TopicWith(t, 1, "retention.ms", fmt.Sprint((72 * time.Hour).Milliseconds()))
	day := func(n int) string { return time.Now().UTC().AddDate(0, 0, n).Format(time.DateOnly) }
	holiday := rig.With(rig.AllDay("local", "rate: 100"), fmt.Sprintf("except_dates: [%s..%s]", day(10), day(13)))
	s.Worker()

	s.Save(p, holiday)
	require.Regexp(t, `no window is open for 96 hours.*after 72, read or not: .*accept_retention_loss`, s.Refuse("apply"))
	require.Contains(t, s.Refuse("status", s.Name), "no such scheduler")

	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Do("apply")
	s.Await("it is open", rig.In(workflows.StateOpen))
	require.Regexp(t, `NOT in force.*nothing is sent for 96 hours.*leave out --for`, s.Refuse("pause", s.Name, "--for", "4d"))
	require.Nil(t, s.Await("it is open", rig.In(workflows.StateOpen)).Pause)
	s.Do("pause", s.Name, "--for", "2d")
	s.Do("pause", s.Name, "--for", "4d", "--accept-retention-loss")
	s.Do("pause", s.Name)

	s.Save(p, holiday)
	watcher := s.Start("apply", "--watch", "--http-address", "127.0.0.1:0")
	watcher.AwaitLog("its config is refused")
	testenv.Eventually(t, "the metrics tell of it", func() bool {
		return strings.Contains(get(t, watcher.URL()+"/metrics"), "bufferbridge_config_last_reload_successful 0")
	})
	p.TopLevel = "accept_retention_loss: true"
	s.Save(p, holiday)
	s.Await("the file is in force", func(status status.Scheduler) bool { return status.Generation == 2 })
}

func TestRepeatedStatusesCostFewQueries(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	p.Publish(2000, nil)
	process := s.Start("run")
	s.Await("it is prepared", rig.Prepared)
	p.AwaitMore()

	var queries atomic.Int64
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if method == workflowservice.WorkflowService_QueryWorkflow_FullMethodName {
			queries.Add(1)
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	temporal, err := client.DialContext(t.Context(), client.Options{
		HostPort: s.Temporal, Logger: slog.New(slog.DiscardHandler),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}},
	})
	require.NoError(t, err)
	defer temporal.Close()
	frugal := status.NewReader(taskqueue.Queue{Client: temporal, Name: s.TaskQueue}, driver.NewClients(builtin.Drivers(), driver.Environment{}))
	read := func() status.Scheduler {
		statuses, err := frugal.Read(t.Context(), s.Name)
		require.NoError(t, err)
		return statuses[0]
	}

	began, first := time.Now(), read()
	testenv.Eventually(t, "the counts move on", func() bool { return read().Counts.Forwarded > first.Counts.Forwarded })
	for range 50 {
		read()
	}
	require.LessOrEqual(t, queries.Load(), 3+int64(time.Since(began)/(10*time.Second)))

	s.Do("pause", s.Name)
	require.Equal(t, workflows.StatePaused, read().State)
	process.Stop(syscall.SIGTERM)
	testenv.Eventually(t, "the worker is missed", func() bool { return read().State == status.StateNoWorker })
}

func TestSIGTERMEndsValidate(t *testing.T) {
	s := newOfflineSite(t)
	// Nobody reads this output, so the command cannot end by itself.
	output, unread, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	var missing []string
	for i := range 900 {
		missing = append(missing, fmt.Sprint(strings.Repeat("n", 100), i))
	}
	s.List(missing...)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	cmd := s.Command(ctx, s.Binary, "validate")
	cmd.Stderr = unread
	require.NoError(t, cmd.Start())
	require.NoError(t, unread.Close())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, cmd.Wait(), "signal: terminated")
}
