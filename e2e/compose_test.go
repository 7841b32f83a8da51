package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/rig"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/starter"
)

// No container runs here. The file's own commands and variables do, with local servers for its services,
// on the sample config with topics of this test's own.
func TestTheComposeFilesCommandsRunTheSample(t *testing.T) {
	s := newSite(t)
	cluster, redis := testenv.RocketMQ(t), testenv.StartRedis(t)
	file, err := filepath.Abs("../docker-compose.yml")
	require.NoError(t, err)
	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(s.Must(testenv.Need(t, "TEST_COMPOSE"), "--file", file, "config", "--format", "json")), &project))

	require.NotContains(t, project.Services, "kafka")
	require.Subset(t, strings.Fields(s.Must(testenv.Need(t, "TEST_COMPOSE"), "--file", file, "--profile", "kafka", "--profile", "nsq", "config", "--services")),
		[]string{"kafka", "nsqd", "nsqlookupd"})

	own := testenv.Unique("PRIORITY") + "_"
	for _, name := range []string{"conf.yml", "schedulers/high_priority_scheduler.yml", "schedulers/low_priority_scheduler.yml"} {
		text, err := os.ReadFile("../conf/" + name)
		require.NoError(t, err)
		s.Write("conf/"+name, strings.ReplaceAll(string(text), "PRIORITY_", own))
	}
	for _, topic := range []string{"HIGH_%BUFFER", "HIGH_%TARGET", "LOW_%BUFFER", "LOW_%TARGET"} {
		cluster.CreateTopic(t, strings.Replace(topic, "%", own, 1), false)
	}

	local := strings.NewReplacer("temporal:7233", s.Temporal, "redis:6379", redis.Address, "0.0.0.0:8234", "127.0.0.1:0")
	for _, name := range []string{"worker", "worker", "starter"} {
		service := project.Services[name]
		s.Env = []string{"BUFFERBRIDGE_TEMPORAL_ADDRESS=" + testenv.FreeAddress(t)} // unless the file sets it
		for variable, value := range service.Environment {
			s.Env = append(s.Env, variable+"="+local.Replace(value))
		}
		s.Start(service.Command...)
	}
	s.AwaitOf("low_priority_scheduler", "it is prepared", rig.Prepared)
	s.AwaitOf("high_priority_scheduler", "it is prepared", rig.Prepared)
	s.Do("publish", "high_priority_scheduler", "--count", "200")
	s.AwaitOf("high_priority_scheduler", "all are forwarded", func(status starter.Status) bool { return status.Counts.Forwarded == 200 })
	require.Len(t, cluster.Read(t, "HIGH_"+own+"TARGET"), 200)
}
