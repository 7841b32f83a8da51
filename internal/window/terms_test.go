package window

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTermsGiveTheNextSpanInWhichAMessageMayLeave(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	at := func(day, hour int) time.Time { return time.Date(2027, time.March, day, hour, 0, 0, 0, time.UTC) }
	byDay := &Schedule{Zone: berlin, Windows: []Window{{Start: 9 * 3600, End: 21 * 3600}}}
	now := at(27, 12) // Berlin's clocks go forward in the following night.
	for name, c := range map[string]struct {
		Terms
		want    Span
		isEmpty bool
	}{
		"no terms":                {Terms{}, Span{now, time.Time{}}, false},
		"due later":               {Terms{Due: at(27, 15)}, Span{at(27, 15), time.Time{}}, false},
		"expired":                 {Terms{Expires: now}, Span{now, now}, true},
		"within its hours":        {Terms{Hours: byDay}, Span{now, at(27, 20)}, false},
		"expires within them":     {Terms{Hours: byDay, Expires: at(27, 13)}, Span{now, at(27, 13)}, false},
		"due as they end":         {Terms{Hours: byDay, Due: at(27, 20)}, Span{at(28, 7), at(28, 19)}, false},
		"expires before the next": {Terms{Hours: byDay, Due: at(27, 22), Expires: at(28, 6)}, Span{at(28, 7), at(28, 6)}, true},
	} {
		got := c.Next(now)
		require.Equal(t, c.want, Span{got.NotBefore.UTC(), got.NotAfter.UTC()}, name)
		require.Equal(t, c.isEmpty, got.IsEmpty(), name)
	}
}
