package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// slowEndpoint takes 50 ms for each request. It answers with its status, or with 422 for a message whose tag is "bad".
type slowEndpoint struct {
	status atomic.Int64

	mu             sync.Mutex
	current, peak  int
	bodiesByGroup  map[string][]string
	wrongHeaderErr error
}

func (e *slowEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	e.mu.Lock()
	e.current++
	e.peak = max(e.peak, e.current)
	e.mu.Unlock()
	time.Sleep(50 * time.Millisecond)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.current--
	status := int(e.status.Load())
	switch {
	case r.URL.Path != "/hooks/hunter2" || r.Header.Get("Authorization") != "Bearer hunter3":
		e.wrongHeaderErr = fmt.Errorf("a request for %s had %v", r.URL, r.Header)
	case status == http.StatusOK && r.Header.Get(webhook.TagHeader) == "bad":
		status = http.StatusUnprocessableEntity
	case status == http.StatusOK:
		group := r.Header.Get(webhook.GroupHeader)
		e.bodiesByGroup[group] = append(e.bodiesByGroup[group], string(body))
	}
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func lastErrorHas(text string) func(status.Scheduler) bool {
	return func(status status.Scheduler) bool {
		return status.LastError != nil && strings.Contains(status.LastError.Message, text)
	}
}

func TestKafkaToAnHTTPEndpoint(t *testing.T) {
	s, k := newSite(t), testenv.Kafka(t)
	endpoint := &slowEndpoint{bodiesByGroup: make(map[string][]string)}
	endpoint.status.Store(http.StatusNotFound)
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	s.Env = []string{
		"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address,
		"BUFFERBRIDGE_HOOK=" + server.URL + "/hooks/hunter2", "BUFFERBRIDGE_TOKEN=Bearer hunter3",
	}
	p, deadLetters := rig.NewPipe(t, k, true), k.Topic(t, false)
	s.Save(p, rig.AllDay("local", "rate: 1"))
	s.Write("conf/"+s.Name+".yml", fmt.Sprintf(`
lanes: 2
dead_letter_topic: %s
source: {%s, topic: %s, group: %s, ordering: key}
target: {type: http, url_ref: "env:BUFFERBRIDGE_HOOK", header_refs: {Authorization: "env:BUFFERBRIDGE_TOKEN"}, max_in_flight: 3}
time_windows: [%s]
`, deadLetters, k.Keys(), p.Buffer, p.Group, rig.AllDay("redis", "rate: 1000")))
	want := make(map[string][]string)
	p.Publish(900, func(i int, m *testenv.Stored) {
		m.Group = fmt.Sprint("customer-", i%30)
		if i == 100 {
			m.Tag = "bad"
		} else {
			want[m.Group] = append(want[m.Group], string(m.Body))
		}
	})

	s.Do("apply")
	distrustful := s.Worker()
	s.Await("the worker refuses to call it", lastErrorHas("--allow-http"))
	require.Contains(t, s.Refuse("tail", s.Name), "cannot read a target of type http")
	distrustful.Stop(syscall.SIGTERM)
	workers := []*rig.Process{s.Worker("--allow-http", "127.0.0.1"), s.Worker("--allow-http", "127.0.0.0/8")}
	s.Await("it holds, and says why", lastErrorHas("404 Not Found: check the URL"))

	endpoint.status.Store(http.StatusTooManyRequests)
	s.Await("it is throttled", func(status status.Scheduler) bool { return status.AnyLane(report.Throttled) })
	endpoint.status.Store(http.StatusOK)
	status := s.Await("all have left", func(status status.Scheduler) bool { return status.Counts.Forwarded >= 899 })
	require.EqualValues(t, 1, status.Counts.DeadLettered)
	require.Contains(t, s.Do("doctor"), "it accepts a connection")

	endpoint.mu.Lock()
	defer endpoint.mu.Unlock()
	require.NoError(t, endpoint.wrongHeaderErr)
	require.LessOrEqual(t, endpoint.peak, 3)
	for group, bodies := range want {
		require.Equal(t, bodies, firstOfEach(endpoint.bodiesByGroup[group]), group)
	}
	letter := k.Read(t, deadLetters)[0].Properties
	require.Contains(t, letter[broker.AnswerHeader], "confidential", "the endpoint repeats the body, and only the letter may keep that")
	delete(letter, broker.AnswerHeader)
	shown := fmt.Sprint(s.Workflow("show", "--output", "json"), s.Do("status", s.Name, "--json"), letter)
	for _, worker := range workers {
		shown += worker.Log()
	}
	require.Contains(t, shown, "422 Unprocessable Entity")
	require.NotContains(t, shown, "hunter")
	require.NotContains(t, shown, "confidential")
}

func TestA403WithRetryAfterIsWaitedOut(t *testing.T) {
	s, vendor := newSite(t), &testenv.Vendor{Limit: 3, Forbids: time.Minute}
	p := rig.NewPipeBetween(t, testenv.StartNSQ(t, 1), vendor.Start(t), false)
	p.TargetKeys = "max_in_flight: 1"
	p.Publish(100, nil)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Start("run")
	status := s.Await("it waits as the API asks", func(s status.Scheduler) bool { return time.Until(s.ThrottledUntil) > 30*time.Second })
	require.NotContains(t, fmt.Sprint(status.LastError), "credentials")
	time.Sleep(3 * time.Second)
	require.Equal(t, 1, vendor.Throttled())
}

func TestRunCallsOnlyTheHostsThatItsFilesName(t *testing.T) {
	s, named, other := newSite(t), testenv.StartEndpoint(t), new(testenv.Vendor)
	otherEndpoint := other.Start(t)
	p := rig.NewPipeBetween(t, testenv.StartNSQ(t, 1), named, false)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Start("run")
	p.Publish(1, nil)
	p.AwaitArrivals(1)

	// Another folder's files reach the worker only as a signal.
	p.To = otherEndpoint
	s.Write("other/s.yml", p.YAML(rig.AllDay("local", "rate: 100")))
	s.Write("other/conf.yml", fmt.Sprintf("{timezone: UTC, schedulers: [{name: %s, config_file: s.yml}]}", s.Name))
	s.Workflow("signal", "--name", "update-config", "--input", s.Do("render", s.Name, "-c", "other/conf.yml"))
	s.Await("the host is refused", lastErrorHas("no config file here names its host"))
	p.Publish(1, nil)
	require.Empty(t, other.Requests())

	s.Save(p, rig.AllDay("local", "rate: 100"))
	p.AwaitArrivals(1)
}

// firstOfEach removes duplicates, which a rebalance between the lanes may cause.
func firstOfEach(bodies []string) (distinct []string) {
	for _, body := range bodies {
		if !slices.Contains(distinct, body) {
			distinct = append(distinct, body)
		}
	}
	return distinct
}
