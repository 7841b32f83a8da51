package calendar

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestList(t *testing.T) {
	days, err := parse("days", []byte("# ours\n+2027-02-14 补班\n\n2027-02-05 .. 2027-02-06 Spring, C# # why\n2027-02-06 again"), Options{})
	require.NoError(t, err)
	require.Equal(t, []Day{
		{Date: "2027-02-05", Off: true, Name: "Spring, C#", Line: 4},
		{Date: "2027-02-06", Off: true, Name: "Spring, C#", Line: 4},
		{Date: "2027-02-14", Name: "补班", Line: 2},
	}, days)
}

func TestListAsSpreadsheetsSaveIt(t *testing.T) {
	for _, text := range []string{
		"date,name\n2027-01-02,New Year\n,\n",
		"sep=;\nDate;Name;;\n2027/1/2;New Year;;",
		"2027-01-02\tNew Year",
		"\"# a, b\",\n\"2027-01-02\", \"New Year\"",
		"2027-01-02 , New Year",
		"2027-01-02 \"New Year\"",
		"2027-01-02 00:00:00,New Year",
		"02.01.2027;New Year",
		"name,date\nNew Year,20270102",
		"日期，名称\n2027年1月2日，New Year",
	} {
		days, err := parse("a.csv", []byte(text), Options{})
		require.NoError(t, err, text)
		require.Len(t, days, 1, text)
		require.Equal(t, Day{Date: "2027-01-02", Off: true, Name: "New Year", Line: days[0].Line}, days[0], text)
	}
}

func TestListWithColumnsOfItsOwn(t *testing.T) {
	for _, text := range []string{
		"Tag;Feiertag\n2027-01-01;New Year\n2027-03-26;Good Friday",
		"Holidays 2027\n\nDate,Day,Holiday\n1 Jan 2027,Friday,New Year\n26 March 2027,Friday,Good Friday",
		"date,annee,zone,nom_jour_ferie\n2027-01-01,2027,Métropole,New Year\n2027-03-26,2027,Métropole,Good Friday",
		"2027-01-01,Friday,New Year,\n2027-03-26,Friday,Good Friday,banks only",
		"No.\tDate\tRemark\tName\n1\t2027-01-01\t\tNew Year\n2\t2027-03-26\tx\tGood Friday",
		"date,name,isOffDay\n2027-01-01,New Year,TRUE\n2027-02-20,Spring,FALSE\n2027-03-26,Good Friday,TRUE",
	} {
		days, err := parse("a.csv", []byte(text), Options{})
		require.NoError(t, err, text)
		require.Equal(t, []string{"2027-01-01 New Year", "2027-03-26 Good Friday"}, namedDaysOff(days), text)
	}
	const weekdays = "Datum;Tag;Feiertag\n2027-01-01;Freitag;Neujahr\n2027-03-26;Freitag;Karfreitag\n2027-03-29;Montag;Ostermontag"
	require.Equal(t, "2027-01-01 2027-03-26 2027-03-29", datesOf(t, "a.csv", weekdays, Options{}))
}

func TestListRefusals(t *testing.T) {
	requireRefused(t, "a.csv", Options{}, []refusal{
		{"2027-01-01\n01/02/2027", 2, "year-month-day"},
		{"2027-01-01\nOur holidays", 2, "# begins a comment"},
		{"Jan 1,New Year\n2027-05-01,May Day", 1, `cannot read "Jan 1,New Year"`},
		{"2027年2月30日,春节", 1, `cannot read "2027年2月30日,春节"`},
		{"<html>\n<p>Not found", 1, "has no date"},
		{"\n", 1, "empty"},
		{"2027-02-30", 1, "is no date"},
		{"2027-02-05,2027-02-12,Spring", 1, "not a name"},
		{"2027-02-05 ~ 12", 1, "not a name"},
		{"2027-02-05 to 2027-02-12", 1, "not a name"},
		{"2027-02-05 13:00 half day", 1, "not at midnight"},
		{"2027-02-14,Spring,work", 1, "put + before"},
		{"From,To,Name\n2027-02-05,2027-02-12,Spring", 2, `under "To"`},
		{"date,name,days\n2027-02-05,Spring,8", 2, `under "days"`},
		{"date,name,type\n2027-01-01,New Year,Public\n2027-02-14,Valentine,Fun", 2, "type: Fun"},
		{"day,off,why\n20270101,2,New Year\n20270102,2,\n20270104,0,\n20270111,0,", 2, "off: 0"},
		{"2027-02-14 春节补班", 1, "put + before"},
		{"2027-02-14,false", 1, "put + before"},
		{"2027-02-14,\"Spring", 1, "quotes"},
		{"2027-02-05..2027-02-12\n+2027-02-07", 2, "a day off on line 1"},
		{"BEGIN:VCALENDAR", 1, ".ics"},
	})
}
