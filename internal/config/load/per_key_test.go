package load

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

func TestOverridesInheritAndNoKeyIsInTheStoredConfig(t *testing.T) {
	s := schedulerOf(t, fromStore(t, toAPI+`per_key:
  field: body.tenant
  rate: 10
  ordered: true
  overrides: {Acme: {rate: 50, weight: 3}, 42: {ordered: false}}
local_hours: {zone_field: body.zone, fallback: Asia/Tokyo, start: "09:00", end: "20:59", days: mon-sat}`))
	require.Equal(t, config.KeyTerms{Rate: 50, Weight: 3, Ordered: true}, s.PerKey.For("Acme"))
	require.Equal(t, config.KeyTerms{Rate: 10, Weight: 1}, s.PerKey.For("42"))
	require.Equal(t, config.KeyTerms{Rate: 10, Weight: 1, Ordered: true}, s.PerKey.For("acme"))
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	require.NotContains(t, string(encoded), "Acme")
	requireRoundTrip(t, s, "per_key")
}

func TestWrongKeysAndHoursAreRefusedWithTheirFix(t *testing.T) {
	const hours = `local_hours: {zone_field: body.zone, start: "09:00", `
	for lines, want := range map[string]string{
		"per_key: {rate: 5}":                           "field: body.tenant",
		"per_key: {field: body.t, burst: 5}":           "needs a rate",
		"per_key: {field: body.t, weight: 0}":          "0.01",
		"per_key: {field: body.t, overrides: {a: }}":   "write what differs",
		hours + `end: "21:00"}`:                        "fallback: UTC",
		hours + `end: "21:00", fallback: utc}`:         "exact letter case",
		hours + `end: "08:00", fallback: UTC}`:         "overnight: true",
		hours + `end: "21:00", fallback: UTC, days: }`: "name the days",
	} {
		problems := fromStore(t, toAPI+lines).Load().Problems.Errors()
		if assert.NotEmpty(t, problems, lines) {
			assert.Contains(t, problems[0].String(), want, lines)
		}
	}
}

func TestTurnsNeedTheStoreAndHoursMustMeetAWindow(t *testing.T) {
	problems := func(source, lines string) string {
		return inFolder(t, map[string]string{
			"conf.yml": "{timezone: UTC, schedulers: [{name: a, config_file: a.yml}]}",
			"a.yml":    "source: {" + source + "}\n" + toAPI + "time_windows: [{id: 1, start: '01:00', end: '06:00', rate: 5}]\n" + lines,
		}).Load().Problems.String()
	}
	const kafka, hours = "type: kafka, address: 'k:9092', topic: t, group: g", `local_hours: {zone_field: body.zone, start: "09:00", end: "21:00", fallback: `
	require.Contains(t, problems(kafka, "per_key: {field: body.t}"), "--via-store")
	require.Contains(t, problems(kafka, hours+"UTC}"), "--via-store")
	require.Contains(t, problems("type: store", hours+"UTC}"), "no window is ever open from 09:00 to 21:00 in UTC")
	require.Empty(t, problems("type: store", hours+"Asia/Tokyo}"))
}
