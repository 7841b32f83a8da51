package chaos

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// The endpoint kills `run` right after it has written an answer. A second scheduler passes the replies on to an app.
func TestRunKilledBetweenAnAnswerAndItsReply(t *testing.T) {
	t.Parallel()
	const rate, between = 200, 300
	kills := map[bool]int{false: 2, true: 20}[*full]
	s, vendor, app := rig.NewOfflineSite(t), testenv.StartEndpoint(t), testenv.StartEndpoint(t)
	s.Binary = rig.Full(t)
	s.List(s.Name, "answers")
	s.SaveStore(vendor.URL("ask"), fmt.Sprintf(`{id: 1, start: "00:00", end: "24:00", rate: %d}`, rate), "reply_topic: answers", "scheduler_interval_seconds: 1")
	s.Write("conf/answers.yml", fmt.Sprintf("source: {type: store}\ntarget: {type: http, url: %q}\ntime_windows: [%s]", app.URL("answers"), rig.Always))

	var (
		victim   atomic.Pointer[rig.Process]
		answered atomic.Int64
	)
	killed := make(chan struct{})
	vendor.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		store()
		asked, _ := io.ReadAll(r.Body)
		answer := "answer to " + string(asked)
		w.Header().Set("Content-Length", fmt.Sprint(len(answer)))
		_, _ = io.WriteString(w, answer)
		_ = http.NewResponseController(w).Flush()
		if answered.Add(1)%between != 0 {
			return
		}
		if process := victim.Swap(nil); process != nil {
			process.Kill()
			killed <- struct{}{}
		}
	})

	process := s.Serving()
	s.Await("it has started", rig.Prepared)
	s.Do("pause", s.Name)
	want := make(map[string]string)
	for i := range (kills + 2) * between {
		want[s.Post(fmt.Sprint(i))] = fmt.Sprint("answer to ", i)
	}
	s.Do("resume", s.Name)
	for range kills {
		victim.Store(process)
		select {
		case <-killed:
		case <-time.After(testenv.Patience):
			t.Fatal("no more requests come")
		}
		process = s.Serving()
	}

	got := make(map[string]string)
	testenv.Eventually(t, "every answer is kept", func() bool {
		for _, reply := range app.Read(t, "answers") {
			got[reply.Properties["bufferbridge_source_id"]] = string(reply.Body)
		}
		return len(got) >= len(want)
	})
	require.Equal(t, want, got)
	judged.Add(int64(len(want)))
	repeats := vendor.Count(t, "ask") - len(want)
	require.Positive(t, repeats, "no kill came before an ack")
	rig.Record(t, rig.Figure{
		Measure: fmt.Sprintf("requests repeated by %d kills, with all %d answers kept", kills, len(want)), Value: fmt.Sprint(repeats),
		Target: fmt.Sprint("at most ", kills*rate), Met: repeats <= kills*rate,
	})
}
