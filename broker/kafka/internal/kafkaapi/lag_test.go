package kafkaapi_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// kafkaTool returns a command that runs one of Kafka's own Java programs.
func kafkaTool(t *testing.T, class string, args ...string) *exec.Cmd {
	classes := filepath.Join(testenv.Need(t, "TEST_KAFKA_JARS"), "*")
	java := []string{"-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classes, "org.apache.kafka.tools." + class}
	return exec.CommandContext(t.Context(), "java", append(java, args...)...)
}

// startConsumer returns a function that makes the consumer leave its group.
func startConsumer(t *testing.T, class string, args ...string) (stop func()) {
	process := kafkaTool(t, class, args...)
	require.NoError(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	return func() {
		require.NoError(t, process.Process.Signal(syscall.SIGTERM))
		_ = process.Wait() // It ends with the signal's status.
	}
}

func TestANewJavaConsumerAtLatestIsToldItsCure(t *testing.T) {
	t.Parallel()
	k := testenv.Kafka(t)
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			topic, group := k.TopicWith(t, 3), testenv.Unique("group")
			k.Produce(t, &kgo.Record{Topic: topic}, &kgo.Record{Topic: topic, Partition: 2}, &kgo.Record{Topic: topic, Partition: 2})
			_, err := kafkaapi.Lag(t.Context(), k.Client, topic, group)
			require.ErrorContains(t, err, "has no members")

			stop := startConsumer(t, "consumer.ConsoleConsumer", "--bootstrap-server", k.Address, "--topic", topic, "--group", group,
				"--consumer-property", "group.protocol="+protocol, "--consumer-property", "enable.auto.commit=false")
			var lag backlog.Lag
			testenv.Eventually(t, "the group has a lag", func() bool {
				lag, err = kafkaapi.Lag(t.Context(), k.Client, topic, group)
				return err == nil
			})
			require.EqualValues(t, 3, lag.Messages)
			cure := regexp.MustCompile("^3 of those .*`kafka-consumer-groups.sh (.*:0,2 .*)`$").FindStringSubmatch(lag.Note)
			require.NotNil(t, cure, lag.Note)

			stop()
			args := strings.Fields(strings.Replace(cure[1], "BROKER", k.Address, 1))
			output, err := kafkaTool(t, "consumer.group.ConsumerGroupCommand", args...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			lag, err = kafkaapi.Lag(t.Context(), k.Client, topic, group)
			require.NoError(t, err, "%s", output)
			require.Zero(t, lag.Messages)
			require.Empty(t, lag.Note)
		})
	}
}

func TestAShareGroupIsRefusedByName(t *testing.T) {
	t.Parallel()
	k := testenv.StartKafkaNodes(t, 1, "group.share.enable=true", "share.coordinator.state.topic.num.partitions=1",
		"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1")
	topic := k.TopicWith(t, 1)
	startConsumer(t, "consumer.ConsoleShareConsumer", "--bootstrap-server", k.Address, "--topic", topic, "--group", "shared")
	testenv.Eventually(t, "it is known for a share group", func() bool {
		_, err := kafkaapi.Lag(t.Context(), k.Client, topic, "shared")
		require.Error(t, err)
		return strings.Contains(err.Error(), `"shared" is a share group`)
	})
}
