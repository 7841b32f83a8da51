package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const storedRefusal = `{"error":"no such customer: cus_confidential"}`

// storingEndpoint gives the same answer to every request under one Idempotency-Key. Until it is mended, it refuses the
// body "bad".
type storingEndpoint struct {
	mu       sync.Mutex
	mended   bool
	refused  map[string]bool // by key
	accepted map[string]http.Header
}

func (e *storingEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	key := r.Header.Get("Idempotency-Key")
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.refused[key] || string(body) == "bad" && !e.mended {
		e.refused[key] = true
		http.Error(w, storedRefusal, http.StatusBadRequest)
		return
	}
	e.accepted[string(body)] = r.Header
}

func TestARefusedLetterKeepsTheAnswerAndArrivesUnderANewKey(t *testing.T) {
	t.Parallel()
	buffers := maps.Clone(everyBroker)
	buffers["NSQ"] = func(tb testing.TB) testenv.System {
		nsq := testenv.StartNSQ(tb, 1)
		nsq.Bare = true
		return nsq
	}
	for name, start := range buffers {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), start(t)
			endpoint := &storingEndpoint{refused: make(map[string]bool), accepted: make(map[string]http.Header)}
			server := httptest.NewServer(endpoint)
			t.Cleanup(server.Close)
			p, window := rig.NewPipe(t, system, false), rig.AllDay("local", "rate: 100")
			s.Save(p, window)
			s.Write("conf/"+s.Name+".yml", fmt.Sprintf("dead_letter_topic: %s\nsource: {%s, topic: %s, group: %s}\n"+
				"target: {type: http, url: %q}\ntime_windows: [%s]\n", system.Topic(t, false), system.Keys(), p.Buffer, p.Group, server.URL, window))
			p.Publish(30, func(i int, m *testenv.Stored) {
				if i == 10 {
					m.Body = []byte("bad")
				}
			})
			process := s.Start("run", "--log-level", "debug")
			s.Await("one has died", func(status status.Scheduler) bool { return status.Counts.DeadLettered == 1 })

			letter := s.deadLetters("--body").Letters[0]
			require.True(t, letter.Refused)
			require.Equal(t, storedRefusal+"\n", string(letter.Answer))
			require.Contains(t, s.Do("dead-letters", s.Name, "--body"), "cus_confidential")
			require.NotContains(t, s.Do("dead-letters", s.Name), "cus_confidential")
			require.Empty(t, s.deadLetters().Letters[0].Answer)

			endpoint.mu.Lock()
			endpoint.mended = true
			endpoint.mu.Unlock()
			require.Contains(t, s.Do("redrive", s.Name, "--count", "1"), "1 moved back")
			var header http.Header
			testenv.Eventually(t, "it has arrived", func() bool {
				endpoint.mu.Lock()
				defer endpoint.mu.Unlock()
				header = endpoint.accepted["bad"]
				return header != nil
			})
			require.NotContains(t, fmt.Sprint(header), "bufferbridge_answer")
			require.NotContains(t, process.Log()+s.Workflow("show", "--detailed")+s.Do("status", s.Name), "cus_confidential")
		})
	}
}

func TestStatusTellsOfDeadLettersThatReachTheirRetention(t *testing.T) {
	s, kafka := newSite(t), testenv.Kafka(t)
	p, dead := rig.NewPipe(t, kafka, false), kafka.TopicWith(t, 1)
	p.TopLevel = "dead_letter_topic: " + dead
	s.Save(p, rig.AllDay("local", "rate: 100"))
	for range 3 {
		kafka.Produce(t, &kgo.Record{Topic: dead, Value: []byte("x"), Timestamp: time.Now().Add(-6 * 24 * time.Hour)})
	}
	s.Start("run")
	s.Await("it is prepared", rig.Prepared)
	shows := func(text string) {
		testenv.Eventually(t, "status has "+text, func() bool { return strings.Contains(s.Do("status", s.Name), text) })
	}
	shows("may delete the oldest of the 3 that wait")

	_, err := kafka.Admin.DeleteRecords(t.Context(), kadm.Offsets{dead: {0: {Topic: dead, At: 2}}})
	require.NoError(t, err)
	const loss = "the broker deleted up to 2 of the dead letters"
	shows(loss)
	report, _ := s.Command(t.Context(), s.Binary, "doctor").CombinedOutput() // Its other findings do not matter here.
	require.Contains(t, string(report), loss)
	s.Do("redrive", s.Name, "--cause", "nothing has this cause")
	require.NotContains(t, s.Do("status", s.Name), loss)
}
