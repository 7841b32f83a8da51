package chaos

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// One kill of node 2 tests three flows. Node 2 leads partitions of every buffer. For partition 3 of the three targets,
// it is respectively the leader of three replicas, the only replica, and one of two replicas that must both be in sync.
// It also coordinates the first flow's group, which cannot commit until another node has taken over.
func TestKafkaLosesOneOfThreeNodes(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	k := testenv.StartKafkaNodes(t, 3, "min.insync.replicas=2")
	deadLetters := k.TopicWith(t, 1)
	add := func(name, targetKeys string, minInSync int, replicas [][]int32) *flow {
		f := tr.add(load{name: name, from: k, to: k, fifo: true, lanes: 2, rate: 200, lasts: 60 * time.Second})
		f.Target = k.TopicOn(t, minInSync, replicas...)
		f.TargetKeys = targetKeys
		for (coordinatorOf(t, k, f.Group) == 2) != (name == "replicated") {
			f.Group = k.Group(t, false)
		}
		f.TopLevel += "\nmax_attempts: 3\ndead_letter_topic: " + deadLetters
		f.ownRateCheck = true // Sends that wait for a new leader arrive together.
		return f
	}
	replicated := add("replicated", "", 2, [][]int32{{0, 1, 2}, {1, 2, 0}, {0, 2, 1}, {2, 0, 1}})
	// The buffer keeps order by partition. So the other messages can flow only if those for the failing target
	// partition have a buffer partition to themselves.
	sick := []*flow{
		add("leaderless", "partitioner: source", 1, [][]int32{{0}, {1}, {0}, {2}}),
		add("undersynced", "partitioner: source", 2, [][]int32{{0, 1}, {1, 0}, {0, 1}, {1, 2}}),
	}
	tr.open()

	k.Nodes[2].Kill()
	killed := time.Now()
	for i, cause := range []string{"it has no leader", "min.insync.replicas is 2"} {
		f := sick[i]
		tr.AwaitOf(f.scheduler, "it names the partition and the cause", func(s status.Scheduler) bool {
			return slices.ContainsFunc(s.Faults(), func(fault report.PartFault) bool {
				return fault.Side == report.SideTarget && fault.Part == "partition 3" && strings.Contains(fault.Error, cause)
			})
		})
	}
	tr.within("until status names the partitions", time.Since(killed), 40*time.Second)
	replicated.AwaitArrivals(len(replicated.published))
	for _, f := range sick {
		for partition := range int32(3) {
			testenv.Eventually(t, "a healthy partition of "+f.name+" has all its records", func() bool {
				published := endOffset(t, k, f.Buffer, partition)
				return published > 0 && endOffset(t, k, f.Target, partition) >= published
			})
		}
		require.Less(t, endOffset(t, k, f.Target, 3), endOffset(t, k, f.Buffer, 3), "%s: the fault held nothing up", f.name)
	}

	k.Nodes[2].Start(t)
	k.AwaitBrokers(t, 3)
	tr.judge(20 * time.Second)
	tr.within("longest that the replicated flow stood", replicated.LongestGap(killed, killed.Add(30*time.Second)), 20*time.Second)
	require.Zero(t, k.Count(t, deadLetters))
	for _, f := range sick {
		require.Zero(t, tr.AwaitOf(f.scheduler, "it tells its counts", rig.Prepared).Counts.DeadLettered, f.name)
		if lostItsSession(tr, f) {
			tr.note(f.name+": healthy partitions", "may have duplicates, as the group's session ended")
			continue
		}
		for partition := range int32(3) {
			require.Equal(t, endOffset(t, k, f.Buffer, partition), endOffset(t, k, f.Target, partition), "%s: duplicates in a healthy partition", f.name)
		}
	}
}

// lostItsSession reports whether a flow gave up partitions because it could not commit. That can happen even to a group
// whose coordinator lives: its commits and heartbeats wait for every in-sync replica of the offsets topic. A dead node counts
// as in sync until the active controller notices its death. If it was that controller, this can take longer than a session.
func lostItsSession(tr *trial, f *flow) bool {
	return regexp.MustCompile("given up before its commit.* partition=" + f.Buffer + "/.*commit the offsets").MatchString(tr.logs())
}

func coordinatorOf(t *testing.T, k testenv.KafkaNodes, group string) (node int32) {
	testenv.Eventually(t, "the group has a coordinator", func() bool {
		found := k.Admin.FindGroupCoordinators(t.Context(), group)[group]
		node = found.NodeID
		return found.Err == nil
	})
	return node
}

// endOffset asks for one partition alone, as others may have no leader. It returns -1 if there is no answer.
func endOffset(t *testing.T, k testenv.KafkaNodes, topic string, partition int32) int64 {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition = partition
	wanted.Timestamp = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(t.Context(), k.Client)
	if err != nil || len(response.Topics) == 0 || response.Topics[0].Partitions[0].ErrorCode != 0 {
		return -1
	}
	return response.Topics[0].Partitions[0].Offset
}
