package report

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCountsOfRulesAreBoundedAndLeaveCopiesAlone(t *testing.T) {
	var counts Counts
	for i := range 1000 {
		counts.Add(Counts{Rules: []RuleCounts{{Rule: fmt.Sprintf("r%04d", i), Hits: 1}}})
	}
	before := counts
	counts.Add(counts)
	require.Len(t, counts.Rules, maxRules+1)
	require.Equal(t, []RuleCounts{{Rule: otherRules, Hits: 1600}, {Rule: "r0000", Hits: 2}}, counts.Rules[:2])
	require.EqualValues(t, 1, before.Rules[1].Hits)
}
