package calendar

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

// parse reads a calendar of one file.
func parse(name string, text []byte, o Options) ([]Day, error) {
	file, err := NewReader(o, new(Budget)).Read(name, text)
	return file.Days, err
}

// datesOf returns a file's dates on one line, with + before the working days.
func datesOf(t *testing.T, name, text string, o Options) string {
	t.Helper()
	days, err := parse(name, []byte(text), o)
	require.NoError(t, err)
	var dates []string
	for _, day := range days {
		if day.Off {
			dates = append(dates, string(day.Date))
		} else {
			dates = append(dates, "+"+string(day.Date))
		}
	}
	return strings.Join(dates, " ")
}

func namedDaysOff(days []Day) (named []string) {
	for _, day := range days {
		if day.Off {
			named = append(named, string(day.Date)+" "+day.Name)
		}
	}
	return named
}

type refusal struct {
	text    string
	line    int
	message string
}

func requireRefused(t *testing.T, name string, o Options, cases []refusal) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.message, func(t *testing.T) {
			_, err := parse(name, []byte(c.text), o)
			var fault *Error
			require.ErrorAs(t, err, &fault)
			require.Contains(t, fault.Message, c.message)
			require.Equal(t, c.line, fault.Line, fault.Message)
		})
	}
}

func TestEveryFormatReadsAsOtherSystemsSaveIt(t *testing.T) {
	for name, text := range map[string]string{
		"a.txt":  "# days\n2027-01-01 元旦\n",
		"a.JSON": "{\"days\": [\n{\"name\": \"元旦\", \"date\": \"2027-01-01\", \"isOffDay\": true}]}",
		"a.iCal": icalOf("DTSTART;VALUE=DATE:20270101\nSUMMARY:元旦"),
	} {
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = binary.LittleEndian.AppendUint16(wide, unit)
		}
		for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"),
			strings.ReplaceAll(text, "\n", "\r"), strings.ToLower(text), strings.ToUpper(text), string(wide)} {
			if name == "a.JSON" {
				saved = strings.ReplaceAll(saved, "TRUE", "true")
			}
			days, err := parse(name, []byte(saved), Options{})
			require.NoError(t, err, saved)
			require.Equal(t, []Day{{Date: "2027-01-01", Off: true, Name: "元旦", Line: 2}}, days, saved)
		}
		_, err := parse(name, []byte("\ufeff"+strings.ReplaceAll(text, "元旦", "\xd4\xaa\xb5\xa9")), Options{Include: []string{"元旦"}})
		require.ErrorContains(t, err, "save the file as UTF-8")
	}
}

func TestAnotherEncodingIsReadOnlyIfItIsNamed(t *testing.T) {
	const text = "国民の祝日・休日月日,国民の祝日・休日名称\r\n2027/1/1,元日\r\n2027/1/11,成人の日\r\n"
	shiftJIS, err := ParseEncoding("Shift_JIS")
	require.NoError(t, err)
	saved, err := shiftJIS.NewEncoder().String(text)
	require.NoError(t, err)
	requireRefused(t, "a.csv", Options{}, []refusal{{saved, 1, "encoding: shift_jis"}})
	requireRefused(t, "a.csv", Options{Encoding: shiftJIS}, []refusal{{"2027/1/1\n2027/1/2,\xfd", 2, "not in the calendar's encoding"}})
	for _, file := range []string{saved, "\ufeff" + text} {
		days, err := parse("a.csv", []byte(file), Options{Encoding: shiftJIS})
		require.NoError(t, err)
		require.Equal(t, []string{"2027-01-01 元日", "2027-01-11 成人の日"}, namedDaysOff(days))
	}
}

func TestLimits(t *testing.T) {
	var years strings.Builder
	for year := 2000; year < 2060; year++ {
		fmt.Fprintf(&years, "%d-01-01..%[1]d-12-31\n", year)
	}
	requireRefused(t, "a.txt", Options{}, []refusal{
		{strings.Repeat("#", fileBytesMax+1), 1, "2 MiB"},
		{years.String(), 55, "20000 days"},
		{"2027-01-01..2028-01-02", 1, "366 days"},
	})
	days, err := parse("a.txt", []byte("2027-01-01 a\x1b"+strings.Repeat("春", 50)), Options{})
	require.NoError(t, err)
	require.Equal(t, "a "+strings.Repeat("春", 32), days[0].Name)
}

func FuzzParse(f *testing.F) {
	f.Add("date,name\n+2027-02-05..2027-02-12,\"a\" # b")
	f.Add(`{"days": [{"name": "a", "date": "2027-01-01", "isOffDay": true}]}`)
	f.Add(icalOf("UID:a\nDTSTART;TZID=a:20270101T000000\nDURATION:P1D\nRRULE:FREQ=MONTHLY;BYDAY=1FR;UNTIL=20280101T220000Z"))
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"a.txt", "a.json", "a.ics"} {
			if _, err := parse(name, []byte(text), twoYears); err != nil {
				var fault *Error
				require.ErrorAs(t, err, &fault)
				require.Positive(t, fault.Line)
			}
		}
	})
}
