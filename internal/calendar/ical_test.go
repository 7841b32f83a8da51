package calendar

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var twoYears = Options{FirstYear: 2027, LastYear: 2028}

// icalOf returns a file in which the first event's properties begin on line 3.
func icalOf(events ...string) string {
	return "BEGIN:VCALENDAR\nBEGIN:VEVENT\n" + strings.Join(events, "\nEND:VEVENT\nBEGIN:VEVENT\n") + "\nEND:VEVENT\nEND:VCALENDAR\n"
}

func TestEventDates(t *testing.T) {
	const allDay = "\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE"
	for _, c := range []struct{ event, want string }{
		{"DTSTART;VALUE=DATE:20270101\nDTEND;VALUE=DATE:20270103", "2027-01-01 2027-01-02"},
		{"DTSTART:20200101", "2020-01-01"},
		{"DTSTART:20270101\nDTEND:20270101", "2027-01-01"},
		{"DTSTART:20270101\nDURATION:P2D", "2027-01-01 2027-01-02"},
		{"DTSTART:20270101\nSUMMARY:上班(补元旦假期)", "+2027-01-01"},
		{"DTSTART:20270101\nSUMMARY:停止上班", "2027-01-01"},
		{"DTSTART:20270101\nSTATUS:CANCELLED", ""},
		{"DTSTART:20270101\nBEGIN:VALARM\nDURATION:PT5M\nEND:VALARM", "2027-01-01"},
		{"DTSTART;TZID=\"(UTC+08:00) Beijing, Urumqi\":20270101T000000\nDTEND;TZID=China Standard Time:20270102T000000", "2027-01-01"},
		{"DTSTART:20270101T000000\nDTEND:20270102T235959", "2027-01-01 2027-01-02"},
		{"DTSTART:20261231T160000Z\nDTEND:20270101T160000Z" + allDay, "2027-01-01"},
		{"DTSTART:20270101T080000Z\nDTEND:20270102T080000Z" + allDay, "2027-01-01"},
	} {
		require.Equal(t, c.want, datesOf(t, "a.ics", icalOf(c.event), twoYears), c.event)
	}
}

func TestTimesInUTCUseTheFeedsZones(t *testing.T) {
	with := func(header, event string) string {
		return datesOf(t, "a.ics", strings.Replace(icalOf(event), "\n", "\n"+header+"\n", 1), twoYears)
	}
	zone := func(offset string) string {
		return "BEGIN:VTIMEZONE\nBEGIN:STANDARD\nTZOFFSETTO:" + offset + "\nEND:STANDARD\nEND:VTIMEZONE"
	}
	const nearDateLine = "DTSTART:20270101T110000Z\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE"
	require.Equal(t, "2027-01-02", with(zone("+1300"), nearDateLine))
	require.Equal(t, "2027-01-01", with(zone("-1100"), nearDateLine))
	require.Equal(t, "2027-01-02", with("X-WR-TIMEZONE:Asia/Shanghai", "DTSTART:20270101T160000Z\nDTEND:20270102T160000Z"))
}

func TestFoldedAndEscapedTitle(t *testing.T) {
	days, err := parse("a.ics", []byte(icalOf("DTSTART:20270101\nSUMMARY;LANGUAGE=zh:a\\, b\\n\xe5\x85\n \x83", "DTSTART:20270102")), twoYears)
	require.NoError(t, err)
	require.Equal(t, []Day{
		{Date: "2027-01-01", Off: true, Name: "a, b 元", Line: 2},
		{Date: "2027-01-02", Off: true, Line: 7},
	}, days)
}

func TestRecurrence(t *testing.T) {
	for _, c := range []struct{ start, rule, want string }{
		{"19701225", "FREQ=YEARLY", "2027-12-25 2028-12-25"},
		{"20240229", "FREQ=YEARLY", "2028-02-29"},
		{"20250101", "FREQ=YEARLY;COUNT=3", "2027-01-01"},
		{"20261126", "FREQ=YEARLY;BYMONTH=11;BYDAY=4TH", "2027-11-25 2028-11-23"},
		{"20260525", "FREQ=YEARLY;BYDAY=MO;BYMONTH=5;BYSETPOS=-1", "2027-05-31 2028-05-29"},
		{"20270131", "FREQ=MONTHLY;BYMONTHDAY=-1;COUNT=2", "2027-01-31 2027-02-28"},
		{"20270102", "FREQ=WEEKLY;INTERVAL=2;BYDAY=SA,SU;WKST=SU;COUNT=3", "2027-01-02 2027-01-10 2027-01-16"},
		{"20270101", "FREQ=DAILY;UNTIL=20270102", "2027-01-01 2027-01-02"},
		{"20270101", "FREQ=DAILY;UNTIL=20270101T160000Z", "2027-01-01 2027-01-02"},
		{"20270101", "FREQ=DAILY;UNTIL=20270103T045959Z", "2027-01-01 2027-01-02"},
		{"20270101", "FREQ=DAILY;COUNT=2\nEXDATE;TZID=a:20270101T000000\nRDATE:20270301,20300101", "2027-01-02 2027-03-01"},
		{"20201231", "FREQ=YEARLY\nDURATION:P2D", "2027-01-01 2027-12-31 2028-01-01 2028-12-31"},
		{"20200101", "FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", ""},
	} {
		require.Equal(t, c.want, datesOf(t, "a.ics", icalOf("DTSTART:"+c.start+"\nRRULE:"+c.rule), twoYears), c.rule)
	}
}

func TestChangedOccurrences(t *testing.T) {
	text := icalOf(
		"UID:a\nRECURRENCE-ID;TZID=W. Europe Standard Time:20270108T000000\nDTSTART:20270109",
		"UID:a\nSUMMARY:Closed\nDTSTART:20270101\nRRULE:FREQ=WEEKLY;COUNT=4",
		"UID:a\nRECURRENCE-ID:20270115\nSTATUS:CANCELLED",
		"UID:a\nRECURRENCE-ID:20270122\nSUMMARY:Open\nDTSTART:20270122",
	)
	o := twoYears
	o.Include = []string{"closed"}
	require.Equal(t, "2027-01-01 2027-01-09", datesOf(t, "a.ics", text, o))
	require.Empty(t, datesOf(t, "a.ics", strings.Replace(text, "SUMMARY:Closed", "SUMMARY:Closed\nSTATUS:CANCELLED", 1), o))
}

func TestFilters(t *testing.T) {
	text := icalOf(
		"DTSTART:20270101\nSUMMARY:New Year\nDESCRIPTION:Feiertag",
		"DTSTART:20270214\nSUMMARY:Valentine\nDESCRIPTION:Gedenktag\\nKein Feiertag: Google Kalender > Feiertage",
		"DTSTART:20270301T090000\nSUMMARY:Meeting\nRRULE:FREQ=SECONDLY\nbroken line",
	)
	require.Equal(t, "2027-01-01", datesOf(t, "a.ics", text, Options{Description: []string{"feiertag"}}))
	require.Equal(t, "2027-01-01", datesOf(t, "a.ics", text, Options{Include: []string{"YEAR"}}))
	require.Equal(t, "2027-01-01 +2027-02-14", datesOf(t, "a.ics", text, Options{Exclude: []string{"meet"}, Working: []string{"valen"}}))
	requireRefused(t, "a.ics", twoYears, []refusal{
		{text, 2, `"Feiertag" (1, such as "New Year"), "Gedenktag" (1, such as "Valentine")`},
		{icalOf("DTSTART:20270101\nDESCRIPTION:Public holiday in: Bavaria"), 2, "in: Bavaria"},
	})
}

var withKinds = icalOf(
	"DTSTART:20270101\nSUMMARY:New Year\nDESCRIPTION:Federal Holiday - The year begins.",
	"DTSTART:20270201\nSUMMARY:Maple Day (Vermont)\nDESCRIPTION:State Holiday - Sap runs.",
	"DTSTART:20270301\nSUMMARY:Kite Day\nDESCRIPTION:State Observance - Kites fly.",
	"DTSTART:20270401\nSUMMARY:Harbor Day\nDESCRIPTION:Local Federal Holiday - Ships come in.",
)

func TestAFeedIsRefusedUntilEachKindIsDealtWith(t *testing.T) {
	for _, exclude := range [][]string{nil, {"Kite Day"}, {"Observance", "Local"}} {
		requireRefused(t, "a.ics", Options{Exclude: exclude}, []refusal{{withKinds, 2, `"State Holiday" (1, such as "Maple Day (Vermont)")`}})
	}
	require.Equal(t, "2027-01-01", datesOf(t, "a.ics", withKinds, Options{Exclude: []string{"state", "Harbor"}}))
	require.Equal(t, "2027-01-01 2027-02-01", datesOf(t, "a.ics", withKinds,
		Options{Description: []string{"Federal Holiday", "State Holiday"}, Exclude: []string{"Local"}}))

	remarks := icalOf("DTSTART:20270101\nSUMMARY:a\nDESCRIPTION:Office closed", "DTSTART:20270102\nSUMMARY:b\nDESCRIPTION:Office closed",
		"DTSTART:20270103\nSUMMARY:c\nDESCRIPTION:Office closed", "DTSTART:20270104\nSUMMARY:d\nDESCRIPTION:Have a good holiday, all")
	require.Equal(t, "2027-01-01 2027-01-02 2027-01-03 2027-01-04", datesOf(t, "a.ics", remarks, Options{}))
}

func TestADescriptionThatKeepsAnotherKindIsQuestioned(t *testing.T) {
	for doubts, description := range [][]string{{"Federal Holiday", "Local"}, {"Federal Holiday"}} {
		file, err := NewReader(Options{Description: description}, new(Budget)).Read("a.ics", []byte(withKinds))
		require.NoError(t, err)
		require.Len(t, file.Days, 2)
		require.Len(t, file.Doubts, doubts)
	}
}

func TestAFeedsOwnMarksDecide(t *testing.T) {
	text := icalOf(
		"DTSTART:20271001\nDTEND:20271003\nSUMMARY:国庆节(休)\nX-APPLE-SPECIAL-DAY:WORK-HOLIDAY",
		"DTSTART:20271009\nSUMMARY:国庆节\nX-APPLE-SPECIAL-DAY:ALTERNATE-WORKDAY",
		"DTSTART:20271008\nSUMMARY:寒露",
	)
	require.Equal(t, "2027-10-01 2027-10-02 +2027-10-09", datesOf(t, "a.ics", text, Options{}))
	requireRefused(t, "a.ics", Options{Include: []string{"（休）", "（班）"}}, []refusal{{text, 13, "keep none of this file's days off"}})
}

func TestAMakeUpDayMayHaveItsWorkingHours(t *testing.T) {
	for times, want := range map[string]string{
		"DTSTART:20270220T090000\nDTEND:20270220T180000":   "+2027-02-20",
		"DTSTART:20270220T090000\nDURATION:PT9H":           "+2027-02-20",
		"DTSTART:20270220T010000Z\nDTEND:20270220T100000Z": "+2027-02-20",
		"DTSTART:20270220T090000\nDTEND:20270221T180000":   "+2027-02-20 +2027-02-21",
	} {
		require.Equal(t, want, datesOf(t, "a.ics", icalOf(times+"\nSUMMARY:春节 补班"), twoYears), times)
	}
	requireRefused(t, "a.ics", twoYears, []refusal{{icalOf("DTSTART:20270219T230000Z\nDTEND:20270220T080000Z\nSUMMARY:补班"), 3, "cannot be told"}})
}

func TestICalendarRefusals(t *testing.T) {
	with := func(lines string) string { return icalOf("DTSTART:20270101\n" + lines) }
	requireRefused(t, "a.ics", twoYears, []refusal{
		{"", 1, "empty"},
		{"<html>", 1, "BEGIN:VCALENDAR belongs"},
		{"BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20270101", 2, "cut short"},
		{with("BEGIN:VEVENT"), 4, "missing BEGIN or END"},
		{"BEGIN:VCALENDAR\nBEGIN:VTODO\nEND:VTODO\nEND:VCALENDAR", 2, "not an event"},
		{icalOf("SUMMARY:a"), 2, "no DTSTART"},
		{icalOf("DTSTART:20270230"), 3, "no date"},
		{icalOf("DTSTART:20270101T090000\nDTEND:20270101T100000"), 3, "whole days"},
		{icalOf("DTSTART:20270101T000000"), 3, "whole days"},
		{icalOf("DTSTART:20270101T110000Z\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE"), 3, "whole days"},
		{with("DTEND:20261231"), 4, "ends before"},
		{with("DTEND:20290101"), 2, "366 days"},
		{with("DURATION:PT12H"), 4, "whole days"},
		{with("DTEDN:20270105"), 4, "DTEDN"},
		{with("DTSTART:20270105"), 4, "already has"},
		{with("STATUS:CANCELED"), 4, "STATUS"},
		{with("EXRULE:FREQ=DAILY"), 4, "EXRULE"},
		{with("RDATE;VALUE=PERIOD:20270105T000000Z/P1D"), 4, "no date"},
		{with("RECURRENCE-ID;RANGE=THISANDFUTURE:20270101"), 4, "RANGE"},
		{with("SUMMARY" + strings.Repeat(";a=b", 1000) + ":a"), 4, "parameters"},
		{with("RRULE:FREQ=SECONDLY"), 4, "more often than daily"},
		{with("RRULE:RSCALE=CHINESE;FREQ=YEARLY"), 4, "a part other than"},
		{with("RRULE:FREQ=DAILY;INTERVAL=0"), 4, "out of range"},
		{with("RRULE:FREQ=MONTHLY;BYDAY=53MO"), 4, "out of range"},
		{with("RRULE:FREQ=WEEKLY;BYDAY=MO"), 4, "own date"},
		{with("RRULE:FREQ=DAILY;UNTIL=20270105T110000Z"), 4, "depends on the zone"},
		{icalOf("DTSTART:20270101", "DTSTART:20270101\nSUMMARY:补班"), 5, "a day off on line 2"},
		{icalOf("UID:a\nDTSTART:20270101", "UID:a\nSEQUENCE:1\nDTSTART:20270102"), 6, "another version"},
		{icalOf(slices.Repeat([]string{"DTSTART:00010102\nRRULE:FREQ=DAILY"}, 100)...), 20, "too long to work out"},
	})
}
