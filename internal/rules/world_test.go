package rules

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/pace"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// world is a lane with rules between a buffer and a target in memory, on synctest's clock.
type world struct {
	forward.Lane
	t     *testing.T
	store sliding.Store
	// respond decides each send, and divertErr each diversion.
	respond   func(*broker.Message) error
	divertErr error
	// sendTimeout is what the gate is told of the sink.
	sendTimeout time.Duration

	mu        sync.Mutex
	backlog   []*broker.Delivery
	published int
	arrivals  []arrival
	diverted  []string // topic and explanation
	acks      int
	deferrals int
	rejected  []string
	kept      map[string]time.Duration // by id, from the opening
}

type arrival struct {
	*broker.Message
	after time.Duration // from the opening
}

// lateness is how long after its time a broker brings a deferred message back.
const lateness = 1500 * time.Millisecond

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	fakeclock.Test(t, func(t *testing.T) {
		w := &world{t: t, store: sliding.NewMemory(), kept: make(map[string]time.Duration)}
		w.Lane = forward.Lane{
			Source: w, Sink: w, Opens: time.Now(), Closes: time.Now().Add(time.Minute), Settings: pace.Settings{Lanes: 1},
			MaxAttempts: 5, MaxBackoff: 2 * time.Second, Meter: new(forward.Meter), Log: slog.New(slog.DiscardHandler),
		}
		test(w)
	})
}

func (w *world) limit(rate, burst float64) {
	w.Limiter, w.Limit = new(limiter.Local), limiter.Limit{Rate: rate, Burst: burst}
}

// publish adds n messages whose body is a JSON object with those members.
func (w *world) publish(n int, members string, args ...any) (added []*broker.Delivery) {
	for range n {
		w.published++
		added = append(added, &broker.Delivery{Message: broker.Message{ID: fmt.Sprint(w.published), Body: fmt.Appendf(nil, "{"+members+"}", args...)}})
	}
	w.backlog = append(w.backlog, added...)
	return added
}

// run forwards until the close, under blocks of rules in JSON.
func (w *world) run(blocks string) report.Counts {
	w.t.Helper()
	catalog := config.Catalog{Schedulers: map[string]keys.OptionsCheck{"test": noOptions}}
	s, problems := config.ParseJSON([]byte(`{"type": "test", `+blocks+`}`), "s", "UTC", catalog)
	require.Empty(w.t, problems.Errors())
	options := Options{SendTimeout: w.sendTimeout}
	if f := s.FrequencyRules; f != nil {
		options.Frequency = &Store{Name: "the store", Usual: w.store, Local: sliding.NewMemory(), OnError: f.OnError}
	}
	options.API = &Store{Usual: w.store}
	gate, err := New(s, options)
	require.NoError(w.t, err)
	w.Gate = gate
	require.NoError(w.t, w.Run(w.t.Context()))
	return w.Meter.Read().Counts
}

func (w *world) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		w.mu.Lock()
		taken := min(n, 32, len(w.backlog))
		batch := slices.Clone(w.backlog[:taken])
		w.backlog = w.backlog[taken:]
		w.mu.Unlock()
		if taken > 0 {
			time.Sleep(3 * time.Millisecond)
			return batch, nil
		}
	}
	return nil, ctx.Err()
}

func (w *world) Send(_ context.Context, m *broker.Message) (string, error) {
	if time.Sleep(time.Millisecond); w.respond != nil {
		if err := w.respond(m); err != nil {
			return "", err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arrivals = append(w.arrivals, arrival{m, time.Since(w.Opens)})
	return m.ID, nil
}

func (w *world) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acks += len(deliveries)
	return make([]error, len(deliveries))
}

func (w *world) Defer(_ context.Context, d *broker.Delivery, until time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deferrals++
	time.AfterFunc(time.Until(until)+lateness, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.backlog = append(w.backlog, d)
	})
	return nil
}

func (w *world) Divert(_ context.Context, _ *broker.Delivery, topic, explanation string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.divertErr == nil {
		w.diverted = append(w.diverted, topic, explanation)
	}
	return w.divertErr
}

func (w *world) Reject(_ context.Context, _ *broker.Delivery, reason string) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rejected = append(w.rejected, reason)
	return "dead letters", nil
}

func (w *world) Keep(d *broker.Delivery, until time.Time) { w.kept[d.ID] = until.Sub(w.Opens) }

func (*world) Close() error { return nil }

// times returns when the messages arrived whose bodies have a text.
func (w *world) times(text string) (times []time.Duration) {
	for _, a := range w.arrivals {
		if bytes.Contains(a.Body, []byte(text)) {
			times = append(times, a.after)
		}
	}
	return times
}

func (w *world) requireAtMost(threshold int, period time.Duration, text string) {
	w.t.Helper()
	times := w.times(text)
	for i := threshold; i < len(times); i++ {
		require.GreaterOrEqual(w.t, times[i]-times[i-threshold], period, "arrival %d", i)
	}
}

func noOptions(json.RawMessage) error { return nil }
