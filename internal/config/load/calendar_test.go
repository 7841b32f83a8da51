package load

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

func withKeys(lines ...string) []string {
	return []string{"enable: true", "enable: true\n    " + strings.Join(lines, "\n    ")}
}

func TestACalendarAsPeopleWriteIt(t *testing.T) {
	want := mustLoad(t, withKeys("days: [mon, tue, wed]", "except_dates: [2027-01-01, 2027-05-03]", "max_messages: 5000", "warm_up: 5m")...).Scheduler
	for _, lines := range [][]string{
		{"Days: Mon-Wed", `except_dates: "2027/5/3, 2027-01-01"`, `max_messages: "5000"`, "warm_up: 300S"},
		{"days: Wednesday, monday, TUE", "except_dates: [2027-01-01, '2027-05-03', 2027-01-01]", "max_messages: 5e3", "warm_up: 4m 60s"},
	} {
		require.Equal(t, want, mustLoad(t, withKeys(lines...)...).Scheduler, lines)
	}
	encoded, err := json.Marshal(want)
	require.NoError(t, err)
	signalled, problems := config.ParseJSON(encoded, "nightly", "", builtIn)
	require.Empty(t, problems.Errors())
	require.Equal(t, want, signalled)
	var carried config.Scheduler
	require.NoError(t, json.Unmarshal(encoded, &carried))
	require.Equal(t, want, &carried)
}

func TestMistakesInACalendar(t *testing.T) {
	for line, want := range map[string]string{
		"days: []":                   "days: is empty",
		"days:":                      "days: is empty",
		"days: [1, 2]":               `"1" is no weekday`,
		"except_dates: [01/02/2027]": `"01/02/2027" is no date`,
		"except_dates: [2027-02-30]": `"2027-02-30" is no date`,
		"max_messages: 0":            "write a whole number from 1",
		"warm_up: 300":               "with its unit",
		"warm_up: 6h":                "warning: time_windows[0].warm_up",
	} {
		problems := loadEdited(t, withKeys(line)...).Problems.String()
		require.Contains(t, problems, "nightly.yml:19:", line)
		require.Contains(t, problems, want, line)
	}
}

func TestWindowsOnOtherDaysMayShareHours(t *testing.T) {
	problems := func(second string) string {
		return loadEdited(t, "enable: true", "enable: true\n    days: [mon, sat]\n  - {id: 2, enable: true, rate_limiter_config: {rate: 1}, "+second+"}").
			Problems.Errors().String()
	}
	require.Empty(t, problems(`start: "01:00", end: "06:00", days: [tue]`))
	require.Empty(t, problems(`start: "22:00", end: "02:00", overnight: true, days: [mon]`))
	require.Contains(t, problems(`start: "22:00", end: "02:00", overnight: true, days: [sun]`), `overlaps window "1"`)
}
