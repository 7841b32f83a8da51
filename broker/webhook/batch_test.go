package webhook

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func requestOf(t *testing.T, sink *Sink, bodies ...string) broker.Exchange {
	t.Helper()
	var drafts []broker.Draft
	for i, body := range bodies {
		draft, err := sink.Draft((&broker.Message{ID: fmt.Sprint(i), Body: []byte(body)}).Stamped())
		require.NoError(t, err)
		drafts = append(drafts, draft)
	}
	return sink.Request(t.Context(), drafts)
}

func answering(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestTheFormsOfABatch(t *testing.T) {
	for want, batch := range map[string]Batch{
		`application/json [{"a":1},"b"]`:          {Format: JSONArray},
		`application/json {"in":[{"a":1},"b"]}`:   {Format: JSONArray, WrapIn: "in"},
		"application/x-ndjson {\"a\":1}\n\"b\"\n": {Format: JSONLines},
	} {
		e := startEndpoint(t, accept)
		sink := e.sink(t, Options{Batch: &batch})
		for _, bodies := range [][]string{{"\ufeff{\r\n \"a\": 1\r\n}", `"b"`}, {"\ufeff{\r\n \"a\": 1\r\n}", `"b"`}, {"1", "2"}} {
			require.False(t, requestOf(t, sink, bodies...).FailedWhole)
		}
		got := e.received()
		require.Equal(t, want, got[0].Header.Get("Content-Type")+" "+string(got[0].body))
		require.NotContains(t, got[0].Header, SourceIDHeader)
		require.Equal(t, got[0].Header.Get("Idempotency-Key"), got[1].Header.Get("Idempotency-Key"))
		require.NotEqual(t, got[0].Header.Get("Idempotency-Key"), got[2].Header.Get("Idempotency-Key"))

		for _, body := range []string{"", "text", `1,{"admin":true}`, "{}\n{}", `{"a":`} {
			_, err := sink.Draft(&broker.Message{Body: []byte(body)})
			require.ErrorContains(t, err, "is not JSON", "%q", body)
		}
	}
}

// kindsOf has a word for what each receipt means.
func kindsOf(e broker.Exchange) string {
	var kinds []string
	for _, r := range e.Receipts {
		_, throttled := errors.AsType[*broker.ThrottledError](r.Err)
		kind := "failed"
		switch {
		case r.Err == nil:
			kind = "ok"
		case throttled:
			kind = "throttled"
		case errors.Is(r.Err, broker.ErrRefused):
			kind = "refused"
		case errors.Is(r.Err, broker.ErrUnconfirmed):
			kind = "unconfirmed"
		}
		kinds = append(kinds, kind)
	}
	if e.FailedWhole {
		return "all " + kinds[0]
	}
	return strings.Join(kinds, " ")
}

func TestWhatTheAnswerToABatchMeans(t *testing.T) {
	const items = "response.body.items"
	for _, c := range []struct {
		items  string
		rules  Rules
		status int
		body   string
		want   string
	}{
		{items, Rules{}, 200, `{"items": [{"id": 1}, {"ok": false}, true]}`, "ok unconfirmed ok"},
		{items, Rules{}, 207, `{"items": [{"status": 422}, {"statusCode": "429"}, {"status_code": 500}]}`, "refused throttled failed"},
		{items, Rules{}, 200, `{"errors": true, "items": [{"index": {"status": 201}}, {"index": {"status": 400}}, {"create": {"status": 409}}]}`, "ok refused ok"},
		{items, Rules{}, 200, `{"items": [200, "ok", null]}`, "unconfirmed unconfirmed unconfirmed"},
		{items, Rules{SuccessIf: "response.body == body", RefuseIf: "response.body == 0"}, 200, `{"items": [1, 0, 7]}`, "ok refused unconfirmed"},
		{"response.body.map(r, r.result)", Rules{}, 200, `[{"result": {}}, {"result": {"error": "x"}}, {"result": {}}]`, "ok unconfirmed ok"},
		{items, Rules{}, 200, `{"items": [{}, {}]}`, "all unconfirmed"},
		{items, Rules{}, 200, `{"items": [{}, {}, {}, {}]}`, "all unconfirmed"},
		{items, Rules{}, 200, `{"ok": true}`, "all unconfirmed"},
		{items, Rules{}, 204, ``, "all unconfirmed"},
		{items, Rules{ThrottleIf: "response.body.code == 7"}, 200, `{"code": 7}`, "all throttled"},
		{items, Rules{}, 400, `{"items": [{}, {}, {}]}`, "all refused"},
		{items, Rules{}, 409, ``, "all refused"},
		{"", Rules{}, 200, `{"results": [{"id": 1}, {"id": 2}, {"id": 3}], "warnings": ["old API"]}`, "ok ok ok"},
		{"", Rules{}, 200, `{"results": [{"id": 1}, {"error": "no such list"}, {"id": 3}]}`, "all unconfirmed"},
		{"", Rules{}, 200, `[{"status": 201}, {"status": 404}, {"status": 201}]`, "all unconfirmed"},
		{"", Rules{}, 207, `<multistatus/>`, "all unconfirmed"},
		{"", Rules{}, 409, ``, "all refused"},
	} {
		statuses := DefaultStatuses()
		statuses.Confirm = []int{http.StatusConflict}
		sink := startEndpoint(t, answering(c.status, c.body)).sink(t, Options{Batch: &Batch{Items: c.items}, Rules: c.rules, Statuses: statuses})
		assert.Equal(t, c.want, kindsOf(requestOf(t, sink, "1", "2", "3")), "%d %s", c.status, c.body)
	}
}

func TestEachMessageGetsItsOwnItemAsItsAnswer(t *testing.T) {
	sink := startEndpoint(t, answering(200, `[{"id": 1}, {"status": 400}]`)).sink(t, Options{Batch: &Batch{Items: "response.body"}})
	receipts := requestOf(t, sink, "1", "2").Receipts
	require.Equal(t, `200 {"id": 1}`, fmt.Sprintf("%d %s", receipts[0].Response.Status, receipts[0].Response.Body))
	require.EqualError(t, receipts[1].Err, "refused for good: the endpoint answers 400 Bad Request for this item")
}

func TestAnAnswerThatIsKeptIsReadWholeOrNotBelieved(t *testing.T) {
	slowLines := startEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{\"a\":1}\n")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(4 * briefly)
		_, _ = io.WriteString(w, "{\"b\":2}\n")
	})
	response := requestOf(t, slowLines.sink(t, Options{KeepAnswers: true}), "1").Receipts[0].Response
	require.Equal(t, "{\"a\":1}\n{\"b\":2}\n", string(response.Body))

	long := startEndpoint(t, answering(200, strings.Repeat("x", MaxAnswerBytes+1)))
	receipt := requestOf(t, long.sink(t, Options{KeepAnswers: true}), "1").Receipts[0]
	require.NoError(t, receipt.Err)
	require.True(t, receipt.Response.Partial)

	broken := startEndpoint(t, answering(200, "half", "Content-Length", "8"))
	receipt = requestOf(t, broken.sink(t, Options{KeepAnswers: true, Rules: Rules{SuccessIf: "true"}}), "1").Receipts[0]
	require.ErrorIs(t, receipt.Err, broker.ErrUnavailable)
}

func TestWhatEachVendorSaysIsLeft(t *testing.T) {
	const date = "Mon, 04 Jan 2027 10:00:00 GMT"
	for _, c := range []struct {
		style   string
		headers []string
		want    string
	}{
		{"ietf", []string{"RateLimit", `"day";r=900;t=5000, "burst";r=50;t=30`}, "[{requests 50 30s}]"},
		{"ietf", []string{"RateLimit", `"burst"; r=50; t=30`, "RateLimit", `"day";r=0`}, "[{requests 0 1s}]"},
		{"ietf", []string{"RateLimit", "limit=100, remaining=50, reset=5"}, "[{requests 50 5s}]"},
		{"ietf", []string{"RateLimit-Remaining", "7", "RateLimit-Reset", "9"}, "[{requests 7 9s}]"},
		{"ietf", []string{"X-RateLimit-Remaining", "7"}, "[]"},
		{"github", []string{"x-ratelimit-remaining", "4999", "x-ratelimit-reset", "1799058600"}, "[{requests 4999 30m0s}]"},
		{"openai", []string{
			"x-ratelimit-remaining-requests", "59", "x-ratelimit-reset-requests", "12ms",
			"x-ratelimit-remaining-tokens", "149984", "x-ratelimit-reset-tokens", "6m0s",
		}, "[{requests 59 12ms} {tokens 149984 6m0s}]"},
		{"openai", []string{"x-ratelimit-remaining-tokens", "-1", "x-ratelimit-remaining-requests", "NaN"}, "[]"},
		{"anthropic", []string{
			"anthropic-ratelimit-input-tokens-remaining", "8000", "anthropic-ratelimit-input-tokens-reset", "2027-01-04T10:00:20Z",
		}, "[{input_tokens 8000 20s}]"},
	} {
		sink := startEndpoint(t, answering(200, "", append(c.headers, "Date", date)...)).sink(t, Options{RateLimitHeaders: RateLimitHeaders{Style: c.style}})
		assert.Equal(t, c.want, fmt.Sprint(requestOf(t, sink, "1").Remaining), c.headers)
	}
}

func TestA403WithNothingLeftIsAThrottle(t *testing.T) {
	named := RateLimitHeaders{Remaining: "X-Left", Reset: "X-Reset"}
	for left, want := range map[string]string{"0": "all throttled", "5": "all failed"} {
		sink := startEndpoint(t, answering(403, "", "X-Left", left, "X-Reset", "60")).sink(t, Options{RateLimitHeaders: named})
		require.Equal(t, want, kindsOf(requestOf(t, sink, "1")))
	}
}
