package terminal

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/poll"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
)

func fleet(n int) []status.Scheduler {
	schedulers := make([]status.Scheduler, n)
	for i := range schedulers {
		schedulers[i] = specimen.Open(fmt.Sprintf("s%03d", i))
	}
	return schedulers
}

func drawn(schedulers []status.Scheduler, columns, rows int) (lines []string) {
	snapshot := poll.New(func(context.Context) ([]status.Scheduler, error) { return specimen.Completed(schedulers...), nil }).Refresh(context.Background())
	for _, l := range frame(snapshot, snapshot.ReadAt, columns, rows) {
		lines = append(lines, l.render(columns, false))
	}
	return lines
}

func TestTheDetailsAreShownOnlyIfAllFit(t *testing.T) {
	schedulers := []status.Scheduler{specimen.Open("mail"), specimen.Failing("订单", "no route")}
	want := []string{
		"",
		"  SCHEDULER  STATE   MSG/S  RATE     BACKLOG  WHY",
		"! 订单       open    0/100        ·  1204000  Target failing: no route",
		"  mail       open   98/100        █  1204000  forwarding",
	}
	whole := drawn(schedulers, 79, 100)
	require.Equal(t, want, whole[1:5])
	require.Subset(t, whole, []string{"订单  open: the target is failing, so messages wait in the buffer", "mail  open: forwarding"})
	require.Equal(t, whole[1:], drawn(schedulers, 79, len(whole))[1:])
	require.Equal(t, want, drawn(schedulers, 79, len(whole)-1)[1:])
}

func TestManySchedulersAreCutAfterThoseThatNeedAttention(t *testing.T) {
	schedulers := append(fleet(197), specimen.Failing("x", "-"), specimen.Failing("y", "-"), specimen.Failing("z", "-"))
	lines := drawn(schedulers, 79, 24)
	require.Len(t, lines, 24)
	require.Contains(t, lines[0], "3 of 200 schedulers need attention")
	require.Regexp(t, `^! x `, lines[3])
	require.Regexp(t, `^180 more not shown;`, lines[23])
	require.Regexp(t, `^198 more not shown, 1 needing attention;`, drawn(schedulers, 79, 6)[5])
}

func TestEverySizeFitsAndTextStaysText(t *testing.T) {
	hostile := "\x1b[2J\u009b2J\r\t\u202e\xff" + strings.Repeat("订单e\u0301", 30)
	schedulers := append(fleet(2), specimen.Failing(hostile, hostile))
	for _, columns := range []int{0, 1, 2, 11, 39, 40, 60, 70, 79, 250} {
		for _, rows := range []int{1, 2, 3, 4, 5, 6, 24, 80} {
			lines := drawn(schedulers, columns, rows)
			require.LessOrEqual(t, len(lines), rows)
			for _, l := range lines {
				require.LessOrEqual(t, uniseg.StringWidth(l), columns, l)
				require.NotRegexp(t, `[\x00-\x1f\x{80}-\x{9f}\x{202e}]`, l)
			}
		}
	}
}

func TestWrapLosesNothing(t *testing.T) {
	var lines []string
	for _, l := range wrap(plain, "the target is failing: 0123456789012345678901234", 16) {
		lines = append(lines, l.render(16, false))
	}
	require.Equal(t, []string{"the target is", "    failing:", "    012345678901", "    234567890123", "    4"}, lines)
}

func TestSparkline(t *testing.T) {
	at := func(allowed float64, rates ...float64) (samples []poll.Sample) {
		for _, rate := range rates {
			samples = append(samples, poll.Sample{Rate: rate, Allowed: allowed})
		}
		return samples
	}
	require.Equal(t, "  ·▁▄", sparkline(at(100, 0, 0.1, 50), 5))
	require.Equal(t, "▄█", sparkline(at(math.Inf(1), 900, 5, 10), 2))
	require.Equal(t, "··", sparkline(at(0, 0, 0), 2))
}

func TestACharacterOfSeveralRunesIsNotCut(t *testing.T) {
	const family = "👨\u200d👩\u200d👧"
	require.Equal(t, family+family, shorten(family+family, 4))
	require.Equal(t, family+"…", shorten(family+family, 3))
}
