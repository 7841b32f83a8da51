package load

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARocketMQNamespace(t *testing.T) {
	loadWith := func(sourceKeys string) *Set {
		loader := inFolder(t, map[string]string{
			"conf.yml": "{timezone: UTC, schedulers: [{name: s, config_file: s.yml}]}",
			"s.yml": fmt.Sprintf(`
source: {type: rocketmq, address: "127.0.0.1:8081", topic: T, group: G, %s}
target: {type: rocketmq, address: "127.0.0.1:8081", topic: T, namespace: rmq-cn-2}
time_windows: [{id: 1, start: "00:00", end: "23:59", enable: true, rate_limiter_config: {rate: 10}}]`, sourceKeys),
		})
		return loader.Load()
	}
	set := loadWith("namespace: rmq-cn-1")
	require.Empty(t, set.Problems.Errors(), "one name in two namespaces is two topics")
	source, target := builtIn.Buffer(set.Entries[0].Scheduler), builtIn.Target(set.Entries[0].Scheduler)
	require.Equal(t, "rmq-cn-1", source.Namespace)
	require.Equal(t, "rmq-cn-2", target.Namespace)

	require.Contains(t, fmt.Sprint(loadWith(`namespace: a, admin_address: "127.0.0.1:9876"`).Problems.Errors()), "admin_address")
	require.Contains(t, fmt.Sprint(loadWith(`namespace: "a b"`).Problems.Errors()), "letters, digits")
}
