package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

func TestTheKeysForRocketMQsOffsetsAreRead(t *testing.T) {
	const block = "rocketmq:"
	const admin = block + "\n  admin_address: ns:9876\n  "
	buffer, _ := mustLoad(t, block, admin+"admin_tls: {server_name: mq}\n  accept_skipped_backlog: true").Scheduler.Ends()
	require.Equal(t, &secret.TLS{ServerName: "mq"}, buffer.AdminTLS)
	require.True(t, buffer.AcceptSkippedBacklog)
	buffer, _ = mustLoad(t, block, admin+"buffer_consumer_tls: true\n  admin_plaintext: true").Scheduler.Ends()
	require.True(t, buffer.AdminPlaintext)

	for keys, want := range map[string]string{
		block + "\n  admin_tls: true":                      "give admin_address too",
		admin + "admin_tls: true\n  admin_plaintext: true": "not both",
		admin + "admin_plaintext: true":                    "has no effect",
	} {
		require.Contains(t, load(t, block, keys).Problems.String(), want)
	}
}
