package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

func TestKafkaReadingsShareClientsOnlyUnderOneLogin(t *testing.T) {
	t.Parallel()
	var clients clientPool
	shareWithFirst := func(change func(*settings)) bool {
		first := settings{Address: "127.0.0.1:1", Topic: "a", Group: "a"}
		second := first
		change(&second)
		return clients.idleFor(first.connection()) == clients.idleFor(second.connection())
	}
	require.True(t, shareWithFirst(func(e *settings) { e.Topic, e.Group = "b", "b" }))
	require.False(t, shareWithFirst(func(e *settings) { e.Address = "127.0.0.1:2" }))
	require.False(t, shareWithFirst(func(e *settings) { e.SASL = &saslSettings{Mechanism: "plain", Username: "b"} }))
	require.False(t, shareWithFirst(func(e *settings) { e.TLS = new(secret.TLS) }))
}
