package frequency_test

import (
	"encoding/json"
	"fmt"
	"go/token"
	"go/types"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/frequency"
)

func TestPeriods(t *testing.T) {
	for text, want := range map[string]string{
		"500ms": "500ms", "10s": "10s", "10 S": "10s", "1min": "1m", "1m": "1m", "1m30s": "1m30s", "1h30MIN": "1h30m", "1.5s": "1.5s",
		"1d": "1d", "24h": "1d", "1d12h": "36h", "10h": "10h", "1h10m": "1h10m", " Day ": "day", "week": "week", "month": "month",
	} {
		period, err := frequency.ParsePeriod(text)
		require.NoError(t, err, text)
		require.Equal(t, want, period.String())
		again, err := frequency.ParsePeriod(want)
		require.NoError(t, err)
		require.Equal(t, period, again)
	}
	for _, text := range []string{"", "10", "0s", "-5s", "s10", "1sec", "1M", "1w", "1,5s", "1e3s", "367d", "0.5ms", "1day", "99999999999999999999h"} {
		_, err := frequency.ParsePeriod(text)
		require.Error(t, err, text)
	}
}

func TestAConfigDecodesFromEachOfFctrlsFormats(t *testing.T) {
	want := frequency.Config{Resource: "login", RecordFields: []string{"ua"}, Rules: []frequency.Rule{
		{Name: "burst", Period: frequency.Sliding(time.Minute), Threshold: 4, Code: 7, Fields: []string{"uid"}},
	}}
	const text = `{"resource": "login", "record_fields": ["ua"], "rules": [{"name": "burst", "period": "1min", "threshold": 4, "code": 7, "fields": ["uid"]}]}`
	var fromJSON, fromYAML, fromTOML frequency.Config
	require.NoError(t, json.Unmarshal([]byte(text), &fromJSON))
	require.NoError(t, yaml.Unmarshal([]byte(text), &fromYAML))
	require.NoError(t, toml.Unmarshal([]byte(`resource = "login"
record_fields = ["ua"]
rules = [{name = "burst", period = "1min", threshold = 4, code = 7, fields = ["uid"]}]`), &fromTOML))
	require.Equal(t, []frequency.Config{want, want, want}, []frequency.Config{fromJSON, fromYAML, fromTOML})
}

func TestAMultipleOfACalendarPeriodIsRefused(t *testing.T) {
	for _, period := range []frequency.Period{frequency.Day, frequency.Week, frequency.Month} {
		source := fmt.Sprintf("2 * int64(%d)", period)
		_, err := types.Eval(token.NewFileSet(), nil, token.NoPos, source)
		require.ErrorContains(t, err, "overflows", "a constant multiple does not compile")

		for n := frequency.Period(2); n < 100; n++ {
			rules := []frequency.Rule{{Period: n * period, Threshold: 1, Fields: []string{"uid"}}}
			_, err := frequency.New(frequency.Config{Resource: "r", Rules: rules}, frequency.Options{})
			require.ErrorContains(t, err, "a multiple of Day, Week or Month")
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for want, r := range map[string]frequency.Rule{
		"name from 1 to 16 fields": rule(1, time.Second), "the period is 0s": rule(1, 0, "uid"), "the threshold is -1": rule(-1, time.Second, "uid"),
	} {
		_, err := frequency.New(frequency.Config{Resource: "r", Rules: []frequency.Rule{r}}, frequency.Options{})
		require.ErrorContains(t, err, want)
	}
}
