package kafka

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func (b *buffer) describeGroup() kadm.DescribedGroup {
	groups, err := b.Admin.DescribeGroups(b.t.Context(), b.SourceOptions.Group)
	require.NoError(b.t, err)
	return groups[b.SourceOptions.Group]
}

// Kafka delays a rebalance only if the group was empty. BenchmarkReload measures the gap.
func TestAGroupIsNotEmptyBetweenOneLaneAndTheNext(t *testing.T) {
	b := newBuffer(t)
	b.Placeholders = new(Placeholders)
	defer b.Placeholders.Close()
	lanes := []*Source{b.open(), b.open(), b.open()}
	for _, lane := range lanes {
		require.NoError(t, lane.join())
	}
	var closing sync.WaitGroup
	for _, lane := range lanes {
		require.NoError(t, lane.awaitAssignment(t.Context()))
	}
	for _, lane := range lanes {
		closing.Go(func() { assert.NoError(t, lane.Close()) })
	}
	closing.Wait()
	members := b.describeGroup().Members
	require.NotEmpty(t, members)
	require.False(t, slices.ContainsFunc(members, func(m kadm.DescribedGroupMember) bool { return m.ClientID != placeholderClientID }))

	b.fill(1, 1, 0, 1, 2, 3)
	next := b.open()
	drain(t, next, 4)
	require.Len(t, b.describeGroup().Members, 1)
	require.NoError(t, next.Close())
	testenv.Eventually(t, "the last placeholder has gone", func() bool { return b.describeGroup().State == "Empty" })
	require.Zero(t, b.measure().Messages())
}

func TestAWorkerThatEndsLeavesNoPlaceholder(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.Placeholders = new(Placeholders)
	source := b.open()
	require.NoError(t, source.awaitAssignment(t.Context()))
	require.NoError(t, source.Close())
	b.Placeholders.Close()
	require.Empty(t, b.describeGroup().Members)
}

func TestAPlaceholderCanBeEvictedAndALaneCannot(t *testing.T) {
	t.Parallel()
	b := newBuffer(t)
	b.Placeholders = new(Placeholders)
	defer b.Placeholders.Close()
	source := b.open()
	require.NoError(t, source.awaitAssignment(t.Context()))
	evictPlaceholders(t.Context(), b.Client, b.SourceOptions.Group)
	require.Len(t, b.describeGroup().Members, 1)
	require.NoError(t, source.Close())
	evictPlaceholders(t.Context(), b.Client, b.SourceOptions.Group)
	require.Empty(t, b.describeGroup().Members)
}
