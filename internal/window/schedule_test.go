package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"9:00": "09:00", "24:00": "24:00", "23:59": "24:00", "07:59": "08:00",
		"07:59:00": "07:59:00", "07:30": "07:30", "00:00:05": "00:00:05",
	} {
		end, err := ParseEnd(text)
		require.NoError(t, err, text)
		require.Equal(t, want, end.String(), text)
		again, err := ParseEnd(end.String())
		require.NoError(t, err)
		require.Equal(t, end, again, "%s does not survive being written", text)
	}
	for _, text := range []string{"", "9", "24:01", "25:00", "12:60", "1:2", "9.30", "9:00 pm", "-1:00"} {
		_, err := ParseEnd(text)
		require.Error(t, err, text)
	}
	start, err := ParseStart("07:59")
	require.NoError(t, err)
	require.Equal(t, Clock(7*3600+59*60), start)
	_, err = ParseStart("24:00")
	require.Error(t, err)
}

func TestDaylightSaving(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(t, err)
	const hour = 3600
	for name, c := range map[string]struct {
		window              Window
		from, opens, closes string
	}{
		"a skipped start is the end of the gap": {
			Window{Start: 2.5 * hour, End: 4 * hour},
			"2027-03-14T00:00:00-05:00", "2027-03-14T03:00:00-04:00", "2027-03-14T04:00:00-04:00",
		},
		"a window inside the gap does not happen": {
			Window{Start: 2 * hour, End: 2.5 * hour},
			"2027-03-14T00:00:00-05:00", "2027-03-15T02:00:00-04:00", "2027-03-15T02:30:00-04:00",
		},
		"a repeated time is its first occurrence": {
			Window{Start: 1.5 * hour, End: 2 * hour},
			"2027-11-07T00:00:00-04:00", "2027-11-07T01:30:00-04:00", "2027-11-07T02:00:00-05:00",
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, err := time.Parse(time.RFC3339, c.from)
			require.NoError(t, err)
			got := first(Schedule{zone, []Window{c.window}}, from, 1)[0]
			require.Equal(t, c.opens, got.Opens.Format(time.RFC3339))
			require.Equal(t, c.closes, got.Closes.Format(time.RFC3339))
		})
	}
}

// The oracle knows nothing of offsets. It watches the zone's clock minute by minute, and holds that
// the time of day is the latest reading seen so far.
func TestOpeningsAgreeWithWatchingTheClock(t *testing.T) {
	zones := []string{
		"UTC", "America/New_York", "Europe/Berlin", "Europe/Dublin", "Australia/Lord_Howe", "America/Havana",
		"America/Santiago", "Asia/Kathmandu", "Pacific/Apia", "Pacific/Kiritimati", "Antarctica/Troll",
		"Africa/Casablanca", "America/Nuuk", "Pacific/Pago_Pago",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range zones {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		// Apia skipped a day at the first; the second is in a leap year past the listed transitions.
		moments := []time.Time{time.Date(2011, 12, 30, 10, 0, 0, 0, zone), time.Date(2040, 12, 31, 12, 0, 0, 0, zone)}
		for range 25 {
			moment := time.Date(2010+random.IntN(35), time.Month(1+random.IntN(12)), 15, 0, 0, 0, 0, zone)
			if _, transition := moment.ZoneBounds(); !transition.IsZero() && transition.Year() < 2100 {
				moment = transition
			}
			moments = append(moments, moment.Truncate(time.Minute))
		}
		for _, moment := range moments {
			from := moment.Add(time.Duration(random.IntN(36*60)-30*60) * time.Minute)
			checkAgainstClock(t, Schedule{zone, randomWindows(random)}, from)
		}
	}
}

func checkAgainstClock(t *testing.T, s Schedule, from time.Time) {
	t.Helper()
	openings := first(s, from, 5*len(s.Windows))
	for i, o := range openings {
		require.True(t, o.Closes.After(o.Opens) && o.Closes.After(from), "%v from %v", o, from)
		require.True(t, i == 0 || !o.Opens.Before(openings[i-1].Closes), "out of order: %v", openings)
	}
	var latest int64
	for now := from.Add(-26 * time.Hour); now.Before(from.Add(72 * time.Hour)); now = now.Add(time.Minute) {
		local := now.In(s.Zone)
		latest = max(latest, time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC).Unix())
		if now.Before(from) {
			continue
		}
		var want, got string
		for _, w := range s.Windows {
			if covers(w, Clock(latest%int64(Day))) {
				want = w.ID
			}
		}
		if i := slices.IndexFunc(openings, func(o Opening) bool { return o.Contains(now) }); i >= 0 {
			got = openings[i].Window
		}
		if got != want {
			t.Fatalf("%v in %v at %v: open window is %q, want %q", s.Windows, s.Zone, local, got, want)
		}
	}
}

func TestOverlapsAgreesWithTryingEveryHour(t *testing.T) {
	var windows []Window
	for start := Clock(0); start < Day; start += 3 * 3600 {
		for end := Clock(0); end <= Day; end += 3 * 3600 {
			windows = append(windows, Window{Start: start, End: end})
		}
	}
	for _, a := range windows {
		for _, b := range windows {
			want := false
			for c := Clock(0); c < Day; c += 3600 {
				want = want || covers(a, c) && covers(b, c)
			}
			require.Equal(t, want, a.Overlaps(b), "%v and %v", a, b)
		}
	}
}

func covers(w Window, c Clock) bool {
	if w.Start < w.End {
		return w.Start <= c && c < w.End
	}
	return c >= w.Start || c < w.End
}

// randomWindows cuts the day at a few points, mostly in the small hours when clocks change.
func randomWindows(random *rand.Rand) []Window {
	var cuts []Clock
	for range 1 + random.IntN(6) {
		quarters := []int{16, 16, 96}[random.IntN(3)]
		cuts = append(cuts, Clock(random.IntN(quarters)*15*60))
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	var windows []Window
	for i, start := range cuts {
		if i == 0 || random.IntN(3) > 0 {
			windows = append(windows, Window{ID: fmt.Sprint(i), Start: start, End: cuts[(i+1)%len(cuts)]})
		}
	}
	random.Shuffle(len(windows), func(i, j int) { windows[i], windows[j] = windows[j], windows[i] })
	return windows
}

func first(s Schedule, from time.Time, n int) []Opening {
	var openings []Opening
	for o := range s.Openings(from) {
		if openings = append(openings, o); len(openings) == n {
			break
		}
	}
	return openings
}
