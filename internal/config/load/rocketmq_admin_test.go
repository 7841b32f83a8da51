package load

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheKeysForRocketMQsOffsetsAreRead(t *testing.T) {
	const block = "rocketmq:"
	const admin = block + "\n  admin_address: ns:9876\n  "
	buffer := mustLoad(t, block, admin+"admin_tls: {server_name: mq}\n  accept_skipped_backlog: true").Scheduler.Source
	require.Contains(t, jsonOf(t, buffer), `"admin_tls":{"server_name":"mq"},"accept_skipped_backlog":true`)
	buffer = mustLoad(t, block, admin+"buffer_consumer_tls: true\n  admin_plaintext: true").Scheduler.Source
	require.Contains(t, jsonOf(t, buffer), `"admin_plaintext":true`)

	for keys, want := range map[string]string{
		block + "\n  admin_tls: true":                      "give admin_address too",
		admin + "admin_tls: true\n  admin_plaintext: true": "not both",
		admin + "admin_plaintext: true":                    "has no effect",
	} {
		require.Contains(t, loadEdited(t, block, keys).Problems.String(), want)
	}
}
