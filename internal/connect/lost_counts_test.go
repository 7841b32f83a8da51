package connect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/sliding"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func (r rig) countsAtRisk(block string) error {
	r.write("s.yml", `
rocketmq: {buffer_consumer_topic: a, buffer_consumer_group: g, buffer_consumer_access_point: "127.0.0.1:1",
           target_producer_topic: b, target_producer_access_point: "127.0.0.1:1"}
time_windows: [{id: 1, start: "9:00", end: "10:00", rate: 1}]
`+block)
	entry, err := r.Files.Load().Entry("s")
	require.NoError(r.t, err)
	return r.CountsAtRisk(r.t.Context(), entry.Scheduler)
}

const dailyRule = "rules: [{period: day, threshold: 2, fields: [uid]}]"

func TestALongPeriodInMemoryNeedsADataFolder(t *testing.T) {
	const dailyAPIRule = "api_rules: {app_field: a, url_field: u, configs: [{appId: a, limits: [{api: /, limit: 2, unit: 86400}]}]}"
	r := newRig(t)
	require.ErrorContains(t, r.countsAtRisk("frequency_rules: {"+dailyRule+"}"), "frequency_rules: it counts over more than an hour")
	require.ErrorContains(t, r.countsAtRisk(dailyAPIRule), "api_rules: it counts")
	require.NoError(t, r.countsAtRisk("frequency_rules: {accept_lost_counts: true, "+dailyRule+"}"))
	require.NoError(t, r.countsAtRisk("frequency_rules: {action: observe, "+dailyRule+"}"))
	require.NoError(t, r.countsAtRisk("frequency_rules: {rules: [{period: 1h, threshold: 2, fields: [uid]}]}"))

	r.Journals = func(string) sliding.Journal { return nil }
	require.NoError(t, r.countsAtRisk("frequency_rules: {"+dailyRule+"}"))
}

func TestALimitThatALaterOneWouldSilenceIsARisk(t *testing.T) {
	const rules = "api_rules: {app_field: a, url_field: u, configs: [{appId: a, limits: [{api: /x, limit: 2}, {api: /x/, limit: 90, unit: %d}]}]}"
	require.ErrorContains(t, newRig(t).countsAtRisk(fmt.Sprintf(rules, 60)), "over 1 s and over 60 s")
	require.NoError(t, newRig(t).countsAtRisk(fmt.Sprintf(rules, 1)))
}

func TestALongPeriodNeedsARedisThatKeepsItsKeys(t *testing.T) {
	for name, c := range map[string]struct{ args, want string }{
		"snapshots":           {"--appendonly no", ""},
		"an append-only file": {"--save  --appendonly yes", ""},
		"nothing":             {"--save ", "no append-only file"},
		"it does not tell":    {"--save  --user default on nopass ~* +@all -config", ""},
		"a cache":             {"--maxmemory 1gb --maxmemory-policy volatile-lru", "evicts keys"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t, strings.Split(c.args, " ")...)
			err := newRig(t).countsAtRisk(fmt.Sprintf("frequency_rules: {redis_address: %q, %s}", server.Address, dailyRule))
			if c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
			}
		})
	}
}
