package load

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// withBudgets gives each scheduler one of the lines, and the main file the budgets.
func withBudgets(t *testing.T, budgets string, lines ...string) Loader {
	t.Helper()
	var routes []route
	for i, line := range lines {
		buffer := "in" + strings.Repeat("n", i)
		routes = append(routes, route{broker: "kafka", from: buffer, to: "out", more: "dead_letter_topic: " + buffer + "-dead\n" + line})
	}
	loader := withRoutes(t, routes...)
	setBudgets(t, budgets)
	return loader
}

func setBudgets(t *testing.T, budgets string) {
	t.Helper()
	text, err := os.ReadFile("conf/conf.yml")
	require.NoError(t, err)
	schedulers, _, _ := strings.Cut(string(text), "budgets:")
	require.NoError(t, os.WriteFile("conf/conf.yml", []byte(schedulers+"budgets: "+budgets+"\n"), 0o600))
}

// requireRoundTrip checks that a worker reads the config as the file's reader did.
func requireRoundTrip(t *testing.T, s *config.Scheduler, key string) {
	t.Helper()
	text, err := json.Marshal(s)
	require.NoError(t, err)
	require.Contains(t, string(text), strconv.Quote(key))
	require.NotContains(t, string(text), "hunter2")
	again, problems := config.ParseJSON(text, s.Name, "", builtIn)
	require.Empty(t, problems.Errors())
	require.Equal(t, s, again)
}

func TestEachMemberGetsACopyOfItsBudget(t *testing.T) {
	set := withBudgets(t, `{SMS: {rate: "200", burst: 20, on_error: Local, redis_address: "r:1", redis_password: hunter2}, x-spare: 1}`,
		"budget: {name: sms, priority: 1, weight: 2.5, min_rate: 10}", "budget: Sms").Load()
	require.Empty(t, set.Problems)
	settings := config.BudgetSettings{
		Limit: limiter.Limit{Rate: 200, Burst: 20},
		Redis: config.Redis{OnError: config.OnErrorLocal, Mode: config.RedisSingle, Address: "r:1", PasswordInFile: true},
	}
	require.Equal(t, &config.Budget{Name: "SMS", Priority: 1, Weight: 2.5, MinRate: 10, BudgetSettings: settings}, set.Entries[0].Scheduler.Budget)
	require.Equal(t, &config.Budget{Name: "SMS", Priority: 3, Weight: 1, BudgetSettings: settings}, set.Entries[1].Scheduler.Budget)
	require.Equal(t, "hunter2", set.Entries[1].Passwords[config.OwnerBudget])
	requireRoundTrip(t, set.Entries[0].Scheduler, "budget")
}

func TestBadPacingKeysAreRefused(t *testing.T) {
	const query = "backpressure: [{type: prometheus, max: 1, query: up, "
	for line, want := range map[string]string{
		"budget: smss":                       `a.yml:5: budget.name is "smss": the main file has no such budget; it has: sms`,
		"budget: {name: sms, rate: 300}":     "budget.rate: belongs to the whole budget",
		"budget: {name: sms, min_rate: 201}": "is more than the whole budget, 200",
		"budget: {name: sms, priority: 0}":   "write a whole number from 1 to 100",
		"budget: {name: sms, weight: .nan}":  "write a number from 0.001 to 1000",

		"backpressure: {type: lag}":                                        "write a list",
		"backpressure: [{group: db, max: 5}]":                              "backpressure[0].type: is missing",
		"backpressure: [{type: lag, group: db}]":                           "backpressure[0].max: is missing",
		"backpressure: [{type: lag, group: db, max: 0}]":                   "write a whole number from 1",
		"backpressure: [{type: lag, group: db, max: 5, on_error: local}]":  "write one of: hold, allow",
		"backpressure: [{type: health, url: 'http://h', max: 5}]":          "it is for another type",
		"backpressure: [{type: health}]":                                   "give one of url",
		query + "url: 'http://u:hunter2@h'}]":                              "with no user or password",
		query + "url: 'http://h', header_refs: {Authorization: hunter2}}]": "names a secret and does not hold it",
	} {
		set := withBudgets(t, "{sms: {rate: 200}}", line).Load()
		require.Equal(t, "a", refusedIn(set), line)
		require.Contains(t, set.Problems.String(), want)
		require.NotContains(t, set.Problems.String(), "hunter2")
	}
	require.Contains(t, withBudgets(t, "{sms: {burst: 5}}").Load().Problems.String(), "budgets.sms.rate: is missing")
}

func TestFloorsOverTheTotalChangeNothing(t *testing.T) {
	loader := withBudgets(t, "{sms: {rate: 0.3}}", "budget: {name: sms, min_rate: 0.1}", "budget: {name: sms, min_rate: 0.2}", "")
	first := loader.Load()
	require.Empty(t, first.Problems)

	setBudgets(t, "{sms: {rate: 0.25}}")
	second := loader.Reload(first)
	require.Equal(t, "ab", refusedIn(second))
	require.Contains(t, second.Problems.String(), "a.yml:5: budget: the members' min_rates add up to 0.3 (a 0.1, b 0.2), and the budget has only 0.25")

	setBudgets(t, "{sms: {rate: 5}}")
	third := loader.Reload(second)
	require.Empty(t, third.Problems)
	require.NotEqual(t, first.Entries[0].Digest, third.Entries[0].Digest, "a new rate reaches the members")
	require.Equal(t, first.Entries[2].Digest, third.Entries[2].Digest)
}

func TestBackpressureGetsItsDefaults(t *testing.T) {
	set := withBudgets(t, "{}", `backpressure:
  - {type: LAG, group: db, max: "5000", observe: yes}
  - type: prometheus
    url: http://p:9090
    query: |
      max(rate(cpu{host=~"db[0-9]"}[1m]))
        / max_over_time(cores[90s:10s])
    max: 0.8
  - {type: health, url_ref: "env:BUFFERBRIDGE_URL", header_refs: {x-api-key: "file:key"}, on_error: allow}`).Load()
	require.Empty(t, set.Problems)
	entries := set.Entries[0].Scheduler.Backpressure
	require.Equal(t, config.Backpressure{Type: config.BackpressureLag, OnError: config.OnErrorHold, Observe: true, Group: "db", Max: 5000}, entries[0])
	require.Equal(t, keys.Duration(105*time.Second), entries[1].Delay, "the longest range, and one scrape")
	require.Contains(t, entries[2].HeaderRefs, "X-Api-Key")
	requireRoundTrip(t, set.Entries[0].Scheduler, "backpressure")
}

func TestWhatCannotWorkIsRefusedWithTheReason(t *testing.T) {
	const lag, last = "\nbackpressure: [{type: lag, group: DB, max: 5}]", "enable: true"
	require.Empty(t, loadEdited(t, last, last+lag).Problems)

	const nsq = "type: nsq\n  lookupd: l:4161\n  topic: orders\n  envelope: json"
	require.Contains(t, withEnds(t, nsq, "type: http\n  url: http://h"+lag).Load().Problems.String(), "has no consumer group")
	require.Empty(t, withEnds(t, nsq, "type: rocketmq\n  address: p:1\n  topic: T\n  admin_address: ns:9876"+lag).Load().Problems.Errors())
	require.Contains(t, withEnds(t, nsq, nsq+lag+"\nlanes: 2").Load().Problems.String(), "warning: backpressure: needs Redis")
	require.Contains(t, withEnds(t, ", rate_limiter_config: {rate: 1}}]", "}]\nbackpressure: [{type: prometheus, url: 'http://p', query: up, max: 1}]").
		Load().Problems.String(), `window "1" has no rate`)

	requireRoundTrip(t, mustLoad(t, last, last+"\n    spread: true").Scheduler, "spread")
	require.Contains(t, loadEdited(t, last, last+"\nbudget: sms", `"burst": 300`, `"script_path": "my.lua"`).Problems.String(), "cannot have a script")
}
