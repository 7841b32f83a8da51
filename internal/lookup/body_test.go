package lookup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func TestBodiesAsProducersWriteThem(t *testing.T) {
	const confluent = "\x00\x00\x00\x7b\x22" // The schema's id reads as {".
	set, err := NewSet("uid", "body.scores.3")
	require.NoError(t, err)
	for body, want := range map[string]map[string]string{
		`{"uid": 42.0}`:                            {"uid": "42"},
		`{"uid": 4.2e1}`:                           {"uid": "42"},
		`{"uid": "42.0"}`:                          {"uid": "42.0"},
		`{"uid": 9007199254740993.0}`:              {"uid": "9007199254740993"},
		`{"uid": 1e999999999}`:                     {"uid": "1e999999999"},
		confluent + `{"uid": 42}`:                  {"uid": "42"},
		confluent + `{"a": NaN, "uid": 42}`:        {"uid": "42"},
		`{"a":-Infinity,"b":Infinity,"uid":"NaN"}`: {"uid": "NaN"},
		`{"a": NaN, "uid": "\" NaN \\"}`:           {"uid": `" NaN \`},
		`{"a": {"uid": NaN}, "uid": NaN}`:          {"uid": "NaN"},
		`{"scores": [NaN,Infinity,-Infinity,7]}`:   {"body.scores.3": "7"},

		confluent:                         {},
		confluent + "\x06uid\x54":         {},
		"\x01\x00\x00\x00\x01{\"uid\":1}": {},
		`NaN: {"uid": 1}`:                 {},
		`{"a": 1NaN, "uid": 1}`:           {},
		`{"uid": 1, "a": ` + strings.Repeat("[", 20_000) + "NaN" + strings.Repeat("]", 20_000) + "}": {},
	} {
		require.Equal(t, want, set.Of(&broker.Message{Body: []byte(body)}), "%.40q", body)
	}
}

func TestATypedValueIsSpeltAsAMessagesIs(t *testing.T) {
	for typed, want := range map[string]string{
		"42": "42", "4.2e1": "42", `"42.0"`: "42.0", "007": "007", "10.0.0.1": "10.0.0.1", "true": "true", "/v1": "/v1", "": "",
	} {
		require.Equal(t, want, ParseValue(typed))
	}
}
