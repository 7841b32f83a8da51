package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// With on_error: allow, a check that times out lets its messages through. A healthy Redis must never seem to fail,
// however fast the lane asks it.
func TestAFloodDoesNotOverwhelmTheRulesStore(t *testing.T) {
	const users, each, threshold = 20_000, 10, 2
	s, kafka := rig.NewSite(t), testenv.Kafka(t)
	redis := testenv.StartRedis(t)
	p := rig.NewPipe(t, kafka, false)
	p.TopLevel = fmt.Sprintf("frequency_rules: {store: redis, redis_address: %q, on_error: allow, rules: [{period: 1h, threshold: %d, fields: [uid], action: drop}]}",
		redis.Address, threshold)
	records := make([]*kgo.Record, users*each)
	for i := range records {
		records[i] = &kgo.Record{Topic: p.Buffer, Partition: int32(i % 4), Value: fmt.Appendf(nil, `{"uid": %d}`, i%users)}
	}
	kafka.Produce(t, records...)
	s.Save(p, `{id: 1, start: "00:00", end: "23:59", enable: true}`)
	s.Worker("--limiter_check_timeout_ms", "100") // the default
	s.Do("apply")

	status := s.Await("all are judged", func(status status.Scheduler) bool { return status.Counts.Forwarded+status.Counts.Dropped == users*each })
	require.Nil(t, status.LastError)
	require.Equal(t, users*threshold, p.Count())

	var median, p99, p999 float64
	_, latencies, _ := strings.Cut(redis.Client(t).Info(t.Context(), "latencystats").Val(), "latency_percentiles_usec_evalsha:")
	_, err := fmt.Sscanf(latencies, "p50=%f,p99=%f,p99.9=%f", &median, &p99, &p999)
	require.NoError(t, err)
	rig.Record(t, rig.Figure{Measure: "a script's time in Redis, median", Value: fmt.Sprintf("%.1f ms", median/1000)})
	rig.Record(t, rig.Figure{Measure: "the same, p99", Value: fmt.Sprintf("%.1f ms", p99/1000), Target: "10 ms", Met: p99 <= 10_000})
}
