package doctor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestAKafkaTargetThatIsStricterThanItsBuffer(t *testing.T) {
	t.Parallel()
	k := testenv.Kafka(t)
	const (
		timestampsCheck = "target timestamps"
		original        = "timestamp: original"
		nightly         = `{id: 1, start: "01:00", end: "03:00", enable: true, rate_limiter_config: {rate: 10}}`
	)
	empty, old := k.TopicWith(t, 2), k.TopicWith(t, 2)
	k.Produce(t, &kgo.Record{Topic: old, Value: []byte("x"), Timestamp: time.Now().Add(-60 * time.Hour)})
	week, day := k.TopicWith(t, 2), k.TopicWith(t, 2, "retention.ms", "86400000")
	strict := k.TopicWith(t, 1, "message.timestamp.before.max.ms", "7200000", "max.message.bytes", "5000")

	for _, c := range []struct {
		buffer, target, keys, window string
		check                        string
		result                       check.Result
		detail                       string
	}{
		{old, day, "", "", timestampsCheck, check.OK, "up to an age of 12 hours, which is half the topic's retention; an older one is dated at the send"},
		{old, strict, "", "", timestampsCheck, check.OK, "up to an age of 2 hours, which is the oldest that the topic accepts"},
		{old, day, "timestamp: send", "", timestampsCheck, check.OK, "every record is dated at the send"},
		{old, week, original, "", timestampsCheck, check.OK, "safe up to an age of 84 hours; the oldest message has waited 60"},
		{old, day, original, "", timestampsCheck, check.Failed, "deletes a record 24 hours after its first time"},
		{old, strict, original, "", timestampsCheck, check.Failed, "refuses a record older than 2 hours"},
		{empty, day, original, nightly, timestampsCheck, check.Failed, "the longest closed stretch is 22 hours"},
		{empty, strict, "partitioner: source", "", "target partitioner", check.Warning, "the buffer has 2 partitions and the target 1, so partition 1 goes to partition 0"},
		{empty, strict, "", "", "target size", check.Warning, "refuses those over 5000"},
		{empty, k.TopicWith(t, 1, "retention.bytes", "1000"), "", "", "target settings", check.Warning, "has retention.bytes=1000"},
		{empty, k.TopicWith(t, 1, "cleanup.policy", "compact"), "", "", "target settings", check.Warning, "refuses a message that has no key"},
	} {
		pipe := rig.Pipe{From: k, To: k, Buffer: c.buffer, Group: testenv.Unique("group"), Target: c.target, TargetKeys: c.keys}
		found := visit{Pipe: pipe, t: t, dir: t.TempDir(), window: c.window}.examine()[c.check]
		require.Equal(t, c.result, found.Result, "%+v", found)
		require.Contains(t, found.Detail, c.detail)
	}
}
