package webhook

import (
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

// reply is an answer. Its status is 200 if that is 0.
type reply struct {
	status           int
	body, retryAfter string
}

func (r reply) write(w http.ResponseWriter, _ *http.Request) {
	if r.retryAfter != "" {
		w.Header().Set("Retry-After", r.retryAfter)
	}
	w.WriteHeader(cmp.Or(r.status, http.StatusOK))
	_, _ = io.WriteString(w, r.body)
}

// conversation returns a function that sends a message through one sink, and has the endpoint give a reply to it.
func conversation(t *testing.T, options Options) func(reply) error {
	next := make(chan reply, 1)
	sink := startEndpoint(t, func(w http.ResponseWriter, r *http.Request) { (<-next).write(w, r) }).sink(t, options)
	return func(r reply) error {
		next <- r
		return send(t, sink, broker.Message{Body: []byte(`{"to":"1"}`)})
	}
}

func TestAFailureInsideA200IsNotConfirmed(t *testing.T) {
	answer := conversation(t, Options{})
	const failure = `{"ok":false,"error":"` + secretText + `"}`
	for _, body := range []string{failure, "\ufeff\r\n" + failure, failure + "<!-- 3 ms -->", `{"errors":true,"items":"` + strings.Repeat("x", 2<<20)} {
		err := answer(reply{body: body})
		require.Equal(t, "unconfirmed", meaning(err))
		require.ErrorContains(t, err, "response.success_if")
		var kept *broker.AnswerError
		require.ErrorAs(t, err, &kept)
		require.NotEmpty(t, kept.Body)
		require.LessOrEqual(t, len(kept.Body), broker.MaxAnswerBytes)
	}
	for _, body := range []string{"", "ok", "[OK] sent", `{"ok":true}`, `{"cut`, strings.Repeat(" ", 2<<20), `["` + strings.Repeat("x", 2<<20) + `"]`} {
		require.NoError(t, answer(reply{body: body}))
	}
}

func TestRules(t *testing.T) {
	statuses := DefaultStatuses()
	statuses.Confirm = []int{http.StatusConflict}
	answer := conversation(t, Options{Statuses: statuses, Rules: Rules{
		SuccessIf:  `response.body.code == 0 && response.body.to == body.to`,
		RefuseIf:   `response.body.code == 2`,
		ThrottleIf: `response.body.code == 3`,
	}})
	for r, want := range map[reply]string{
		{body: `{"code":0,"to":"1","error":"none of ours"}`}: "done",
		{body: `{"code":0,"to":"2"}`}:                        "unconfirmed",
		{body: `{"code":1}`}:                                 "unconfirmed",
		{body: `{"code":2}`}:                                 "refused",
		{body: `{"code":3}`}:                                 "throttled",
		{body: `{"` + secretText + `":0}`}:                   "unconfirmed",
		{body: `<html>` + secretText}:                        "unconfirmed",
		{status: 204}:                                        "unconfirmed",
		{status: 400, body: `{"code":3}`}:                    "throttled",
		{status: 400, body: `<html>`}:                        "refused",
		{status: 409, body: `{"code":2}`}:                    "done",
		{status: 409, body: `{"code":3}`}:                    "throttled",
		{status: 429, body: `{"code":2}`}:                    "throttled",
		{status: 500, body: `{"code":0,"to":"1"}`}:           "failed",
		{status: 500, body: `{"code":2}`}:                    "refused",
		{status: 502, body: `{"code":2}`}:                    "unavailable",
	} {
		assert.Equal(t, want, meaning(answer(r)), "%+v", r)
	}
	long := `{"code":0,"to":"1","more":"` + strings.Repeat("x", MaxAnswerBytes) + `"}`
	require.ErrorContains(t, answer(reply{body: long}), "body is too long")
}

func TestARuleThatFailsConfirmsNothing(t *testing.T) {
	answer := conversation(t, Options{Rules: Rules{SuccessIf: `response.body.ok`, RefuseIf: `response.body.error == "bad"`}})
	err := answer(reply{body: `{"ok":true}`})
	require.ErrorIs(t, err, broker.ErrUnconfirmed)
	require.ErrorContains(t, err, "response.refuse_if fails, since there is no field error")

	_, err = NewSink(Options{URL: "http://127.0.0.1:1", Rules: Rules{ThrottleIf: "("}})
	require.ErrorContains(t, err, "response.throttle_if")
}

func TestWithoutSuccessIfTheConventionsApply(t *testing.T) {
	answer := conversation(t, Options{Rules: Rules{ThrottleIf: `response.body.?error.orValue("") == "ratelimited"`}})
	require.NoError(t, answer(reply{body: `{"ok":true}`}))
	require.Equal(t, "throttled", meaning(answer(reply{body: `{"ok":false,"error":"ratelimited"}`})))
	require.Equal(t, "unconfirmed", meaning(answer(reply{body: `{"ok":false}`})))
}

func TestABodyThatIsLateOrCompressedOrCut(t *testing.T) {
	outcome := func(options Options, answer http.HandlerFunc) string {
		return meaning(send(t, startEndpoint(t, answer).sink(t, options), broker.Message{}))
	}
	late := func(parts ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			for _, part := range parts {
				_ = http.NewResponseController(w).Flush()
				time.Sleep(2 * briefly)
				_, _ = io.WriteString(w, part)
			}
		}
	}
	require.Equal(t, "unconfirmed", outcome(Options{}, late(`{"ok":`, `false}`)))
	require.Equal(t, "done", outcome(Options{Rules: Rules{SuccessIf: `response.body == "all sent"`}}, late("all ", "sent")))
	require.Equal(t, "unconfirmed", outcome(Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		_, _ = io.WriteString(packer, `{"ok":false}`)
		_ = packer.Close()
	}))
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "12")
		_, _ = io.WriteString(w, `{"ok":`)
	}
	require.Equal(t, "unavailable", outcome(Options{}, cut))
	require.Equal(t, "unavailable", outcome(Options{Rules: Rules{SuccessIf: `!response.body.contains("false")`}}, cut))
}

func requireWait(t *testing.T, want time.Duration, err error) {
	t.Helper()
	var throttled *broker.ThrottledError
	require.ErrorAs(t, err, &throttled)
	require.InDelta(t, want.Seconds(), throttled.RetryAfter.Seconds(), 10)
}

func TestRetryAfterIsObeyedWithAnyStatus(t *testing.T) {
	answer := conversation(t, Options{})
	for _, status := range []int{200, 302, 403, 409, 413, 429, 500, 503, 504} {
		err := answer(reply{status: status, body: `{"ok":false}`, retryAfter: "60"})
		requireWait(t, time.Minute, err)
		require.NotContains(t, err.Error(), "credentials")
		require.NotErrorIs(t, err, broker.ErrRefused)
	}
	require.ErrorContains(t, answer(reply{status: 404, retryAfter: "60"}), "check the URL")
	require.ErrorContains(t, answer(reply{status: 429, retryAfter: secretText}), "Retry-After that is not understood")
	require.Equal(t, "refused", meaning(answer(reply{status: 422, retryAfter: "0"})))

	require.NoError(t, answer(reply{}))
	require.NoError(t, answer(reply{status: 202, retryAfter: "60"}))
	require.NoError(t, answer(reply{retryAfter: "60"}), "a 202 says only when to ask for the result")
	requireWait(t, time.Minute, answer(reply{}))
}

func TestARetryAfterOnEveryAnswerCountsOnlyWithAThrottle(t *testing.T) {
	answer := conversation(t, Options{})
	for _, c := range []struct {
		status int
		want   string
	}{{200, "done"}, {200, "done"}, {422, "refused"}, {500, "failed"}} {
		require.Equal(t, c.want, meaning(answer(reply{status: c.status, retryAfter: "60"})))
	}
	requireWait(t, time.Minute, answer(reply{status: 429, retryAfter: "60"}))
}

func TestTheSpellingsOfRetryAfter(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	then := now.Add(90 * time.Second)
	read := func(text string) retryAfter {
		return readRetryAfter(http.Header{"Retry-After": {text}, "Date": {now.Format(http.TimeFormat)}})
	}
	for _, text := range []string{
		"90", "90.0", `"90"`, "90, 90", "90s", "1m30s", "90000ms", "90 Seconds", "1.5 minutes",
		strconv.FormatInt(then.Unix(), 10), strconv.FormatInt(then.UnixMilli(), 10), strconv.FormatInt(then.UnixMicro(), 10),
		then.Format(http.TimeFormat), then.Format(time.RFC1123), then.Format(time.RFC1123Z), then.Format(time.ANSIC), then.String(),
		"Friday, 01-Jan-27 00:01:30 GMT", "Fri, 1 Jan 2027 08:01:30 +0800", "2027-01-01T00:01:30Z", "2027-01-01T00:01:30.000+0000",
		"2027-01-01T08:01:30+08:00", "2027-01-01T00:01:30", "2027-01-01 00:01:30",
	} {
		assert.Equal(t, retryAfter{present: true, understood: true, wait: 90 * time.Second}, read(text), text)
	}
	for _, text := range []string{"0", "-5", "-1e300", "1700000000", now.Add(-time.Hour).Format(http.TimeFormat)} {
		assert.Equal(t, retryAfter{present: true, understood: true}, read(text), text)
	}
	for _, text := range []string{"soon", "NaN", "Inf", "1e30", "1,500", "Fri, 01 Jan 2027 08:01:30 CST"} {
		assert.Equal(t, retryAfter{present: true}, read(text), text)
	}
	require.Equal(t, 500*time.Millisecond, read("0.5").wait)
	require.Equal(t, longestRetryAfter, read("999999999").wait)
}
