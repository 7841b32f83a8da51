package load

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// It begins on line 19. The first block is as fctrl's users write it.
const rulesBlocks = `frequency_rules:
  resource: test
  record_fields: [uid, ip]
  rules:
    - name: burst
      period: 10S
      threshold: "4"
      code: 1001
      fields: [uid, ip]
    - {period: 1min, threshold: 10, fields: uid, action: Divert, divert_topic: EXCESS}
api_rules:
  app_field: app
  url_field: body.request.url
  configs:
    - appId: app-1
      limits:
        - {api: /v1/order, limit: "50"}
`

const inlineLimits = `  configs:
    - appId: app-1
      limits:
        - {api: /v1/order, limit: "50"}
`

func withRules(t *testing.T, edits ...string) Loader {
	t.Helper()
	text := strings.NewReplacer(edits...).Replace(schedulerFile + rulesBlocks)
	require.True(t, len(edits) == 0 || text != schedulerFile+rulesBlocks, "the edit matches nothing")
	return inFolder(t, map[string]string{
		"conf.yml": mainFile, "schedulers/nightly.yml": text, "empty.yml": "\n",
		"api.json": `{"configs": [{"appId": "app-1", "limits": [{"api": "/v1/order", "limit": "50"}]}]}`,
		"bad.yml":  "configs:\n- appId: a\n  limits:\n  - {api: /a/*, limit: 1}",
	})
}

func schedulerOf(t *testing.T, l Loader) *config.Scheduler {
	t.Helper()
	entry, err := l.Load().Entry("nightly")
	require.NoError(t, err)
	encoded, err := json.Marshal(entry.Scheduler)
	require.NoError(t, err)
	again, problems := config.ParseJSON(encoded, "nightly", "", l.Catalog)
	require.Empty(t, problems.Errors())
	require.Equal(t, entry.Scheduler, again, "a signal must carry it whole")
	return again
}

func TestRulesLoad(t *testing.T) {
	require.Empty(t, withRules(t).Load().Problems)
	s := schedulerOf(t, withRules(t))
	encoded, err := json.Marshal(config.Scheduler{FrequencyRules: s.FrequencyRules, APIRules: s.APIRules})
	require.NoError(t, err)
	require.Contains(t, string(encoded), `"frequency_rules":{"resource":"test","record_fields":["uid","ip"],"rules":[`+
		`{"name":"burst","period":"10s","threshold":4,"code":1001,"fields":["uid","ip"],"action":"defer"},`+
		`{"name":"10 per 1m by uid","period":"1m","threshold":10,"fields":["uid"],"action":"divert","divert_topic":"EXCESS"}],`+
		`"store":"redis","on_error":"hold","redis_mode":"single"},`+
		`"api_rules":{"resource":"nightly","app_field":"app","url_field":"body.request.url","action":"defer",`+
		`"configs":[{"appId":"app-1","limits":[{"api":"/v1/order","limit":50}]}],"store":"redis","on_error":"hold","redis_mode":"single"}`)
	require.Equal(t, s, schedulerOf(t, withRules(t, inlineLimits, "  file: api.json")))
}

func TestWhereRulesKeepTheirCounts(t *testing.T) {
	const window, own = `"burst": 300`, "  resource: test"
	require.Equal(t, config.StoreMemory, schedulerOf(t, withRules(t, `"redis"`, "local")).FrequencyRules.Store)

	loader := withRules(t, window, `"redis_address": "window:1", "redis_password": "p", "on_error": "allow", "script": "return 1"`)
	require.Equal(t, config.Redis{OnError: config.OnErrorHold, Mode: config.RedisSingle, Address: "window:1", PasswordInFile: true}, schedulerOf(t, loader).FrequencyRules.Redis)
	require.Equal(t, "p", loader.Load().Entries[0].Passwords[config.OwnerAPIRules])

	s := schedulerOf(t, withRules(t, window, `"redis_db": 2`, own, "  store: redis_cluster\n  redis_address: a:1,b:1\n  redis_pool_size: 9\n  redis_timeout: 10ms"))
	require.Equal(t, config.RuleStore{Store: config.StoreRedis, RedisPool: config.RedisPool{Redis: config.Redis{OnError: config.OnErrorHold, Mode: config.RedisCluster, Address: "a:1,b:1"}, Size: 9, Timeout: 10e6}}, s.FrequencyRules.RuleStore)
}

func TestBadRulesAreRefusedWithFileAndLine(t *testing.T) {
	for _, c := range [][3]string{
		{"10S", "10", `nightly.yml:24: frequency_rules.rules[0].period is "10": write a length`},
		{`"4"`, "-1", `nightly.yml:25: frequency_rules.rules[0].threshold is "-1"`},
		{"      fields: [uid, ip]", "      fields: []", "nightly.yml:27: frequency_rules.rules[0].fields: is empty"},
		{"fields: uid", "fields: $.uid", "nightly.yml:28: frequency_rules.rules[1].fields"},
		{"code: 1001", "cod: 1001", `nightly.yml:26: frequency_rules.rules[0].cod: unknown key: the nearest is "code"`},
		{", divert_topic: EXCESS", "", "nightly.yml:28: frequency_rules.rules[1].action is \"Divert\": needs a topic"},
		{"EXCESS", "ORDERS_BUFFER", "nightly.yml:28: frequency_rules.rules[1].divert_topic"},
		{"  app_field: app\n", "", "api_rules.app_field: is missing"},
		{`limit: "50"`, "limit: many", "nightly.yml:35: api_rules.configs: write the limit as a whole number"},
		{"/v1/order", "/v1/*", `nightly.yml:35: api_rules.configs: api "/v1/*"`},
		{`limit: "50"`, "limit: 1, action: divert", "nightly.yml:29: api_rules.divert_topic: is missing"},
		{inlineLimits, "", "nightly.yml:29: api_rules: give the limits in one of"},
		{inlineLimits, inlineLimits + "  file: api.json", "give the limits in one of"},
		{inlineLimits, "  file: bad.yml", `conf/bad.yml:4: api "/a/*"`},
		{inlineLimits, "  file: empty.yml", "nightly.yml:32: api_rules.file is \"empty.yml\": the file is empty"},
		{inlineLimits, "  file: nowhere.yml", "nightly.yml:32: api_rules.file is \"nowhere.yml\": no such file"},
		{inlineLimits, "  zookeeper:", "nightly.yml:32: api_rules.zookeeper: is empty"},
		{inlineLimits, "  source: etcd", "no such plug-in"},
		{inlineLimits, "  source: ''", "is empty"},
	} {
		set := withRules(t, c[:2]...).Load()
		require.Contains(t, set.Problems.Errors().String(), c[2])
		require.Nil(t, set.Entries[0].Scheduler)
	}
}

func TestRulesInMemoryWithSeveralLanesNeedTheOnlyWorker(t *testing.T) {
	set := withRules(t, "  resource: test\n  record_fields: [uid, ip]\n", "  store: memory\n", "worker_threads: 4", "lanes: 2\n").Load()
	require.Contains(t, set.Problems.Warnings().String(), config.ErrNeedsSharedCounts.Error())
	require.ErrorIs(t, builtIn.CheckManyWorkers(set.Entries[0].Scheduler), config.ErrNeedsSharedCounts)
}

func TestASignalCannotMakeAWorkerReadRules(t *testing.T) {
	for _, source := range []string{`"file": "/etc/passwd"`, `"zookeeper": {"address": "host:1"}`} {
		_, problems := config.ParseJSON([]byte(`{"api_rules": {`+source+`}}`), "s", "UTC", builtIn)
		require.Contains(t, problems.String(), "a worker reads no rules by itself")
	}
}

func TestRulesFromASource(t *testing.T) {
	loader := withRules(t, inlineLimits, "  zookeeper: {address: 'zk:2181'}")
	require.Contains(t, loader.Load().Problems.Warnings().String(), "is not read offline")

	text, err := os.ReadFile("conf/api.json")
	require.NoError(t, err)
	reading := config.SourceReading{Err: errors.New("away")}
	loader.Sources = func(config.RuleSource) config.SourceReading { return reading }
	set := loader.Load()
	require.Contains(t, set.Problems.Errors().String(), "nightly.yml:32: api_rules.zookeeper: away")
	require.Equal(t, set.Snapshot, loader.Again(set.Snapshot))

	reading = config.SourceReading{Text: text}
	require.NotEqual(t, set.Snapshot, loader.Again(set.Snapshot))
	good := schedulerOf(t, loader)
	require.Equal(t, []apilimit.Limit{{API: "/v1/order", Limit: 50}}, good.APIRules.Configs[0].Limits)

	reading = config.SourceReading{Text: text, Err: errors.New("away"), Stale: true}
	require.Equal(t, good, schedulerOf(t, loader))
	require.Contains(t, loader.Load().Problems.Errors().String(), "the limits stay as they were: away")

	reading = config.SourceReading{Text: []byte("\nconfigs: 1")}
	require.Contains(t, loader.Load().Problems.Errors().String(), "zookeeper://zk:2181/com/eudemon/ratelimit:2: write a list")
}

func TestDifferentRulesOnOneResourceGiveAWarning(t *testing.T) {
	for period, warnings := range map[string]int{"10s": 0, "5s": 1} {
		loader := inFolder(t, map[string]string{
			"conf.yml": "schedulers: [{name: a, config_file: a.yml}, {name: b, config_file: b.yml}]",
			"a.yml":    schedulerFile + rulesBlocks, "b.yml": strings.NewReplacer("10S", period, "ORDERS_BRIDGE", "OTHER").Replace(schedulerFile + rulesBlocks),
		})
		require.Len(t, loader.Load().Problems, warnings)
	}
}
