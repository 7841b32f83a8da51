package expr

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func answered(body string) *Input {
	return &Input{
		Message: broker.Message{
			ID: "orders/0/7", Body: []byte("\ufeff" + `{"user": {"id": 9007199254740993}}`), Tag: "paid", Keys: []string{"a", "b"}, OrderKey: "a",
			Timestamp: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC),
			Headers:   []broker.Header{{Name: "tenant", Value: []byte("acme")}, {Name: "tenant", Value: []byte("other")}},
		},
		Response: broker.Response{Status: 200, Header: http.Header{"X-Result": {"a", "b"}}, Body: []byte(body)},
	}
}

func holds(t *testing.T, text string, in *Input) (bool, error) {
	t.Helper()
	condition, err := CompileCondition(text)
	require.NoError(t, err, text)
	return condition.Holds(in)
}

func TestWhatAnExpressionSees(t *testing.T) {
	const body = `{"ok": true, "id": 9007199254740993, "top": 18446744073709551615, "huge": 123456789012345678901234567890,
		"price": 1.5, "none": null, "items": [{"n": 1}, {"n": 2.0}], "map": {"d": 1, "b": 1, "a": 1, "e": 1, "c": 1}}`
	for _, text := range []string{
		`response.body.ok`, `response.status == 200`, `response.body.none == null`, `!has(response.body.error)`,
		`response.body.?error.orValue("") == ""`, `response.body.price > 1`, `response.body.items.all(i, i.n in [1, 2])`,
		`response.body.id == 9007199254740993`, `response.body.id != 9007199254740992`, `response.body.id == body.user.id`,
		`string(response.body.id) == "9007199254740993"`, `response.body.top == 18446744073709551615u`,
		`response.body.huge == "123456789012345678901234567890"`, `response.body.map.map(k, k).join() == "abcde"`,
		`response.body.items[0] == {"n": 1}`, `response.body.items[0] == response.body.items[0]`,
		`response.headers["X-RESULT"] == "a, b"`, `"x-Result" in response.headers`, `property.tenant == "acme"`,
		`message.id == "orders/0/7" && message.tag.upperAscii() == "PAID" && message.key == "a" && "b" in message.keys && message.group == "a"`,
		`message.timestamp.getHours() == 3`,
	} {
		got, err := holds(t, text, answered(body))
		assert.NoError(t, err, text)
		assert.True(t, got, text)
	}
}

func TestABodyThatIsNotJSONIsText(t *testing.T) {
	for _, body := range []string{"", "OK", "<code>0</code>", "100 sent", `{"cut":`, strings.Repeat("[", 20000)} {
		in := answered(body)
		in.Message.Tag = body
		got, err := holds(t, `response.body == message.tag`, in)
		require.NoError(t, err)
		require.True(t, got)
	}
}

func TestAFaultInTheTextIsFoundAtOnce(t *testing.T) {
	for text, want := range map[string]string{
		`response.body.ok = true`:                   "at column 18 of the expression",
		"true &&\n  nothing":                        "at line 2, column 3 of the expression",
		`response.staus == 200`:                     "response.status, response.headers",
		`response.body.code == OK`:                  "put text in quotes",
		`response.status == "200"`:                  "no matching overload",
		`response.status`:                           "type int, where a bool is needed",
		`now() > message.timestamp`:                 "undeclared reference to 'now'",
		`message.tag.matches("(")`:                  "invalid matches argument",
		strings.Repeat("(", 500) + "true":           "recursion",
		strings.Repeat("true || ", 1000) + "false ": "at most 4096 bytes",
	} {
		_, err := CompileCondition(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFailureQuotesNoValue(t *testing.T) {
	body := `{"secret": "hunter2", "list": [` + strings.Repeat("1,", 2000) + `1]}`
	for text, want := range map[string]string{
		`response.body.ok`:                                             "there is no field ok",
		`response.body[response.body.secret]`:                          "is not there",
		`response.body.list[5000] == 1`:                                "is not there",
		`response.body.secret`:                                         "type string, and not true or false",
		`timestamp(response.body.secret) > message.timestamp`:          "not of the type",
		`response.body.secret > 1`:                                     "not of the type",
		`response.body.list.all(a, response.body.list.all(b, a == b))`: "too many steps",
	} {
		_, err := holds(t, text, answered(body))
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAPartOfABodyDecidesNothing(t *testing.T) {
	in := answered(`{}`)
	in.Response.Partial = true
	for _, text := range []string{`!has(response.body.error)`, `!response.body.contains("error")`, `response.body.?ok.orValue(true)`} {
		_, err := holds(t, text, in)
		require.ErrorIs(t, err, errBodyMissing, text)
	}
}

func TestReadsResponseBody(t *testing.T) {
	for text, want := range map[string]bool{`has(response.body.id)`: true, `response.body == ""`: true, `response.status == 200 && body.ok`: false} {
		condition, err := CompileCondition(text)
		require.NoError(t, err)
		require.Equal(t, want, condition.ReadsResponseBody(), text)
	}
}
