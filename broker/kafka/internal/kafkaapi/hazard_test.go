package kafkaapi

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// The settings are a real topic's. The replicas are made up, since the shared cluster has one node.
func TestReplicationIsAHazardOnlyWhereItCanBeFixed(t *testing.T) {
	t.Parallel()
	k := testenv.Kafka(t)
	use := Use{Buffer, k.TopicWith(t, 1, "min.insync.replicas", "1", "unclean.leader.election.enable", "true")}
	fixes := func(replicas, brokers int) (fixes []string) {
		topic, err := Describe(t.Context(), k.Client, use.Topic)
		require.NoError(t, err)
		for _, hazard := range hazardsOf(use, Layout{Replicas: replicas, Brokers: brokers}, topic, topic) {
			fixes = append(fixes, hazard.Fix)
		}
		return fixes
	}
	require.Empty(t, fixes(1, 1))
	require.Equal(t, []string{"add replicas with kafka-reassign-partitions.sh"}, fixes(1, 3))
	require.Equal(t, []string{"set unclean.leader.election.enable=false"}, fixes(2, 3))
	require.Equal(t, []string{"set unclean.leader.election.enable=false", "set min.insync.replicas=2"}, fixes(3, 3))
}
