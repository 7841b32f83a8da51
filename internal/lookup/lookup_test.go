package lookup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
)

func TestWhereAFieldIsFound(t *testing.T) {
	want := map[string]string{
		"uid": "from a property", "property.uid": "from a property", "body.uid": "42", "n": "12345678901234567890", "null": "", "a.b": "dotted",
		"body.a.b": "é", "body.items.1.sku": "y", "*": "star", "tag": "paid", "message.tag": "paid", "key": "in the body", "message.key": "k1",
	}
	names := []string{"absent", "property.n", "body.items.#", "body.u?d", "@this", "body.items.2"}
	for name := range want {
		names = append(names, name)
	}
	set, err := NewSet(names...)
	require.NoError(t, err)
	require.Equal(t, want, set.Of(&broker.Message{
		Tag: "paid", Keys: []string{"k1", "k2"}, Headers: []broker.Header{{Name: "uid", Value: []byte("from a property")}},
		Body: []byte("\ufeff" + `{"uid": 42, "n": 12345678901234567890, "null": null, "a.b": "dotted", "a": {"b": "\u00e9"},
			"items": [{"sku": "x"}, {"sku": "y"}], "*": "star", "key": "in the body"}`),
	}))
	for _, body := range []string{"", `log line {"uid": 1}`, `{"uid": 1`, strings.Repeat("[", 4<<20)} {
		require.Empty(t, set.Of(&broker.Message{Body: []byte(body)}), "%.20s", body)
	}
}

func TestBadNames(t *testing.T) {
	for _, name := range []string{"", "a=b", "$.a", "body.", "body.a..b", "body.items[0]", "message.id", "property.", strings.Repeat("a", 201)} {
		_, err := NewSet(name)
		require.Error(t, err, name)
	}
}
