package load

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These digests are those that the releases computed. If one changed, the first apply after an upgrade would undo
// signals, and the buffer would be prepared again.
func TestReleasedConfigsKeepTheirDigests(t *testing.T) {
	const windows = `
time_windows:
  - {id: night, start: "22:00", end: "06:00", overnight: true, days: [mon, fri], except_dates: [2027-01-01], enable: true,
     max_messages: 1000, warm_up: 1m, rate_limiter_type: redis, rate_limiter_config: {rate: 20, redis_address: "redis:6379"}}
`
	for name, c := range map[string]struct{ file, digest, ends, buffer string }{
		"kafka": {`
dead_letter_topic: dead
source: {type: kafka, address: "a:9092,b:9092", topic: buffer, group: bridge, ordering: key, commit_interval: 2s, poll_period: 1s,
  defer_topic: deferred, tls: true, sasl: {mechanism: scram-sha-512, username: bridge, password_ref: "env:BUFFERBRIDGE_KAFKA"}}
target: {type: kafka, address: "c:9092", topic: orders}`,
			"a412ac4f66f0a008", "2b13b654e880c769", "a:9092,b:9092/buffer/bridge"},
		"keys newer than the first release": {`
dead_letter_topic: dead
source: {type: kafka, address: "a:9092", topic: buffer, group: bridge}
target: {type: kafka, address: "c:9092", topic: orders, compression: none, partitioner: crc32}
expiry: {max_age: 6h, action: drop}
backpressure: [{type: lag, group: db, max: 1000}]`,
			"273de67d96b294c4", "4392da95189e69d7", "a:9092/buffer/bridge"},
		"http with no default that has changed": {`
dead_letter_topic: dead
max_attempts: 16
source: {type: kafka, address: "a:9092", topic: buffer, group: bridge, ordering: partition}
target: {type: http, url: "https://api.example.com/orders", max_in_flight: 8, refuse_on: [400, 404]}`,
			"eac3ebab3e4f960c", "a4bb5c22686db7e5", "a:9092/buffer/bridge"},
		"nsq": {`
source: {type: nsq, lookupd: "a:4161", topic: buffer, channel: bridge, envelope: json, msg_timeout: 30s, max_message_bytes: 2048}
target: {type: nsq, address: "c:4150", http_address: "c:4151", topic: orders, envelope: json, auth_secret_ref: "file:nsq"}`,
			"41c10b0228953fe0", "1298a04ee0aeb436", "a:4161/buffer/bridge"},
		"rules": {`
source: {type: rocketmq, address: "a:8081", topic: BUFFER, group: BRIDGE, admin_address: "a:9876", tag_filter: paid, retention: 200h}
target: {type: rocketmq, address: "c:8081", topic: ORDERS, group_by_key: true}
frequency_rules:
  record_fields: [order]
  rules:
    - {period: 10s, threshold: 4, fields: [uid], code: 7}
    - {name: daily, period: day, threshold: 20, fields: [uid, body.shop], action: divert, divert_topic: EXCESS}
api_rules:
  app_field: app
  url_field: url
  on_error: allow
  configs: [{appId: 1048576, limits: [{api: /v1/user, limit: 100, unit: 60}, {api: "/v1/{id}", limit: 5, action: drop}]}]`,
			"9e69668f9d20cf4f", "d2bbb523bb5cc445EXCESS", "a:8081/BUFFER/BRIDGE"},
	} {
		t.Run(name, func(t *testing.T) {
			entry := mustLoad(t, schedulerFile, c.file+windows)
			require.Equal(t, []string{c.digest, c.ends, c.buffer}, []string{entry.Digest, entry.Scheduler.EndsDigest(), entry.Buffer})

			byDefault := strings.NewReplacer("max_attempts: 16\n", "", ", ordering: partition", "").Replace(c.file)
			require.Contains(t, mustLoad(t, schedulerFile, byDefault+windows).EarlierDigests(), c.digest)
		})
	}
}
