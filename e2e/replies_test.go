package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestEachBrokerKeepsTheAnswers(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) testenv.System{
		"Kafka":      func(t *testing.T) testenv.System { return testenv.Kafka(t) },
		"NSQ":        func(t *testing.T) testenv.System { return testenv.StartNSQ(t, 1) },
		"RocketMQ":   func(t *testing.T) testenv.System { return testenv.RocketMQ(t) },
		"RocketMQ 4": func(t *testing.T) testenv.System { return testenv.RocketMQ4(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s, buffer, endpoint := newSite(t), start(t), testenv.StartEndpoint(t)
			endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
				store()
				asked, _ := io.ReadAll(r.Body)
				if string(asked) == "0" {
					w.WriteHeader(http.StatusNoContent)
					return
				}
				_, _ = fmt.Fprintf(w, "answer \xff %s", asked)
			})
			p, answers := rig.NewPipeBetween(t, buffer, endpoint, false), buffer.Topic(t, false)
			p.TopLevel = "reply_topic: " + answers
			published := p.Publish(20, func(i int, m *testenv.Stored) { m.Body = fmt.Append(nil, i) })
			s.Save(p, rig.Always)
			s.Start("run")
			s.Await("all are answered", func(s status.Scheduler) bool { return s.Counts.Replies == int64(len(published)) })

			asked := make(map[string]testenv.Stored)
			for _, m := range p.Arrived() {
				asked[m.Properties["bufferbridge_source_id"]] = m
			}
			testenv.Eventually(t, "the replies are read", func() bool { return buffer.Count(t, answers) >= len(published) })
			replies := buffer.Read(t, answers)
			require.Len(t, replies, len(published))
			for _, reply := range replies {
				question := asked[reply.Properties["bufferbridge_source_id"]]
				require.Equal(t, question.Keys, reply.Keys)
				require.Equal(t, question.Properties["tenant"], reply.Properties["tenant"])
				if string(question.Body) == "0" {
					require.Equal(t, "204", reply.Properties["bufferbridge_status"])
				} else {
					require.Equal(t, "answer \xff "+string(question.Body), string(reply.Body))
				}
			}
			if name != "NSQ" { // It makes a topic for its first message, and gives a new channel only later ones.
				require.Contains(t, s.Do("doctor"), answers)
				require.Contains(t, s.Do("tail", s.Name, "--replies", "--count", "2"), "answer")
			}
		})
	}
}

func TestBatchesOfThreeLanesShareALimitOnRequests(t *testing.T) {
	s, kafka, vendor := newSite(t), testenv.Kafka(t), &testenv.Bulk{}
	server := httptest.NewServer(vendor)
	t.Cleanup(server.Close)
	endpoint := &testenv.Endpoint{Address: strings.TrimPrefix(server.URL, "http://")}
	p := rig.NewPipeBetween(t, kafka, endpoint, false)
	p.Publish(2000, func(i int, m *testenv.Stored) { m.Body = fmt.Appendf(nil, `{"n": %d, "bad": %t}`, i, i == 0) })
	p.TargetKeys = "batch: {max_messages: 10, items: response.body.items}"
	p.TopLevel = fmt.Sprintf("lanes: 3\ndead_letter_topic: %s\nlimits: [{limit: 150, period: 1h, counts: requests}]\n", kafka.Topic(t, false))
	s.Save(p, rig.Always)
	first := s.Worker("--allow-http", "127.0.0.1")
	s.Worker("--allow-http", "127.0.0.1")
	s.Refuse("apply")
	s.Await("it says why", func(s status.Scheduler) bool { return strings.Contains(s.Reason, "limits_store: {store: redis}") })

	p.TopLevel += fmt.Sprintf("limits_store: {store: redis, redis_address: %q}", testenv.StartRedis(t).Address)
	s.Save(p, rig.Always)
	s.Do("apply", "--force")
	isLimited := func(s status.Scheduler) bool { return s.AnyLane("limited") && vendor.Counts().Requests >= 150 }
	s.Await("the requests are used", isLimited)
	first.Kill()
	s.Do("pause", s.Name)
	s.Do("resume", s.Name)
	s.Await("they are still used", isLimited)
	require.Equal(t, 150, vendor.Counts().Requests)
	require.Greater(t, vendor.Counts().Taken, 1000)
	require.Zero(t, vendor.Counts().Repeats)
}
