package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func startEndpointThatFailsBadTags(t *testing.T) *testenv.Endpoint {
	t.Helper()
	endpoint := testenv.StartEndpoint(t)
	endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		if r.Header.Get(webhook.TagHeader) == "bad" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		store()
	})
	return endpoint
}

func TestSkipDeadLettersTheMessageThatBlocksItsOrder(t *testing.T) {
	s := newSite(t)
	kafka, endpoint := testenv.Kafka(t), startEndpointThatFailsBadTags(t)
	p := rig.NewPipeBetween(t, kafka, endpoint, false)
	p.TopLevel = "dead_letter_topic: " + kafka.Topic(t, false)
	s.Save(p, rig.AllDay("local", "rate: 100"))
	// With one key there is no other message to show that the endpoint works.
	p.Publish(20, func(i int, m *testenv.Stored) {
		m.Group, m.Keys = "one", []string{"one"}
		if i == 5 {
			m.Tag = "bad"
		}
	})
	s.Start("run", "--allow-http", endpoint.Address)
	blocked := s.Await("a message blocks its order", func(status status.Scheduler) bool {
		return len(status.Lanes) == 1 && status.Lanes[0].Reading != nil && len(status.Lanes[0].Blocking) == 1
	})
	id := blocked.Lanes[0].Blocking[0].ID
	require.Contains(t, s.Refuse("skip", s.Name, "mistyped"), id)
	require.Equal(t, 5, p.Count())

	s.Do("skip", s.Name, id, "--reason", "the vendor cannot parse it")
	s.Await("the others have gone on", func(status status.Scheduler) bool {
		return status.Counts.Forwarded == 19 && status.Counts.DeadLettered == 1
	})
	require.Equal(t, 19, p.Count())
	require.Contains(t, s.Do("dead-letters", s.Name), "skipped by an operator")
	require.Contains(t, s.Refuse("skip", s.Name, id), "no lane reports a message")
	s.Do("stop", s.Name)
	s.record("skip")
}
