package window

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const hour Clock = 3600

func days(t *testing.T, texts ...string) Days {
	t.Helper()
	d, err := ParseDays(texts...)
	require.NoError(t, err)
	return d
}

func TestDaysSurviveBeingWritten(t *testing.T) {
	written, err := json.Marshal(days(t, "Saturday", "SUN - Tues"))
	require.NoError(t, err)
	require.JSONEq(t, `["mon", "tue", "sat", "sun"]`, string(written))
	for want := Days(1); want < everyDay; want++ {
		written, err := json.Marshal(want)
		require.NoError(t, err)
		var got Days
		require.NoError(t, json.Unmarshal(written, &got))
		require.Equal(t, want, got)
	}
	require.Zero(t, days(t, "mon-sun"))
}

func TestTheDayChosenIsTheOneOnWhichItOpens(t *testing.T) {
	s := Schedule{time.UTC, []Window{{Start: 22 * hour, End: 6 * hour, Days: days(t, "thu-fri"), Except: []Date{"2027-01-01"}}}}
	from := time.Date(2026, 12, 26, 3, 0, 0, 0, time.UTC) // a Saturday
	var got []string
	for _, o := range first(s, from, 3) {
		got = append(got, o.Opens.Format("Mon 01-02")+o.Closes.Format(" to Mon 01-02"))
	}
	require.Equal(t, []string{"Fri 12-25 to Sat 12-26", "Thu 12-31 to Fri 01-01", "Thu 01-07 to Fri 01-08"}, got)

	start, end := s.LongestGap(from)
	require.Equal(t, "01-01 06h to 01-07 22h", start.Format("01-02 15h to ")+end.Format("01-02 15h"))
}

func TestOverlapsAgreesWithAWeekOfOpenings(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	pick := func() Window {
		one, another := random.IntN(7), random.IntN(7)
		return Window{Start: Clock(random.IntN(4)) * 6 * hour, End: Clock(random.IntN(5)) * 6 * hour, Days: 1<<one | 1<<another}
	}
	from, seen := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), make(map[bool]int)
	for range 2000 {
		a, b, want := pick(), pick(), false
		others := first(Schedule{time.UTC, []Window{b}}, from, 6)
		for _, o := range first(Schedule{time.UTC, []Window{a}}, from, 6) {
			want = want || slices.ContainsFunc(others, func(p Opening) bool { return o.Opens.Before(p.Closes) && p.Opens.Before(o.Closes) })
		}
		require.Equal(t, want, a.Overlaps(b), "%v and %v", a, b)
		seen[want]++
	}
	require.Greater(t, min(seen[true], seen[false]), 200)
}

func TestAnOverlayCutsOpeningsAndFillsGaps(t *testing.T) {
	at := func(h int) time.Time { return time.Date(2027, 1, 1, h, 0, 0, 0, time.UTC) }
	openings := []Opening{{"a", at(1), at(4)}, {"b", at(6), at(9)}}
	for want, overlay := range map[string]Overlay{
		"[a 1-4 b 6-9]":                      {},
		"[a 1-2 a 2-3! a 3-4 b 6-9]":         {Since: at(2), Until: at(3)},
		"[a 1-3 a 3-4! b 6-7! b 7-9]":        {Since: at(3), Until: at(7)},
		"[a 1-3 a 3-4! b 4-6! b 6-7! b 7-9]": {Since: at(3), Until: at(7), Open: true},
		"[a 1-4 b 5-6! b 6-9!  9-11!]":       {Since: at(5), Until: at(11), Open: true},
		"[a 0-1! a 1-4! b 4-5! b 6-9]":       {Since: at(0), Until: at(5), Open: true},
	} {
		var got []string
		for p := range overlay.Cut(slices.Values(openings)) {
			got = append(got, fmt.Sprintf("%s %d-%d%s", p.Window, p.Opens.Hour(), p.Closes.Hour(), map[bool]string{true: "!"}[p.Overlaid]))
		}
		require.Equal(t, want, fmt.Sprint(got))
	}
}
