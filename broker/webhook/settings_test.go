package webhook

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/nsq"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

var catalog = plugin.Registry{Drivers: []driver.Driver{nsq.Driver(), Driver()}}.Catalog()

// loadTarget reads a scheduler's file that has these lines in its target block.
func loadTarget(t *testing.T, lines ...string) (*config.Scheduler, keys.Problems) {
	set := loadFiles(t, map[string]string{
		"conf.yml": "{timezone: UTC, schedulers: [{name: s, config_file: s.yml}]}",
		"s.yml": `source: {type: nsq, address: "127.0.0.1:4150", topic: t, channel: c}
time_windows: [{id: 1, start: "00:00", end: "24:00", enable: true, rate_limiter_config: {rate: 1}}]
target:
  type: http
  ` + strings.ReplaceAll(strings.Join(lines, "\n  "), "  lanes:", "lanes:"),
	})
	return set.Entries[0].Scheduler, set.Problems
}

func loadFiles(t *testing.T, files map[string]string) *load.Set {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return load.Loader{Path: filepath.Join(dir, "conf.yml"), Catalog: catalog}.Load()
}

func TestEveryKeySurvivesASignalAndAHistory(t *testing.T) {
	s, problems := loadTarget(t,
		"url_ref: file:url", "Method: put", "headers: {content-type: a/b, X-Count: 5}", "header_refs: {X-Api-Key: file:key}",
		"signing_secret_ref: file:whsec",
		"oauth2: {token_url: 'https://login/token', client_id: c, client_secret_ref: file:s, scopes: [a], params: {Audience: x}, tls: true}",
		"tls: {ca_ref: file:ca}", "timeout: 5s", "max_in_flight: '8'", "max_retry_after: 1h", "refuse_on: [422, 404, 422]", "throttle_on: []",
		"hold_if_all_refused: no", "send_properties: false", "confirm_on: [409]",
		"response:", "  success_if: response.body.ok", "  refuse_if: '!response.body.ok'", "  throttle_if: |", "    true ||", "    false")
	require.Empty(t, problems)
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	var parts struct {
		Target json.RawMessage
	}
	require.NoError(t, json.Unmarshal(encoded, &parts))
	require.JSONEq(t, `{
		"type": "http", "url_ref": "file:url", "method": "PUT", "headers": {"Content-Type": "a/b", "X-Count": "5"},
		"header_refs": {"X-Api-Key": "file:key"}, "signing_secret_ref": "file:whsec",
		"oauth2": {"token_url": "https://login/token", "client_id": "c", "client_secret_ref": "file:s", "scopes": ["a"],
			"params": {"Audience": "x"}, "tls": {}},
		"tls": {"ca_ref": "file:ca"}, "timeout": "5s", "max_in_flight": 8, "max_retry_after": "1h0m0s", "refuse_on": [404, 422],
		"throttle_on": [], "hold_if_all_refused": false, "send_properties": false, "confirm_on": [409],
		"response": {"success_if": "response.body.ok", "refuse_if": "!response.body.ok", "throttle_if": "true ||\nfalse"}
	}`, string(parts.Target))

	signalled, problems := config.ParseJSON(encoded, "s", "", catalog)
	require.Empty(t, problems)
	require.Equal(t, s, signalled)
	var decoded config.Scheduler
	require.NoError(t, json.Unmarshal(encoded, &decoded))
	require.Equal(t, s, &decoded)
}

func TestAKeyOfANewerBuildIsNotIgnored(t *testing.T) {
	var target config.End
	require.NoError(t, json.Unmarshal([]byte(`{"type": "http", "url": "http://127.0.0.1:1", "batch_size": 5}`), &target))
	require.ErrorContains(t, catalog.CheckKeys(&config.Scheduler{Target: &target}), "batch_size")
}

func TestSchedulersThatShareAGroupMustShareTheirEndpoint(t *testing.T) {
	const scheduler = `{source: {type: nsq, address: "127.0.0.1:4150", topic: t, channel: c}, target: {type: http, url: "https://api/%s"},
time_windows: [{id: 1, start: "00:00", end: "24:00", enable: true, rate_limiter_config: {rate: 1}}]}`
	for path, wantRefused := range map[string]bool{"a": false, "b": true} {
		set := loadFiles(t, map[string]string{
			"conf.yml": "{timezone: UTC, schedulers: [{name: a, config_file: a.yml}, {name: b, config_file: b.yml}]}",
			"a.yml":    fmt.Sprintf(scheduler, "a"),
			"b.yml":    fmt.Sprintf(scheduler, path),
		})
		require.Equal(t, wantRefused, len(set.Problems.Errors()) > 0, set.Problems)
	}
}

func TestProblemsNameTheFixAndQuoteNoSecret(t *testing.T) {
	const url = "url: https://api/send"
	const login = "oauth2: {token_url: 'http://localhost/token', client_id: c, client_secret_ref: file:s, "
	for want, lines := range map[string][]string{
		"target.url: give one of url":                        {"timeout: 1s"},
		"and url_ref, for a URL that is a secret":            {"url: https://api/hunter2", "url_ref: file:url"},
		"begins with http:// or https://":                    {"url: api/hunter2"},
		"move it to url_ref":                                 {"url: env:BUFFERBRIDGE_URL"},
		"would be sent as it is written":                     {url, "headers: {X-A: file:a}"},
		"no user or password":                                {"url: https://me:hunter2@api/"},
		"warning: target.url: seems to have a credential":    {"url: https://api/?access_token=hunter2"},
		"tls would have no effect":                           {"url: http://api/", "tls: true"},
		"names a secret and does not hold it":                {"url_ref: https://api/hunter2"},
		"move it to header_refs, as a reference":             {url, "headers: {authorization: Bearer hunter2}"},
		"warning: target.headers.X-Api-Key: seems to be":     {url, "headers: {X-Api-Key: hunter2}"},
		"controls this header itself":                        {url, "headers: {Idempotency-Key: hunter2}"},
		"HTTP does not allow that name":                      {url, "headers: {a b: hunter2}"},
		"has no value: give it one":                          {url, "headers: {X-Tenant: }"},
		"is in headers too":                                  {url, "headers: {X-A: hunter2}", "header_refs: {x-a: file:a}"},
		"429 is in throttle_on too":                          {url, "refuse_on: [429]"},
		"422 is in refuse_on too":                            {url, "confirm_on: [422]"},
		"s.yml:7: target.response.success_if":                {url, "response:", "  success_if: response.body.ok = true"},
		"put quotes around the whole expression":             {url, "response:", "  success_if: !response.body.error"},
		"begins with !":                                      {url, "response:", "  refuse_if: ! response.body.ok"},
		"has a placeholder":                                  {"url: 'https://api/hunter2/{id}'"},
		"is never sent":                                      {"url: 'https://api/send?channel=#hunter2'"},
		"use client_secret_ref":                              {url, login + "params: {client_secret: hunter2}}"},
		"since token_url begins with http://":                {url, login + "tls: true}"},
		"from 300 to 599":                                    {url, "refuse_on: [200]"},
		`the nearest is "max_in_flight"`:                     {url, "max_inflight: 5"},
		"which the 3 lanes cannot share":                     {url, "max_in_flight: 2", "lanes: 3"},
		"a Retry-After reaches only the lanes of one worker": {url, "lanes: 2"},
	} {
		_, problems := loadTarget(t, lines...)
		require.Len(t, problems, 1, "%v", lines)
		require.Contains(t, problems.String(), want)
		require.NotContains(t, problems.String(), "hunter2")
	}
}

func TestAFileNamesItsURLsEvenIfItIsRefused(t *testing.T) {
	t.Setenv("BUFFERBRIDGE_HOOK", "https://hook/secret")
	set := loadFiles(t, map[string]string{
		"conf.yml": "{timezone: UTC, schedulers: [{name: s, config_file: s.yml}]}",
		"s.yml": `source: {type: nsq, address: "127.0.0.1:4150", topic: t, channel: c}
target: {type: http, url_ref: "env:BUFFERBRIDGE_HOOK", oauth2: {token_url: "https://login/token"}}
backpressure: [{type: health, url: "http://health:8080/"}]`,
	})
	require.Nil(t, set.Entries[0].Scheduler)
	var hosts []string
	for _, named := range set.URLs(secret.Store{}) {
		hosts = append(hosts, named.Host)
	}
	require.ElementsMatch(t, []string{"hook", "login", "health:8080"}, hosts)
}

func TestAMessageGetsFiveAttemptsByDefault(t *testing.T) {
	s, _ := loadTarget(t, "url: https://api/send")
	require.Equal(t, 5, s.MaxAttempts)
}
