package web

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// history makes up a fortnight, whose last night left a backlog that an override then cleared.
func (v *visit) history(_ context.Context, name string) ([]workflows.HistoryRow, error) {
	v.historyReads.Add(1)
	if name == "old-worker" {
		return nil, errors.New("the worker cannot tell the history")
	}
	rows := make([]workflows.HistoryRow, 14)
	for i := range rows {
		opens := time.Now().Truncate(time.Hour).Add(-time.Duration(i) * 24 * time.Hour)
		rows[i] = workflows.HistoryRow{
			Opening:  window.Opening{Window: "night", Opens: opens, Closes: opens.Add(8 * time.Hour)},
			Outcomes: activities.Outcomes{Forwarded: int64(1_200_000 + i%4*200_000)},
			MeanRate: 50, EmptiedAt: opens.Add(5 * time.Hour), BacklogLeft: new(int64(0)),
		}
	}
	rows[0].Window, rows[0].By, rows[0].Forwarded = "override", "override", 500_000
	rows[1].Forwarded, rows[1].DeadLettered, rows[1].BacklogLeft, rows[1].Approximate = 2_000_000, 3, new(int64(500_000)), true
	rows[1].Held = map[activities.HoldCause]float64{activities.HeldByTarget: 3600}
	if name == "a" {
		rows[2].Window = markup
	}
	return rows, nil
}

func testPastOpenings(t *testing.T, open openFunc) {
	v := open(desktop, specimen.Closed("a"), specimen.Closed("old-worker"))
	require.Zero(t, v.historyReads.Load(), "no details are open")
	v.expandAll()
	v.Await(".panel.past", "Cannot be read: the worker cannot tell the history")
	v.Await(".panel.past td", markup)
	require.Subset(t, v.Texts(".panel.past td"), []string{
		"Operator's override", "about 2,000,000 forwarded, 50 msg/s",
		"500,000 left, approximate, because a lane was lost, 3 dead-lettered, held by target 1h0m0s",
	})
	bars := browser.Eval[[]string](v.Tab, `[...document.querySelectorAll(".night")].map((e) => e.className + " " + e.firstChild.style.height)`)
	require.Len(t, bars, 14)
	require.Equal(t, []string{"night good 80%", "night warning 100%", "night operator 25%"}, bars[11:])
	v.Photograph("history")
	v.Do(chromedp.EmulateViewport(phone, 800))
	v.requireFit(t)
	v.Photograph("history-phone")
}

func TestViewersShareReadsOfAHistory(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		v := visit{Source: new(specimen.Source)}
		v.Answer(specimen.Open("a"), specimen.Open("b"))
		page := newPage(Options{Read: v.Read, History: v.history})
		fetchView(t, page, 0)
		history := func(name string) string {
			return ask(page, http.MethodGet, "localhost", "/history.json?scheduler="+name).Body.String()
		}
		for _, name := range []string{"a", "a", "b"} {
			require.Contains(t, history(name), `"rows"`)
		}
		require.Contains(t, history("c"), "no such scheduler")
		require.EqualValues(t, 2, v.historyReads.Load())
		time.Sleep(historyTerms.FreshFor)
		history("a")
		require.EqualValues(t, 3, v.historyReads.Load())
	})
}
