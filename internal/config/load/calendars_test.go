package load

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// The Spring Festival of 2026, with its two working Saturdays.
const springFestival = "2026-02-15..2026-02-23 春节\n+2026-02-14 春节\n+2026-02-28 春节\n"

func withCalendar(t *testing.T, holidays, days string) Loader {
	t.Helper()
	return inFolder(t, map[string]string{
		"conf.yml":               "calendars: {cn: {files: [cn.txt]}}\n" + mainFile,
		"cn.txt":                 holidays,
		"schedulers/nightly.yml": schedulerFile + "    " + strings.ReplaceAll(days, "; ", "\n    "),
	})
}

func openDaysOfFebruary(t *testing.T, s *config.Scheduler) (days []int) {
	t.Helper()
	schedule, err := s.Schedule()
	require.NoError(t, err)
	for opening := range schedule.Openings(time.Date(2026, time.February, 1, 0, 0, 0, 0, time.UTC)) {
		if opening.Opens.Month() != time.February {
			break
		}
		days = append(days, opening.Opens.Day())
	}
	return days
}

func TestTheDaysOnWhichAWindowOpens(t *testing.T) {
	for keys, want := range map[string][]int{
		"calendar: CN":                 {2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 24, 25, 26, 27, 28},
		"calendar: cn; days: Restdays": {1, 7, 8, 15, 16, 17, 18, 19, 20, 21, 22, 23},
		"calendar: cn; days: workdays; days_of_month: 13..24":                   {13, 14, 24},
		"days_of_month: [1, -2..-1, 31]":                                        {1, 27, 28},
		"days: mon; also_dates: 2026-02-04..2026-02-05":                         {2, 4, 5, 9, 16, 23},
		"calendar: cn; except_dates: 2026-02-01..2026-02-26; also_dates: []":    {27, 28},
		"calendar: cn; days_of_month: -1; also_dates: [2026-02-17, 2026-02-17]": {17, 28},
	} {
		entry, err := withCalendar(t, springFestival, keys).Load().Entry("nightly")
		require.NoError(t, err, keys)
		require.Equal(t, want, openDaysOfFebruary(t, entry.Scheduler), keys)

		rendered, err := json.Marshal(entry.Scheduler)
		require.NoError(t, err)
		signalled, problems := config.ParseJSON(rendered, "nightly", "", builtIn)
		require.Empty(t, problems.Errors(), keys)
		require.Equal(t, entry.Digest, signalled.Digest(), keys)
	}
}

func TestMistakesInDays(t *testing.T) {
	for keys, want := range map[string]string{
		"days: workdays":          "needs a calendar beside it",
		"calendar: us":            "no such calendar; it has: cn",
		"calendar: cn; days: mon": "with a calendar, write workdays or restdays",
		"days_of_month: 0":        "is no day of a month",
		"days_of_month: -3..3":    "is no day of a month",
		"also_dates: 2026-02-30":  "is no date",
		"days: mon; also_dates: 2026-02-04; except_dates: 2026-02-01..2026-02-09": "2026-02-04 is in except_dates too",
	} {
		require.Contains(t, withCalendar(t, springFestival, keys).Load().Problems.Errors().String(), want)
	}
}

func TestASavedCalendarReloadsAndABadOneChangesNothing(t *testing.T) {
	loader := withCalendar(t, springFestival, "calendar: cn")
	first := loader.Load()
	require.NoError(t, os.WriteFile("conf/cn.txt", []byte(springFestival+"1 May\n"), 0o600))
	require.NotEqual(t, first.Snapshot, loader.Again(first.Snapshot))
	second := loader.Reload(first)
	require.Contains(t, second.Problems.Errors().String(), "conf/cn.txt:4: ")
	require.Equal(t, first.Entries[0].Digest, second.Entries[0].effective().digest)
}

func TestACalendarWarnsAMonthBeforeItRunsOut(t *testing.T) {
	// A year's list often has the first days of the next, and a company may add a day of its own.
	entry, err := withCalendar(t, springFestival+"2027-01-01\n2027-03-08\n", "calendar: cn").Load().Entry("nightly")
	require.NoError(t, err)
	warningOn := func(date string) string {
		now, _ := time.Parse(time.DateOnly, date)
		return entry.Scheduler.CalendarEnds(now)[0].Warning
	}
	require.Empty(t, warningOn("2026-12-01"))
	require.Contains(t, warningOn("2026-12-03"), "has no days in 2027")
	require.Contains(t, warningOn("2028-06-01"), "has no days in 2028")

	past := fmt.Sprintf("%d-05-01\n", time.Now().Year()-1)
	require.Contains(t, withCalendar(t, past, "calendar: cn").Load().Problems.Warnings().String(), "calendar cn has no days in")
}

func TestTheLongestGapNamesItsHoliday(t *testing.T) {
	entry, err := withCalendar(t, springFestival, "calendar: cn").Load().Entry("nightly")
	require.NoError(t, err)
	_, warning := entry.Scheduler.LongGap(72*time.Hour, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	require.Contains(t, warning, "235 hours, from Sat 2026-02-14 06:00 to Tue 2026-02-24 01:00 (春节)")
}
