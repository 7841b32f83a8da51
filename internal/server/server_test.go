package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

var quiet = slog.New(slog.DiscardHandler)

func start(t *testing.T, options Options) *Server {
	t.Helper()
	options.Address, options.Log = "127.0.0.1:0", quiet
	s, err := Start(options)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// get returns the status code and the body, as in "200 ok".
func get(t *testing.T, s *Server, path string) string {
	t.Helper()
	response, err := http.Get(s.URL + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// namespaces is a Temporal that knows only one.
type namespaces struct {
	workflowservice.WorkflowServiceClient
	known string
}

func (n namespaces) DescribeNamespace(
	_ context.Context, r *workflowservice.DescribeNamespaceRequest, _ ...grpc.CallOption,
) (*workflowservice.DescribeNamespaceResponse, error) {
	if r.GetNamespace() != n.known {
		return nil, errors.New("no such namespace")
	}
	return new(workflowservice.DescribeNamespaceResponse), nil
}

type temporalWith struct {
	client.Client
	namespace string
}

func (t temporalWith) WorkflowService() workflowservice.WorkflowServiceClient {
	return namespaces{known: t.namespace}
}

func TestReadinessFollowsTemporalAndHealthDoesNot(t *testing.T) {
	s := start(t, Options{Namespace: "ours"})
	require.Equal(t, "503 waiting for Temporal", get(t, s, "/readyz"))
	require.Equal(t, "200 ok", get(t, s, "/healthz"))

	s.Connect(t.Context(), taskqueue.Queue{Client: temporalWith{namespace: "theirs"}})
	require.Contains(t, get(t, s, "/readyz"), "503 cannot reach Temporal")

	ctx, stop := context.WithCancel(t.Context())
	s.Connect(ctx, taskqueue.Queue{Client: temporalWith{namespace: "ours"}})
	require.Equal(t, "200 ok", get(t, s, "/readyz"))
	stop()
	require.Equal(t, "503 stopping", get(t, s, "/readyz"))

	s.diskFault.Store(new(errors.New("the disk is full")))
	require.Equal(t, "503 the disk is full", get(t, s, "/readyz"))
	require.Equal(t, "200 ok", get(t, s, "/healthz"))
}

func TestWhatIsServedWithAndWithoutThePage(t *testing.T) {
	worker := start(t, Options{})
	require.Regexp(t, "^404 .*--status-page", get(t, worker, "/"))
	require.NotContains(t, get(t, worker, "/metrics"), "bufferbridge_status_up")
	require.Contains(t, get(t, start(t, Options{SchedulerMetrics: true}), "/metrics"), "bufferbridge_status_up 0")

	page := start(t, Options{StatusPage: true})
	page.WatchFiles().Loaded([]string{"a.yml:1: a mistake"})
	require.Regexp(t, `^200 .*"waiting for Temporal".*a.yml:1: a mistake`, get(t, page, "/view.json"))
	require.Contains(t, get(t, page, "/metrics"), "bufferbridge_config_last_reload_successful 0")
}

func TestWithNoAddressNothingIsCollected(t *testing.T) {
	s, err := Start(Options{Log: quiet})
	require.NoError(t, err)
	defer s.Close()
	require.Empty(t, s.Observers())
	require.Nil(t, s.TemporalMetrics)
}

func TestABadAddressOrURLNamesItsFlag(t *testing.T) {
	taken := strings.TrimPrefix(start(t, Options{}).URL, "http://")
	_, err := Start(Options{Address: taken, Log: quiet})
	require.ErrorContains(t, err, "--http-address")
	_, err = ServeProfiles(taken, quiet)
	require.ErrorContains(t, err, "--pprof-address")
	_, err = Start(Options{TemporalUI: "https://me:secret@temporal.example", Log: quiet})
	require.ErrorContains(t, err, "--temporal-ui-url")
	require.NotContains(t, err.Error(), "secret")
}

func TestLinks(t *testing.T) {
	link, err := historyURL("https://temporal.example/", "ours")
	require.NoError(t, err)
	require.Equal(t, "https://temporal.example/namespaces/ours/workflows/scheduler%2Fa", link("a"))
	require.Equal(t, "http://127.0.0.1:80", browserURL(&net.TCPAddr{IP: net.IPv6unspecified, Port: 80}))
}
