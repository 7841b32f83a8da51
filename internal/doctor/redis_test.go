package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// examineRedis returns "result: detail" for each check of a scheduler whose limiter and rules have those keys.
func examineRedis(t *testing.T, keys, frequencyResource, apiResource string) map[string]string {
	v := visit{t: t, dir: t.TempDir(), Pipe: rig.NewPipe(t, testenv.StartStandIn(t), false), window: rig.AllDay("redis", "rate: 10, "+keys)}
	v.TopLevel = fmt.Sprintf(`frequency_rules: {resource: %s, rules: [{period: 1s, threshold: 1, fields: [uid]}]}
api_rules: {resource: %s, app_field: a, url_field: u, configs: [{appId: a, limits: [{api: /, limit: 1}]}]}`, frequencyResource, apiResource)
	found := make(map[string]string)
	for name, check := range v.examine() {
		found[name] = string(check.Result) + ": " + check.Detail
	}
	return found
}

func TestARedisThatEvicts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ args, want string }{
		"volatile keys":      {"--maxmemory 1gb --maxmemory-policy volatile-lru", "warning: .* has maxmemory-policy volatile-lru"},
		"CONFIG not allowed": {"--maxmemory 1gb --maxmemory-policy allkeys-lfu --user default on nopass ~* +@all -config", "warning: .*allkeys-lfu"},
		"INFO not allowed":   {"--user default on nopass ~* +@all -info", "not_checked: .*NOPERM"},
		"no eviction":        {"--maxmemory 1gb", "ok: "},
		"no maxmemory":       {"--maxmemory-policy allkeys-lru", "ok: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t, strings.Fields(c.args)...)
			found := examineRedis(t, fmt.Sprintf("redis_address: %q", server.Address), "f", "a")
			for _, check := range []string{"redis eviction", "frequency rules' eviction", "API rules' eviction"} {
				require.Regexp(t, "^"+c.want, found[check], check)
			}
		})
	}
}

func TestWhatARedisKeepsOfALongRulesCounts(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]check.Result{"--appendonly yes": check.OK, "--appendonly no": check.Warning, "--save ": check.Failed} {
		server := testenv.StartRedis(t, strings.Split(args, " ")...)
		v := visit{t: t, dir: t.TempDir(), Pipe: rig.NewPipe(t, testenv.StartStandIn(t), false), window: rig.AllDay("local", "rate: 10")}
		v.TopLevel = fmt.Sprintf("frequency_rules: {redis_address: %q, rules: [{period: day, threshold: 1, fields: [uid]}]}", server.Address)
		require.Equal(t, want, v.examine()["frequency rules' persistence"].Result, args)
	}
}

func TestOnlyTheShardsInUseAreChecked(t *testing.T) {
	t.Parallel()
	cluster := testenv.NewRedisCluster(t, "")
	bucket := cluster.ShardOf(t, "s:1")
	apiRules := (bucket + 1) % 3
	frequencyResource, apiResource := cluster.KeyOn(t, bucket), cluster.KeyOn(t, apiRules)
	evicting := cluster.Client(t, cluster.Masters[apiRules])
	require.NoError(t, evicting.Do(t.Context(), "config", "set", "maxmemory", "1gb", "maxmemory-policy", "volatile-ttl").Err())
	cluster.Masters[3-bucket-apiRules].Kill()

	keys := fmt.Sprintf("redis_mode: cluster, redis_address: %q", strings.Join(cluster.Addresses(), ","))
	found := examineRedis(t, keys, frequencyResource, apiResource)
	for _, check := range []string{"redis", "redis clock", "redis eviction", "frequency rules' eviction"} {
		require.Contains(t, found[check], "ok: "+cluster.Masters[bucket].Address, check)
	}
	for _, check := range []string{"limiter script", "frequency rules' store", "API rules' store"} {
		require.Regexp(t, "^ok: ", found[check], check)
	}
	require.Contains(t, found["API rules' eviction"], "warning: "+cluster.Masters[apiRules].Address)

	cluster.Masters[bucket].Kill()
	found = examineRedis(t, keys, frequencyResource, apiResource)
	require.Contains(t, found["redis"], "failed: "+cluster.Masters[bucket].Address)
	require.Regexp(t, "^failed: ", found["frequency rules' store"])
	require.Regexp(t, "^ok: ", found["API rules' store"])
}
