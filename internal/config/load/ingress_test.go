package load

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

func TestBadStoresAndIngressesAreRefused(t *testing.T) {
	const (
		store = `"source": {"type": "store"}, `
		nsq   = `"source": {"type": "nsq", "address": "h:1", "topic": "a", "channel": "b"}, `
		token = `"token_ref": "file:t"`
	)
	for keys, want := range map[string]string{
		store + `"ingress": {"max_body": "1MiB"}`:                                                                   "anyone could post",
		store + `"ingress": {"token_ref": "hunter2"}`:                                                               "file:NAME",
		store + `"ingress": {` + token + `, "max_body": "1,5MiB"}`:                                                  "write a size from 1KiB to 16MiB",
		store + `"ingress": {` + token + `, "keep_headers": ["cookie"]}`:                                            "never stores this header",
		store + `"ingress": {"verify": {"type": "hmac", "secret_ref": "file:s"}}`:                                   "header: is missing",
		store + `"ingress": {"verify": {"type": "github", "secret_ref": "file:s"}, "dedup_field": "property.X-Id"}`: "add keep_headers: [X-Id]",
		nsq + `"ingress": {` + token + `, "dedup_window": "1h"}`:                                                    "cannot tell a repeat",
		nsq + `"ingress": {` + token + `, "keep_headers": ["X-Id"]}`:                                                "holds only bodies",
		store + `"dead_letter_topic": "dead"`:                                                                       "in the buffer's own topic",
		`"source": {"type": "store", "max_bytes": 10}`:                                                              "write a size from 1MiB",
		`"source": {"type": "store", "topic": "out"}`:                                                               "would go round for ever",
	} {
		s, problems := config.ParseJSON([]byte(`{"target": {"type": "store", "topic": "out"}, `+keys+`}`), "s", "UTC", builtIn)
		require.Nil(t, s, keys)
		require.Contains(t, problems.Errors().String(), want)
		require.NotContains(t, problems.String(), "hunter2")
	}
}
