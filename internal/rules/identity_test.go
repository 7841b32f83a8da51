package rules

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestMessagesThatShareAnIDAreEachCharged(t *testing.T) {
	for _, rule := range []string{perUser(2, "10s", "drop"), perApp(2)} {
		for _, identical := range []bool{false, true} {
			inWorld(t, func(w *world) {
				for i := range 10 {
					order := map[bool]int{false: i}[identical]
					d := w.publish(1, `"uid": 1, "app": "a", "url": "/order", "n": %d`, order)[0]
					d.ID = "one batch"
					if identical {
						d.Location = fmt.Sprint("queue 0, offset ", i)
					}
				}
				counts := w.run(rule)
				require.Equal(t, []int64{2, 8}, []int64{counts.Forwarded, counts.Dropped}, "identical: %t", identical)
			})
		}
	}
}

func TestIdenticalMessagesThatAreDeferredKeepToTheRule(t *testing.T) {
	inWorld(t, func(w *world) {
		for i, d := range w.publish(10, `"uid": 1`) {
			d.ID, d.Location = "one batch", fmt.Sprint(i)
		}
		w.run(perUser(2, "10s", "defer"))
		require.Len(t, w.arrivals, 10)
		w.requireAtMost(2, 10*time.Second, "uid")
	})
}

func TestAMessageTakesOverTheChargeThatTheFirstReleaseMadeForIt(t *testing.T) {
	redis := sliding.NewRedis(testenv.StartRedis(t).Client(t), "", time.Minute)
	shape := &sliding.Shape{Namespace: "n", Name: "rule", Windows: []sliding.Window{{Threshold: 1, Length: time.Hour}}}
	passes := func(store sliding.Store, id string) bool {
		claims := []sliding.Claim{{ID: id, Logs: []sliding.Log{{Shape: shape, Key: []string{"user"}}}}}
		require.NoError(t, store.Apply(t.Context(), sliding.Op{Verb: sliding.Record, Lead: usualSendTime}, claims))
		return claims[0].Readings[0].Wait == 0
	}
	idOf := func(id, body string) string {
		return eventID("nightly", &broker.Delivery{Message: broker.Message{ID: id, Body: []byte(body)}})
	}

	require.True(t, passes(redis, "nightly\nM1"))
	store := &Store{Usual: redis}
	require.False(t, passes(store, idOf("M2", "another message")))
	require.True(t, passes(store, idOf("M1", "the message")))
	require.False(t, passes(store, idOf("M1", "another message of its batch")))
}
