package load

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/limiter"
)

const limiterLine = `rate_limiter_config: '{"rate": 200, "burst": 300}'`

func TestARateWithoutABurstIsStrict(t *testing.T) {
	for keys, want := range map[string]limiter.Limit{
		"rate: 40":                        limiter.PerSecond(40),
		"rate: 40\n    burst: 40":         {Rate: 40, Burst: 40},
		"rate_limiter_config: {rate: 40}": {Rate: 40, Burst: 40},
		"rate: 40\n    rate_limiter_config: {on_error: local}":    limiter.PerSecond(40),
		"rate_limiter_config: {rate: 40, strict: true}":           limiter.PerSecond(40),
		"rate_limiter_config: {rate: 40, burst: 9, strict: true}": {Rate: 40, Burst: 9, Strict: true},
	} {
		s := mustLoad(t, limiterLine, keys).Scheduler
		require.Equal(t, &want, s.Windows[0].Limit(), keys)

		stored, err := json.Marshal(s)
		require.NoError(t, err)
		back, problems := config.ParseJSON(stored, s.Name, "", builtIn)
		require.Empty(t, problems.Errors())
		require.Equal(t, s.Digest(), back.Digest(), keys)
	}
}

func TestABudgetWithoutABurstIsStrict(t *testing.T) {
	read := func(budget string) Entry { return withBudgets(t, "{sms: "+budget+"}", "budget: sms").Load().Entries[0] }
	strict, loose := read("{rate: 50}"), read("{rate: 50, burst: 50}")
	require.Equal(t, limiter.PerSecond(50), strict.Scheduler.Budget.Limit)
	require.Equal(t, limiter.Limit{Rate: 50, Burst: 50}, loose.Scheduler.Budget.Limit)
	requireRoundTrip(t, strict.Scheduler, "budget")
	requireRoundTrip(t, loose.Scheduler, "budget")
	require.Equal(t, loose.EarlierDigests(), strict.EarlierDigests())
}

func TestTheEarlierDigestIsThatOfABurstAsLargeAsTheRate(t *testing.T) {
	strict, loose := mustLoad(t, limiterLine, "rate: 40"), mustLoad(t, limiterLine, "rate: 40\n    burst: 40")
	require.NotEqual(t, loose.Digest, strict.Digest)
	require.Contains(t, strict.EarlierDigests(), loose.Digest)
	require.Contains(t, loose.EarlierDigests(), loose.Digest)
	require.True(t, strict.Scheduler.Windows[0].Limiter.Strict, "the entry is left as it was")
}
