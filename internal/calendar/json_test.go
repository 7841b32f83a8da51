package calendar

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestJSON(t *testing.T) {
	days, err := parse("2027.json", []byte(`
{"$schema": "s", "$id": "i", "year": 2027, "papers": ["p"], "days": [
	{"name": "春节", "date": "2027-02-14", "isOffDay": false},
	{"name": "元旦", "date": "2026-12-31", "isOffDay": true}
]}`), Options{})
	require.NoError(t, err)
	require.Equal(t, []Day{
		{Date: "2026-12-31", Off: true, Name: "元旦", Line: 4},
		{Date: "2027-02-14", Name: "春节", Line: 3},
	}, days)
	require.Empty(t, datesOf(t, "2028.json", `{"year": 2028, "papers": [], "days": []}`, Options{}))
}

func TestJSONAsGovernmentsPublishIt(t *testing.T) {
	for _, text := range []string{
		`{"division": "scotland", "events": [{"title": "New Year", "date": "2027-01-01", "notes": "", "bunting": true},
			{"title": "Good Friday", "date": "2027-03-26", "notes": "Substitute day", "bunting": false}]}`,
		`[{"date": "2027-01-01", "localName": "Neujahr", "name": "New Year", "countryCode": "AT", "fixed": true, "global": true,
			"counties": null, "launchYear": 1967, "types": ["Public"]},
		{"date": "2027-03-26", "localName": "Karfreitag", "name": "Good Friday", "countryCode": "AT", "fixed": false, "global": true,
			"counties": null, "launchYear": null, "types": ["Public"]}]`,
		`{"2027-03-26": "Good Friday", "2027-01-01": "New Year"}`,
	} {
		// A filter is meant for another of the calendar's files.
		days, err := parse("a.json", []byte(text), Options{Description: []string{"Public holiday"}})
		require.NoError(t, err, text)
		require.Equal(t, []string{"2027-01-01 New Year", "2027-03-26 Good Friday"}, namedDaysOff(days), text)
	}
	require.Equal(t, "2026-12-25 2027-12-25", datesOf(t, "a.json", `{"2026": ["2026-12-25"], "2027": ["2027-12-25"]}`, Options{}))
}

func TestJSONWithSeveralRegionsNeedsAChoice(t *testing.T) {
	const divisions = `{"england-and-wales": {"events": [{"title": "Easter Monday", "date": "2027-03-29"}]},
		"scotland": {"events": [{"title": "St Andrew's Day", "date": "2027-11-30"}]}}`
	const counties = `[{"date": "2027-01-01", "name": "New Year", "counties": null, "types": ["Public"]},
		{"date": "2027-01-06", "name": "Epiphany", "counties": ["DE-BW", "DE-BY"], "types": ["Public"]},
		{"date": "2027-03-08", "name": "Women's Day", "counties": ["DE-BE"], "types": ["Public"]},
		{"date": "2027-12-24", "name": "Christmas Eve", "counties": null, "types": ["Optional"]}]`
	requireRefused(t, "a.json", Options{}, []refusal{{divisions, 1, "list: scotland"}, {counties, 1, "counties: DE-BW, DE-BY"}})
	requireRefused(t, "a.json", Options{Description: []string{"DE-BY"}}, []refusal{{counties, 1, "types: Optional"}})
	require.Equal(t, "2027-11-30", datesOf(t, "a.json", divisions, Options{Description: []string{"Scotland"}}))
	require.Equal(t, "2027-01-01 2027-01-06", datesOf(t, "a.json", counties, Options{Description: []string{"DE-BY", "Public"}}))
	require.Equal(t, "2027-01-01", datesOf(t, "a.json", counties, Options{Exclude: []string{"counties", "Optional"}}))
}

func TestJSONRefusals(t *testing.T) {
	file := func(entry string) string { return "{\"days\": [\n" + entry + "\n]}" }
	requireRefused(t, "a.json", Options{}, []refusal{
		{"<html>", 1, "not valid JSON"},
		{file("{,}"), 2, "not valid JSON"},
		{`{"error": "not found"}`, 1, "has no days"},
		{strings.Repeat("[", 20) + strings.Repeat("]", 20), 1, "nested deeper"},
		{file(`{"date": "2027-01-01", "isOffDay": true},` + "\n" + `{"date": "2027-01-02"}`), 3, "write true or false"},
		{file(`{"date": "2027-01-01", "name": "a", "isOfDay": true}, {"date": "2027-01-02", "name": "b", "isOfDay": false}`), 2, "isofday: false"},
		{file(`{"isOffDay": true}`), 2, `no "date"`},
		{file(`{"date": "01/02/2027", "isOffDay": true}`), 2, "is no date"},
		{file(`{"date": "2027-01-01", "until": "2027-01-03"}`), 2, `under "until"`},
		{file(`{"date": "2027-01-01", "isOffDay": true, "isoffday": false}`), 2, "given twice"},
	})
}
