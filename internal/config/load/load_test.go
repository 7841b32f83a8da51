package load

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Both are written as BufferBridge MQ's users write them.
const (
	mainFile = `schedulers:
  - name: "nightly"
    enabled: true
    type: "rocketmq_delay_scheduler"
    config_file: "../conf/schedulers/nightly.yml"
`
	schedulerFile = `worker_threads: 4
scheduler_interval_seconds: 10
rocketmq:
  buffer_consumer_topic: "ORDERS_BUFFER"
  buffer_consumer_access_point: "127.0.0.1:8081"
  buffer_consumer_group: "ORDERS_BRIDGE"
  buffer_consumer_await_duration: 5
  buffer_consumer_batch_size: 64
  buffer_consumer_invisible_duration: 20
  target_producer_topic: "ORDERS"
  target_producer_access_point: "127.0.0.1:8081"
time_windows:
  - id: 1
    start: "01:00"
    end: "06:00"
    rate_limiter_type: "redis"
    rate_limiter_config: '{"rate": 200, "burst": 300}'
    enable: true
`
)

var builtIn = plugin.Registry{Drivers: builtin.Drivers()}.Catalog()

// inFolder writes files under conf/ in a new working directory.
func inFolder(t *testing.T, files map[string]string) Loader {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("conf/schedulers", 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join("conf", name), []byte(text), 0o600))
	}
	return Loader{Path: "conf/conf.yml", Timezone: "UTC", Catalog: builtIn}
}

// loadEdited reads schedulerFile with each old text replaced by the new one after it.
func loadEdited(t *testing.T, edits ...string) *Set {
	t.Helper()
	text := strings.NewReplacer(edits...).Replace(schedulerFile)
	require.True(t, len(edits) == 0 || text != schedulerFile, "the edit matches nothing")
	return inFolder(t, map[string]string{"conf.yml": mainFile, "schedulers/nightly.yml": text, "my.lua": "\ufeffreturn 1"}).Load()
}

func mustLoad(t *testing.T, edits ...string) Entry {
	t.Helper()
	entry, err := loadEdited(t, edits...).Entry("nightly")
	require.NoError(t, err)
	return entry
}

func TestBufferBridgeMQFilesLoad(t *testing.T) {
	require.Empty(t, loadEdited(t).Problems)
	encoded, err := json.Marshal(mustLoad(t).Scheduler)
	require.NoError(t, err)
	require.JSONEq(t, `{
		"name": "nightly", "type": "rocketmq_delay_scheduler", "timezone": "UTC", "lanes": 1, "worker_threads": 4,
		"scheduler_interval_seconds": 10, "max_attempts": 16,
		"rocketmq": {
			"buffer_consumer_topic": "ORDERS_BUFFER", "buffer_consumer_access_point": "127.0.0.1:8081",
			"buffer_consumer_group": "ORDERS_BRIDGE", "buffer_consumer_await_duration": 5, "buffer_consumer_batch_size": 64,
			"buffer_consumer_invisible_duration": 20, "target_producer_topic": "ORDERS", "target_producer_access_point": "127.0.0.1:8081"
		},
		"time_windows": [{"id": "1", "start": "01:00", "end": "06:00", "enable": true, "rate_limiter_type": "redis",
			"rate_limiter_config": {"rate": 200, "burst": 300, "on_error": "hold", "redis_mode": "single"}}]
	}`, string(encoded))
}

// If this changed between releases, the first apply after an upgrade would undo stops and signals.
func TestTheDigestIsStable(t *testing.T) {
	require.Equal(t, "0db2a447d9f7d337", mustLoad(t).Digest)
}

func TestTheSamples(t *testing.T) {
	set := Loader{Path: "../../../conf/conf.yml", Timezone: "UTC", Catalog: builtIn}.Load()
	require.Empty(t, set.Problems)
	var got []string
	for _, e := range set.Entries {
		for _, w := range e.Scheduler.Windows {
			got = append(got, fmt.Sprint(e.Name, " ", w.Start, " ", w.End, " ", w.LimiterType, " ", w.Limiter.Rate))
		}
	}
	require.Equal(t, []string{
		"high_priority_scheduler 00:00 24:00 local 1000",
		"low_priority_scheduler 00:00 06:00 redis 100", "low_priority_scheduler 12:00 15:00 redis 50",
	}, got)
}

func TestOtherWaysOfWritingMeanTheSame(t *testing.T) {
	want := mustLoad(t).Scheduler
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(schedulerFile)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, edits := range map[string][]string{
		"BOM":               {"worker_threads", "\ufeffworker_threads"},
		"CRLF":              {"\n", "\r\n"},
		"UTF-16":            {schedulerFile, string(wide)},
		"document marks":    {"worker_threads", "---\nworker_threads", "enable: true\n", "enable: true\n---\n"},
		"letter case":       {"worker_threads", "Worker_Threads", `"redis"`, "Redis", "true", "TRUE", `"rate"`, `"Rate"`},
		"quoted numbers":    {": 4", `: "4"`, "200", `"200"`, "id: 1", `id: "01"`, "true", `"yes"`},
		"bare times":        {`"01:00"`, "1:00", `"06:00"`, "06:00:00"},
		"end through HH:59": {`"06:00"`, "5:59"},
		"a map":             {`'{"rate": 200, "burst": 300}'`, "\n      rate: 2e2\n      burst: 300.0"},
		"anchors":           {"worker_threads: 4", "x-base: &base {enable: true, id: 7}\nworker_threads: 4", "enable: true", "<<: *base"},
	} {
		require.Equal(t, want, mustLoad(t, edits...).Scheduler, name)
	}
}

func TestBurst(t *testing.T) {
	for text, want := range map[string]limiter.Limit{
		`"rate": 50`: {Rate: 50, Burst: 50}, `"rate": 0.5`: {Rate: 0.5, Burst: 1},
		`"rate": 50, "burst": 1`: {Rate: 50, Burst: 1}, `"rate": 50, "burst": 0`: {Rate: 50, Burst: 50},
	} {
		require.Equal(t, &want, mustLoad(t, `"rate": 200, "burst": 300`, text).Scheduler.Windows[0].Limit(), text)
	}
}

func TestEachProblemHasItsPlaceValueAndFix(t *testing.T) {
	second := "enable: true\n  - {id: %s, start: %s, end: %s, enable: true, rate_limiter_config: {rate: 1}}"
	for _, c := range [][3]string{
		{"worker_threads", "worker_treads", `:1: worker_treads: unknown key: the nearest is "worker_threads"`},
		{"worker_threads: 4", "worker_threads: -1", `:1: worker_threads is "-1": write a whole number from 0 to 1024`},
		{"worker_threads: 4", "timezone: asia/shanghai", `:1: timezone is "asia/shanghai": write an IANA zone`},
		{"worker_threads: 4", "lanes: 2\nLanes: 3", `:2: Lanes: was already given on line 1`},
		{"worker_threads: 4", "dead_letter_topic: ORDERS", `:1: dead_letter_topic is "ORDERS": name a topic that is neither`},
		{"  buffer_consumer_group", "\tbuffer_consumer_group", `: not valid YAML`},
		{`  buffer_consumer_group: "ORDERS_BRIDGE"`, "", `:3: rocketmq.buffer_consumer_group: is missing: add a line such as`},
		{"duration: 20", "duration: 10", `:9: rocketmq.buffer_consumer_invisible_duration is "10": write a whole number from 11`},
		{"batch_size: 64", "tag_filter: a,b", `:8: rocketmq.buffer_consumer_tag_filter is "a,b": write a tag, or several as "a || b"`},
		{"\"ORDERS\"\n  target_producer_access_point: \"127.0.0.1", "ORDERS_BUFFER\n  target_producer_access_point: \"localhost",
			`:10: rocketmq.target_producer_topic is "ORDERS_BUFFER": that is the buffer`},
		{`producer_access_point: "127.0.0.1:8081"`, "producer_access_point: mq", `:11: rocketmq.target_producer_access_point is "mq": write host:port`},
		{`"01:00"`, `"25:00"`, `:14: time_windows[0].start is "25:00": write a time from 00:00 to 24:00`},
		{`"01:00"`, `"22:00"`, `:15: time_windows[0].end is "06:00": must be after the start, 22:00: write "24:00" for midnight, or add overnight: true`},
		{`"redis"`, "memcached", `:16: time_windows[0].rate_limiter_type is "memcached": write one of: local, redis`},
		{"200", "-5", `:17: time_windows[0].rate_limiter_config.rate is "-5": write a number from 0.000001`},
		{"200", `"NaN"`, `:17: time_windows[0].rate_limiter_config.rate is "NaN": write a number`},
		{"200", `"1,000"`, `:17: time_windows[0].rate_limiter_config.rate is "1,000": write a number`},
		{`'{"rate": 200, "burst": 300}'`, "", `:17: time_windows[0].rate_limiter_config: is empty`},
		{` "burst"`, "\u00a0\"burst\"", "replace the no-break spaces"},
		{"seconds: 10", "seconds:\u00a010", "replace the no-break spaces"},
		{"300}", "300", `:17: time_windows[0].rate_limiter_config: is not a JSON object`},
		{"300", `300, "script_path": "gone.lua"`, `:17: time_windows[0].rate_limiter_config.script_path is "gone.lua": no such file`},
		{"300", `300, "bucket_key": "k"`, `:17: warning: time_windows[0].rate_limiter_config.bucket_key is "k": has no effect`},
		{`    rate_limiter_config: '{"rate": 200, "burst": 300}'` + "\n", "", `:13: warning: time_windows[0].rate: is not given, so the window has no limit`},
		{"enable: true", fmt.Sprintf(second, "01", "7:00", "8:00"), `:19: time_windows[1].id is "01": another window has this id`},
		{"enable: true", fmt.Sprintf(second, "2", "5:30", "8:00"), `:19: time_windows[1].start is "5:30": 05:30–08:00 overlaps window "1", 01:00–06:00`},
		{"enable: true", fmt.Sprintf(second, "2", "23:00", "1:01, overnight: true"), `overlaps window "1"`},
		{schedulerFile, "```yaml\n" + schedulerFile + "```\n", "remove the lines of backticks"},
		{schedulerFile, "# nothing\n", "nightly.yml: is empty"},
		{schedulerFile, "&a {<<: *a}", "merges itself"},
		{schedulerFile, strings.Repeat("[", 100_000), "not valid YAML"},
		{schedulerFile, strings.Repeat("#", maxFileBytes+1), `conf/conf.yml:5: schedulers[0].config_file is "../conf/schedulers/nightly.yml": conf/schedulers/nightly.yml is larger`},
	} {
		set := loadEdited(t, c[0], c[1])
		require.Len(t, set.Problems, 1, "%.80s gives %v", c[1], set.Problems)
		require.Contains(t, set.Problems.String(), c[2])
		require.Equal(t, set.Problems[0].Warning, set.Entries[0].Scheduler != nil)
	}
}

func TestWindowsMayTouchAndDisabledOnesMayOverlap(t *testing.T) {
	require.Len(t, mustLoad(t, "enable: true", `enable: true
  - {id: 2, start: "6:00", end: "1:00", overnight: true, enable: true}
  - {id: 3, start: "0:00", end: "24:00", enable: false}`).Scheduler.Windows, 3)
}

func TestAllProblemsAreReportedAndOtherSchedulersStayValid(t *testing.T) {
	loader := inFolder(t, map[string]string{
		"conf.yml": `schedulers:
  - {name: bad, config_file: bad.yml}
  - {name: gone, config_file: gone.yml}
  - {name: good, config_file: conf/good.yml}
  - {name: "off", enabled: false, type: unheard-of}`,
		"good.yml": schedulerFile,
		"bad.yml":  strings.NewReplacer(": 4", ": many", "01:00", "1 am", "enable:", "enabled:").Replace(schedulerFile),
	})
	set := loader.Load()
	var places []string
	for _, p := range set.Problems {
		places = append(places, fmt.Sprint(p.File, ":", p.Line))
	}
	require.Equal(t, []string{"conf/bad.yml:1", "conf/bad.yml:14", "conf/bad.yml:18", "conf/conf.yml:3"}, places)
	_, err := set.Entry("good")
	require.NoError(t, err)

	require.NoError(t, os.WriteFile("conf/conf.yml", nil, 0o600))
	require.NoError(t, os.WriteFile("conf/bad.yml", []byte(schedulerFile), 0o600))
	set = loader.Reload(set)
	require.False(t, set.MainValid)
	require.Len(t, set.Entries, 4)
	require.NotNil(t, set.Entries[0].Scheduler)
}

func TestASecretReachesNeitherTheJSONNorAProblem(t *testing.T) {
	entry := mustLoad(t, "300", `300, "redis_password": "hunter2"`)
	encoded, err := json.Marshal(entry.Scheduler)
	require.NoError(t, err)
	require.NotContains(t, string(encoded), "hunter2")
	require.Equal(t, map[config.RedisOwner]string{"1": "hunter2"}, entry.Passwords)

	for _, slip := range []string{
		`"redis_password": "hunter2",,`, `"redis_password_ref": "hunter2"`, `"redis_pasword": "hunter2"`, `redis_password:hunter2`,
		`"redis_address": "redis://:hunter2@host:6379"`, `"redis_password": ["hunter2"]`,
	} {
		problems := loadEdited(t, "300", "300, "+slip).Problems
		require.NotEmpty(t, problems.Errors(), slip)
		require.NotContains(t, problems.String(), "hunter2")
	}
	signal := strings.Replace(string(encoded), `"redis_password_in_file":true`, `"redis_password":"hunter2"`, 1)
	scheduler, problems := config.ParseJSON([]byte(signal), "nightly", "", builtIn)
	require.Nil(t, scheduler)
	require.NotContains(t, problems.String(), "hunter2")
}

func TestTheJSONReadsBackUnchanged(t *testing.T) {
	want := mustLoad(t, "06:00", "06:59:00", "id: 1", `id: "夜 <&> 🌙"`,
		"300", `300, "script_path": "my.lua", "redis_password": "p", "redis_tls": true, "redis_mode": "cluster", "redis_address": "a:1, b:2"`,
		"  target_producer_topic", `  target_producer_tls: {ca_ref: "file:ca.pem"}
  target_producer_access_key: key
  target_producer_secret_key_ref: env:BUFFERBRIDGE_KEY
  target_producer_topic`).Scheduler
	require.Equal(t, "return 1", want.Windows[0].Limiter.Script)
	encoded, err := json.MarshalIndent(want, "", "\t")
	require.NoError(t, err)
	got, problems := config.ParseJSON(encoded, "nightly", "", builtIn)
	require.Empty(t, problems)
	require.Equal(t, want, got)

	for input, why := range map[string]string{
		"": "one JSON object", `"text"`: "one JSON object", "{}": "timezone: is missing", `{"name": "other"}`: `this workflow is scheduler "nightly"`,
	} {
		_, problems := config.ParseJSON([]byte(input), "nightly", "", builtIn)
		require.Contains(t, problems.String(), why)
	}
}

func TestWhereTheZoneComesFrom(t *testing.T) {
	t.Setenv("TZ", "Europe/Paris")
	loader := inFolder(t, map[string]string{"conf.yml": mainFile, "schedulers/nightly.yml": schedulerFile})
	loader.Timezone = ""
	zone := func() string { return loader.Load().Entries[0].Scheduler.Timezone }

	inParis := loader.Load()
	require.Equal(t, "Europe/Paris", zone())
	require.Contains(t, inParis.Problems.Warnings().String(), "takes this host's, Europe/Paris")
	t.Setenv("TZ", "UTC")
	require.Equal(t, inParis.Entries[0].Digest, loader.Load().Entries[0].Digest)

	require.NoError(t, os.WriteFile("conf/conf.yml", []byte("timezone: Asia/Tokyo\n"+mainFile), 0o600))
	require.Equal(t, "Asia/Tokyo", zone())
	loader.Timezone = "Asia/Seoul"
	require.Equal(t, "Asia/Seoul", zone())
	require.NoError(t, os.WriteFile("conf/schedulers/nightly.yml", []byte("timezone: Asia/Dubai\n"+schedulerFile), 0o600))
	require.Equal(t, "Asia/Dubai", zone())
}

func TestTheShortFormOfAWindowMeansTheSame(t *testing.T) {
	short := mustLoad(t, `rate_limiter_config: '{"rate": 200, "burst": 300}'`, "rate: 200", "enable: true", "burst: 300")
	require.Equal(t, mustLoad(t).Digest, short.Digest)
	require.Contains(t, loadEdited(t, `"rate": 200`, `"rate": 5.000`).Problems.Warnings().String(), "is read as 5: write that, or 5000")
	require.Contains(t, loadEdited(t, "enable: true", "rate: 5").Problems.String(), "not in both")
	require.Contains(t, loadEdited(t, "enable: true", "enable:").Problems.Errors().String(), "enable: is missing")
}
