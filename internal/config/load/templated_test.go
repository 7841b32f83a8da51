package load

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesRewrittenByToolsKeepTheirMeaning(t *testing.T) {
	want := mustLoad(t, withKeys("except_dates: [2027-01-01]")...).Digest
	for _, date := range []string{
		`"2027-01-01T00:00:00Z"`, "2027-01-01T00:00:00.000Z", "2027-01-01 00:00:00", "2027-01-01 00:00:00 +0000 UTC", "2027-01-01T00:00:00+08:00",
	} {
		require.Equal(t, want, mustLoad(t, withKeys("except_dates: ["+date+"]")...).Digest, date)
	}

	for written, id := range map[string]string{
		"1.048576e+06": "1048576", "1e+06": "1000000", "1.0E7": "10000000", `"1.048576e+06"`: "1.048576e+06", "12e3": "12e3", "1.10": "1.10",
		"12345678901234567890123": "12345678901234567890123",
	} {
		loader := withRules(t, "id: 1", "id: "+written, "app-1", written)
		require.Empty(t, loader.Load().Problems)
		s := schedulerOf(t, loader)
		require.Equal(t, []string{id, id}, []string{s.Windows[0].ID, s.APIRules.Configs[0].ID})
	}
	s := schedulerOf(t, withRules(t, "id: 1", "id: 42.0", "app-1", "42.0"))
	require.Equal(t, []string{"42.0", "42"}, []string{s.Windows[0].ID, s.APIRules.Configs[0].ID}, "only an app's id has to match a number in a message")
}

func TestEmptyOrMangledValuesAreReported(t *testing.T) {
	const window, buffer = "enable: true", "batch_size: 64"
	for _, c := range [][3]string{
		{window, window + "\n    max_messages:", ":19: warning: time_windows[0].max_messages: has no value, so the window has no quota"},
		{window, window + "\n    warm_up: null", "warning: time_windows[0].warm_up: has no value"},
		{window, window + "\n    except_dates: ''", "warning: time_windows[0].except_dates: has no value"},
		{window, window + "\n    days:", ":19: time_windows[0].days: is empty"},
		{"300", "", "warning: time_windows[0].rate_limiter_config.burst: has no value"},
		{buffer, "tag_filter:", "warning: rocketmq.buffer_consumer_tag_filter: has no value, so messages with any tag"},
		{buffer, `tag_filter: ""`, "warning: rocketmq.buffer_consumer_tag_filter: has no value"},
		{buffer, "tls:", "warning: rocketmq.buffer_consumer_tls: has no value, so it is ignored"},
		{"frequency_rules:", "frequency_rules:\nx-old:", ":19: warning: frequency_rules: has no value, so no frequency rule applies"},
		{"api_rules:", "api_rules:\nx-old:", "warning: api_rules: has no value"},
		{"  rules:", "  rules: []\n  x-old:", "warning: frequency_rules.rules: is empty"},
		{`"4"`, "", "frequency_rules.rules[0].threshold: is missing"},
		{`limit: "50"`, "limit: 50, unit: ", ":35: warning: api_rules.configs: unit has no value, so the limit is for each second"},
		{`        - {api: /v1/order, limit: "50"}`, "", ":34: warning: api_rules.configs: limits has no value"},
		{buffer, "tag_filter: <no value>", `tag_filter is "<no value>": a template had no value`},
		{"app-1", "<no value>", "appId is <no value>: a template had no value"},
		{window, window + "\n    except_dates: [2026-12-31T16:00:00Z]", "is not at midnight, so its date depends on the zone"},
		{`"06:00"`, "360", `time_windows[0].end is "360": is a number, which is what YAML 1.1 tools`},
		{"app-1", "1.2345678901234568e+18", ":33: api_rules.configs: appId is 1.2345678901234568e+18: a tool has made a float"},
		{"id: 1", "id: 1.2345678901234568e+18", "its last digits may be lost"},
		{"resource: test", "resource: 2.0270101e+07", `warning: frequency_rules.resource is "2.0270101e+07": is used as it is written`},
		{buffer, "tag_filter: false", `warning: rocketmq.buffer_consumer_tag_filter is "false": is a boolean`},
		{"app-1", "false", "warning: api_rules.configs: appId is a boolean"},
		{"fields: uid", "fields: [uid ip]", `warning: frequency_rules.rules[1].fields: "uid ip" is one field's name`},
	} {
		problems := withRules(t, c[0], c[1]).Load().Problems
		require.Len(t, problems, 1, c[1])
		require.Contains(t, problems.String(), c[2])
	}
}

func TestAnUnknownKeyGetsOnlyAGoodSuggestion(t *testing.T) {
	const window, top = "enable: true", "worker_threads: 4"
	for _, c := range [][3]string{
		{window, "holidays", "remove it;"},
		{top, "urgency", "remove it;"},
		{top, "priority", "it belongs in budget ("},
		{window, "maxMessages", `the nearest is "max_messages"`},
		{window, "enabled", `the nearest is "enable"`},
		{window, "warm", `the nearest is "warm_up"`},
		{top, "script_path", "it belongs in time_windows[].rate_limiter_config ("},
		{window, "timezone", "it belongs in the top level of a scheduler's file or the main file ("},
		{top, "max_messages", "it belongs in target.batch or time_windows[] ("},
		{top, "config_file", "it belongs in an item of the main file's schedulers ("},
		{"buffer_consumer_batch_size: 64", "tag_filter", `the nearest is "buffer_consumer_tag_filter"`},
	} {
		indent := map[string]string{window: "    ", top: "", "buffer_consumer_batch_size: 64": "  "}[c[0]]
		require.Contains(t, loadEdited(t, c[0], c[0]+"\n"+indent+c[1]+": 1").Problems.String(), c[1]+": unknown key: "+c[2])
	}
	require.Contains(t, withEnds(t, "commit_interval", "tag_filter").Load().Problems.String(), "it is for another type")
}

func TestAFileFromTheWorkingDirectory(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"staging/s.yml", "prod/own/s.yml"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(schedulerFile), 0o600))
	}
	for _, c := range []struct{ from, main, file, warning string }{
		{"staging", "../prod/conf.yml", "s.yml", `../prod/conf.yml:1: warning: schedulers[0].config_file is "s.yml": there is no ../prod/s.yml, so`},
		{"prod/own", "../conf.yml", "s.yml", "taken from the working directory"},
		{"staging", "../prod/conf.yml", "../prod/own/s.yml", ""},
		{".", "prod/conf.yml", "prod/own/s.yml", ""},
	} {
		t.Chdir(filepath.Join(root, c.from))
		require.NoError(t, os.WriteFile(c.main, []byte("schedulers: [{name: s, config_file: "+c.file+"}]"), 0o600))
		set := Loader{Path: c.main, Timezone: "UTC", Catalog: builtIn}.Load()
		require.NotNil(t, set.Entries[0].Scheduler)
		require.Equal(t, c.warning == "", set.Problems == nil, set.Problems)
		require.Contains(t, set.Problems.String(), c.warning)
	}
}
