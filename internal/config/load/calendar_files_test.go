package load

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// loadCalendar loads a scheduler with one window on the working days of a calendar that has these keys.
func loadCalendar(t *testing.T, keys, events string) *Set {
	t.Helper()
	return inFolder(t, map[string]string{
		"conf.yml":               "calendars: {c: {" + keys + "}}\n" + mainFile,
		"c.ics":                  "BEGIN:VCALENDAR\n" + events + "END:VCALENDAR\n",
		"schedulers/nightly.yml": schedulerFile + "    calendar: c",
	}).Load()
}

// event has its date in a year that is counted from this one.
func event(year int, monthAndDay, more string) string {
	return fmt.Sprintf("BEGIN:VEVENT\nDTSTART:%04d%s\n%s\nEND:VEVENT\n", time.Now().Year()+year, monthAndDay, more)
}

// openYears returns the years, from this one and counted from it, in which a worker would open a window. It looks three ahead.
func openYears(t *testing.T, set *Set) (years []int) {
	t.Helper()
	entry, err := set.Entry("nightly")
	require.NoError(t, err)
	rendered, err := json.Marshal(entry.Scheduler)
	require.NoError(t, err)
	s, problems := config.ParseJSON(rendered, "nightly", "", builtIn)
	require.Empty(t, problems.Errors())
	require.Equal(t, entry.Digest, s.Digest())
	schedule, err := s.Schedule()
	require.NoError(t, err)
	for year := range 4 {
		from := time.Date(time.Now().Year()+year, time.January, 1, 0, 0, 0, 0, schedule.Zone)
		for opening := range schedule.Openings(from) {
			if opening.Opens.Year() == from.Year() {
				years = append(years, year)
			}
			break
		}
	}
	return years
}

func TestWindowsStayClosedInAYearWithNoHolidays(t *testing.T) {
	const files, yearly = "files: c.ics", "RRULE:FREQ=YEARLY"
	rules := event(-9, "0501", yearly) + event(-9, "1003", yearly) + event(-9, "1225", yearly)
	easter := func(year int) string { return event(year, "0326", "") + event(year, "0329", "") }
	next := time.Now().Year() + 1
	for name, c := range map[string]struct {
		keys, events string
		open         []int
	}{
		"a year is left out":       {files, easter(0) + easter(2), []int{0, 2}},
		"the risk is accepted":     {files + ", when_unknown: Weekdays", easter(-1), []int{0, 1, 2, 3}},
		"nothing is announced":     {files, "", nil},
		"only a weekend":           {"weekend: [fri, sat]", "", []int{0, 1, 2, 3}},
		"only New Year":            {files, event(1, "0101", ""), []int{1}},
		"after a long shutdown":    {files, easter(-2) + event(-1, "0301", "DURATION:P60D") + easter(0), []int{0}},
		"rules outlast the dates":  {files, rules + easter(-1) + easter(0), []int{0}},
		"dates that are long past": {files, rules + event(-5, "0326", fmt.Sprintf("RDATE:%d0329", next-5)), nil},
		"a company's own day":      {files + fmt.Sprintf(", days_off: %d-06-01", next), rules + easter(0), []int{0}},
		"a holiday as a short rule": {
			files, rules + easter(0) + event(1, "0326", "RRULE:FREQ=DAILY;COUNT=4"), []int{0, 1},
		},
		"only rules":       {files, rules, []int{0, 1, 2, 3}},
		"the user vouches": {files + fmt.Sprintf(", years: %d..%d", next, next+1), rules + easter(-1), []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.open, openYears(t, loadCalendar(t, c.keys, c.events))) })
	}
}

func TestACalendarThatRunsOutKeepsItsDigestAndItsGaps(t *testing.T) {
	events := event(0, "0501", "") + event(2, "0501", "")
	entry, err := loadCalendar(t, "files: c.ics, when_unknown: hold", events).Entry("nightly")
	require.NoError(t, err)
	rendered, err := json.Marshal(entry.Scheduler)
	require.NoError(t, err)
	require.NotRegexp(t, "years|when_unknown", string(rendered))
	require.Less(t, entry.Scheduler.LongestGap(time.Now()).Length(), 7*24*time.Hour)
}

func TestNoYearIsKnownForWhichTheRulesWereNotWorkedOut(t *testing.T) {
	entry, err := loadCalendar(t, "files: c.ics, years: 2000..2199", event(-1, "0501", "RRULE:FREQ=YEARLY")).Entry("nightly")
	require.NoError(t, err)
	now := time.Now().UTC()
	require.InDelta(t, now.Year()+6, entry.Scheduler.CalendarEnds(now)[0].RunsOut.Year(), 1)
}

func TestWhatIsQuestionedInACalendar(t *testing.T) {
	holidays := event(0, "0501", "SUMMARY:May Day") + event(1, "0501", "SUMMARY:May Day")
	vouched := fmt.Sprintf(", years: %d..%d", time.Now().Year(), time.Now().Year()+1)
	for _, c := range [][3]string{
		{", exclude: Haloween", holidays, `"Haloween" matches no event`},
		{", include: [May, Yule]", holidays, `"Yule" matches no event`},
		{", encoding: klingon", holidays, "such as shift_jis"},
		{", years: 27", holidays, `"27" is no year`},
		{"", holidays + event(1, "0601", "DURATION:P70D"), "weekdays in"},
		{vouched, holidays + event(1, "0601", "DURATION:P70D"), ""},
		{"", event(-1, "0501", "RRULE:FREQ=YEARLY"), "only recurring events"},
		{vouched, event(-1, "0501", "RRULE:FREQ=YEARLY"), ""},
	} {
		problems := loadCalendar(t, "files: c.ics"+c[0], c[1]).Problems.String()
		require.Contains(t, problems, c[2], c[0])
		require.Equal(t, c[2] != "", strings.Contains(problems, "calendars.c."), problems)
	}
}

func TestAllCalendarsShareOneLimit(t *testing.T) {
	// Each of these is within the limit alone.
	events := strings.Repeat("BEGIN:VEVENT\nDTSTART:00010102\nRRULE:FREQ=DAILY\nEND:VEVENT\n", 2)
	require.Empty(t, loadCalendar(t, "files: c.ics", events).Problems.Errors())
	problems := loadCalendar(t, "files: c.ics}, d: {files: c.ics}, e: {files: c.ics", events).Problems
	require.Contains(t, problems.Errors().String(), "more than the limit of 3000000 days")
}
