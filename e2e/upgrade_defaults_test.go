package e2e

import (
	"net/http"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// These files mean something else to this build than to the release: their rate, ordering and attempts have other
// defaults. So `run` applies them anew. They also use what only the last release stores: the board, a budget, the
// dedup id and the rows of `history`.
func TestChangedDefaultsUndoNoPauseStopOrRetryAfter(t *testing.T) {
	const retryAfter = 30 * time.Second
	s, kafka, endpoint := newOfflineSite(t), testenv.Kafka(t), testenv.StartEndpoint(t)
	s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	s.MainKeys = "budgets: {vendor: {rate: 50}}"
	names := []string{"throttled", "paused", "stopped"}
	s.List(names...)
	pipes, published := make(map[string]rig.Pipe), make(map[string][]testenv.Stored)
	for _, name := range names {
		p := rig.NewPipeBetween(t, kafka, endpoint, false)
		p.TopLevel = "budget: vendor\ndead_letter_topic: " + kafka.Topic(t, false)
		s.SaveAs(name, p, `{id: always, start: "00:00", end: "24:00", rate: 40, rate_limiter_type: redis}`)
		pipes[name] = p
		published[name] = p.Publish(10, nil)
	}
	takeOver := s.Embedding()

	s.Binary = rig.LastRelease.Binary(t)
	release := s.Launch(s.EmbeddingWith(s.Binary))
	for _, name := range names {
		s.AwaitOf(name, "it has forwarded", func(status status.Scheduler) bool { return status.Counts.Forwarded == 10 })
	}
	s.Do("pause", "paused", "--for", "1h")
	s.Do("stop", "stopped")
	s.AwaitOf("paused", "its lanes have ended", func(status status.Scheduler) bool { return len(status.Lanes) == 0 })
	s.AwaitOf("stopped", "it has stopped", rig.In(workflows.StateStopped))
	history := s.Do("history", "stopped", "--csv")
	require.Contains(t, history, "always")

	type request struct {
		at  time.Time
		key string
	}
	requests := make(chan request, 100)
	var answered atomic.Bool
	endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		requests <- request{time.Now(), r.Header.Get("Idempotency-Key")}
		if answered.Swap(true) {
			store()
			return
		}
		w.Header().Set("Retry-After", "30")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	for _, name := range names {
		published[name] = append(published[name], pipes[name].Publish(1, nil)...)
	}
	s.AwaitOf("throttled", "it waits", func(status status.Scheduler) bool { return !status.ThrottledUntil.IsZero() })
	release.Stop(syscall.SIGTERM)

	s.Binary = rig.Slim(t)
	s.Launch(takeOver).AwaitLog("config applied")
	pipes["throttled"].AwaitArrivals(11)
	before, after := <-requests, <-requests
	require.Equal(t, before.key, after.key)
	require.GreaterOrEqual(t, after.at.Sub(before.at), retryAfter)
	require.Empty(t, requests)
	s.AwaitOf("paused", "it is still paused", rig.In(workflows.StatePaused))
	s.AwaitOf("stopped", "it is still stopped", rig.In(workflows.StateStopped))
	withoutLastColumn := regexp.MustCompile(`(?m),(cancelled|0)$`).ReplaceAllString(s.Do("history", "stopped", "--csv"), "")
	require.Equal(t, history, withoutLastColumn)

	s.Do("resume", "paused")
	s.Do("apply", "--force")
	for _, name := range names {
		pipes[name].AwaitArrivals(11)
		run := judge.Run{Published: published[name], Arrived: pipes[name].Arrived(), Undated: true}
		require.Equal(t, judge.Tally{}, run.Tally(), name)
	}
}
