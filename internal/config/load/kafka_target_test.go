package load

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const nsqTarget = "  type: nsq\n  lookupd: l:4161\n  topic: orders\n  envelope: json\n"

func withKafkaTarget(t *testing.T, keys string, edits ...string) Loader {
	t.Helper()
	return withEnds(t, append(edits, nsqTarget, "  {type: kafka, address: 't:9092', topic: orders, "+keys+"}\n")...)
}

func TestKafkaTargetKeys(t *testing.T) {
	plain := schedulerOf(t, withKafkaTarget(t, ""))
	require.Equal(t, plain.Digest(), schedulerOf(t, withKafkaTarget(t, "timestamp: auto, partitioner: murmur2, compression: auto")).Digest())

	s := schedulerOf(t, withKafkaTarget(t, "timestamp: Send, partitioner: source, compression: none", "commit_interval: 200ms", "compression: gzip"))
	require.Contains(t, jsonOf(t, s.Target), `"timestamp":"send","partitioner":"source","compression":"none"`)
	require.Contains(t, jsonOf(t, s.Source), `"compression":"gzip"`)

	s = schedulerOf(t, withKafkaTarget(t, `tls: true, sasl: {mechanism: OAUTHBEARER}, oauthbearer: {extensions: {logicalCluster: lkc-1},
    oauth2: {token_url: "https://login.example.com/token", client_id: c, client_secret_ref: "file:s", scopes: [kafka]}}`))
	require.JSONEq(t, `{"extensions": {"logicalCluster": "lkc-1"},
		"oauth2": {"token_url": "https://login.example.com/token", "client_id": "c", "client_secret_ref": "file:s", "scopes": ["kafka"]}}`,
		string(s.Target.Keys.Get("oauthbearer")))
}

func TestWhatIsWrongWithAKafkaTarget(t *testing.T) {
	client := func(url string) string {
		return fmt.Sprintf(`sasl: {mechanism: oauthbearer}, oauthbearer: {oauth2: {token_url: %q, client_id: c, client_secret_ref: "file:s"}}`, url)
	}
	for keys, want := range map[string]string{
		"timestamp: now":                                  "write one of: auto, original, send",
		"partitioner: fnv":                                "write one of: murmur2, crc32, source",
		"compression: brotli":                             "write one of: auto, none, snappy, gzip, lz4, zstd",
		"sasl: {mechanism: oauthbearer}":                  "oauthbearer: is missing",
		"sasl: {mechanism: oauthbearer}, oauthbearer: {}": "give one of token_ref and oauth2",
		"sasl: {mechanism: oauthbearer}, oauthbearer: {token_ref: hunter2}":                            "names a secret and does not hold it",
		"sasl: {mechanism: oauthbearer}, oauthbearer: {token_ref: ''}":                                 "is empty",
		"sasl: {mechanism: oauthbearer}, oauthbearer: {token_ref: 'file:t'}":                           "sends the token in the clear",
		"sasl: {mechanism: oauthbearer}, oauthbearer: {token_ref: 'file:t', extensions: {pool-id: a}}": "a name of letters",
		"sasl: {mechanism: plain, username: u, password_ref: 'file:p'}, oauthbearer: {}":               "needs sasl: {mechanism: oauthbearer}",
		client("http://login.example.com/token"):                                                       "write an https URL",
		client("https://c:hunter2@login.example.com/token"):                                            "no user, password or query",
		client("https://login.example.com/token?key=hunter2"):                                          "no user, password or query",
		client("hunter2"): "write a URL",
	} {
		problems := fmt.Sprint(withKafkaTarget(t, keys).Load().Problems)
		require.Contains(t, problems, want, keys)
		require.NotContains(t, problems, "hunter2")
	}
	fromNSQ := withKafkaTarget(t, "partitioner: source", kafkaSource, "  {type: nsq, address: 'n:4150', topic: t, channel: c}\n#")
	require.Contains(t, fmt.Sprint(fromNSQ.Load().Problems.Errors()), "keeps the partitions of a Kafka buffer, and this buffer is nsq")
}
