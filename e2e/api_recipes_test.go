package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// postTo makes a recipe's scheduler the one that the site's other methods mean.
func (s *site) postTo(scheduler string) {
	s.Name += "_" + scheduler
	s.Write("conf/secrets/ingress-token", rig.Token)
}

func TestTheRecipeForSMSThroughAForm(t *testing.T) {
	s, endpoint := newLoneSite(t), testenv.StartEndpoint(t)
	const path, text = "2010-04-01/Accounts/AC123/Messages.json", "50% off & more\n今天 From=+1"
	endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		user, password, _ := r.BasicAuth()
		if user+password != "AC123secret" || r.PostFormValue("To") != "+15550123" || r.PostFormValue("From") != "+15550100" || r.PostFormValue("Body") != text {
			http.Error(w, `{"code":21604}`, http.StatusBadRequest)
			return
		}
		store()
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, `{"status":"queued","num_segments":"2","error_code":null,"error_message":null}`)
	})
	s.saveRecipe("SMS through a form", "https://api.sms.example.com", "http://"+endpoint.Address, "limit: 10000", "limit: 21")
	s.postTo("sms")
	s.Write("conf/secrets/sms-login", "Basic QUMxMjM6c2VjcmV0\n")
	message := fmt.Sprintf(`{"phone": "+15550123", "text": %q}`, text)
	s.Do("validate", "--strict")
	preview := s.Do("preview", s.Name, "--body", message)
	require.Contains(t, preview, "From=%2B15550100&To=%2B15550123")
	require.NotContains(t, preview, "QUMx")
	require.Contains(t, s.Refuse("preview", s.Name, "--body", `{"text": "a"}`), "there is no field body.phone")
	require.Zero(t, endpoint.Peak(path))

	run := s.Serving()
	s.awaitState(s.Post(`{"text": "to nobody"}`), "dead")
	require.Contains(t, s.Do("dead-letters", s.Name), "there is no field body.phone")
	for range 10 {
		s.awaitState(s.Post(message), "sent")
	}
	s.PostBatches(5, `{"body": `+message+`}`)
	isLimited := func(s status.Scheduler) bool { return s.AnyLane("limited") && s.Counts.Forwarded == 11 }
	s.Await("the day's segments are used", isLimited)
	testenv.Eventually(t, "status says so", func() bool { return strings.Contains(s.Do("status", s.Name), "22 of 21 segments in 24h") })

	// The count outlasts the process.
	run.Kill()
	s.Serving()
	s.Await("it is limited again", func(s status.Scheduler) bool { return len(s.Lanes) > 0 && s.AnyLane("limited") })
	time.Sleep(2 * time.Second)
	require.Equal(t, 11, endpoint.Count(t, path))
}

func TestTheRecipeForALanguageModel(t *testing.T) {
	s, vendor, app := newLoneSite(t), testenv.StartEndpoint(t), testenv.StartEndpoint(t)
	model := &testenv.Model{Requests: 300, Tokens: 40_000, Period: 5 * time.Second, Takes: func(string) time.Duration { return time.Second }}
	vendor.Follow(model.Script)
	s.saveRecipe("A language model by night", "https://api.llm.example.com", "http://"+vendor.Address, "https://app.example.com", "http://"+app.Address,
		`start: "22:00", end: "06:00", overnight: true, rate: 5`, `start: "00:00", end: "24:00", rate: 50`, "period: 1m", "period: 5s")
	s.postTo("summaries")
	s.Write("conf/secrets/llm-key", "Bearer k")
	s.Do("validate", "--strict")
	s.Serving()

	const documents = 100
	var want []string
	for i := range documents {
		id := s.Post(fmt.Sprintf(`{"text": "document \"%d\""}`, i), "Bufferbridge-Keys", fmt.Sprint("doc-", i))
		want = append(want, fmt.Sprintf(`doc-%d %s {"summary":"Re: Summarize: document \"%[1]d\""}`, i, id))
	}
	tooLong := s.Post(`{"text": "` + strings.Repeat("word ", 40_000) + `"}`)
	s.awaitState(tooLong, "dead")
	require.Contains(t, s.Do("dead-letters", s.Name), "can never fit the limit of 40,000 tokens in 5s")
	testenv.Eventually(t, "the app has every summary", func() bool { return app.Count(t, "summaries") >= documents })

	var got []string
	for _, m := range app.Read(t, "summaries") {
		got = append(got, fmt.Sprintf("%s %s %s", m.Keys[0], m.Properties["bufferbridge_source_id"], m.Body))
	}
	require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	calls, throttled := model.Calls()
	require.Len(t, calls, documents)
	require.Zero(t, throttled)
}
