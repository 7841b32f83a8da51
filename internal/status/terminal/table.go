package terminal

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/poll"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// column is a column of the summary table.
type column struct {
	heading    string
	cell       func(poll.Entry) span
	alignRight bool
	// minWidth is the width of the narrowest screen on which the column is shown.
	minWidth int
}

// summaryTable returns a row of headings, and one row for each entry.
func summaryTable(entries []poll.Entry, now time.Time, columns int) []line {
	all := []column{
		{cell: markCell},
		{heading: "SCHEDULER", cell: func(e poll.Entry) span {
			return span{bold, shorten(Printable(e.Status.Scheduler), max(columns/4, 12))}
		}},
		{heading: "STATE", cell: stateCell},
		{heading: "MSG/S", cell: rateCell, alignRight: true, minWidth: 40},
		{heading: "RATE", minWidth: 70, cell: func(e poll.Entry) span {
			return span{green, sparkline(e.Samples, min(columns/10, 20))}
		}},
		{heading: "BACKLOG", cell: backlogCell, alignRight: true, minWidth: 60},
		{heading: "WHY", cell: func(e poll.Entry) span { return whyCell(e, now) }},
	}
	shown := slices.DeleteFunc(all, func(c column) bool { return c.minWidth > columns })
	lines := make([]line, 1+len(entries))
	for n, c := range shown {
		cells := []span{{faint, c.heading}}
		widest := len(c.heading)
		for _, e := range entries {
			cells = append(cells, c.cell(e))
			widest = max(widest, uniseg.StringWidth(cells[len(cells)-1].text))
		}
		for i, cell := range cells {
			padding := strings.Repeat(" ", widest-uniseg.StringWidth(cell.text))
			switch {
			case n == 0:
				cell.text += padding + " "
			case c.alignRight:
				cell.text = padding + cell.text + "  "
			case n < len(shown)-1:
				cell.text += padding + "  "
			}
			lines[i] = append(lines[i], cell)
		}
	}
	return lines
}

// markCell shows the level as a symbol, so that it can be read without colour.
func markCell(e poll.Entry) span {
	return span{levelStyles[e.Level()], [...]string{status.Fine: " ", status.Warning: "?", status.Trouble: "!"}[e.Level()]}
}

func stateCell(e poll.Entry) span {
	switch {
	case e.Level() == status.Trouble:
		return span{red, string(e.State)}
	case e.State == workflows.StateOpen:
		return span{green, string(e.State)}
	case e.State == workflows.StatePaused:
		return span{magenta, string(e.State)}
	default:
		return span{plain, string(e.State)}
	}
}

func rateCell(e poll.Entry) span {
	allowed := poll.Allowed(e.Scheduler)
	switch {
	case !poll.Measured(e.Scheduler):
		return span{faint, "-"}
	case allowed == 0 || math.IsInf(allowed, 1):
		return span{plain, formatRate(e.Rate)}
	default:
		return span{plain, formatRate(e.Rate) + "/" + formatRate(allowed)}
	}
}

func formatRate(rate float64) string {
	if rate >= 10 {
		return strconv.FormatFloat(rate, 'f', 0, 64)
	}
	return strconv.FormatFloat(rate, 'g', 2, 64)
}

func backlogCell(e poll.Entry) span {
	if e.Backlog.Known == nil {
		return span{faint, "-"}
	}
	return span{plain, strconv.FormatInt(e.Backlog.Messages, 10)}
}

func whyCell(e poll.Entry, now time.Time) span {
	switch {
	case len(e.Concerns) > 0:
		c := e.Concerns[0]
		return span{levelStyles[c.Level], strings.TrimSuffix(c.Title+": "+c.Detail, ": ")}
	case e.State == workflows.StateClosed && e.Opens.After(now):
		return span{plain, fmt.Sprintf("opens in %s: %s", e.Opens.Sub(now).Round(time.Second), e.Reason)}
	case e.Override != nil:
		return span{magenta, "override: " + e.Reason}
	default:
		return span{plain, e.Reason}
	}
}

// sparkline draws the last samples, with a full block for the highest of their rates and limits. A rate
// of 0 is a dot, so that it differs from a trickle.
func sparkline(samples []poll.Sample, length int) string {
	blocks := []rune("·▁▂▃▄▅▆▇█")
	samples = samples[max(len(samples)-length, 0):]
	top := math.SmallestNonzeroFloat64
	for _, s := range samples {
		top = max(top, s.Rate)
		if !math.IsInf(s.Allowed, 1) {
			top = max(top, s.Allowed)
		}
	}
	drawn := []rune(strings.Repeat(" ", length-len(samples)))
	for _, s := range samples {
		drawn = append(drawn, blocks[int(math.Ceil(max(s.Rate, 0)/top*float64(len(blocks)-1)))])
	}
	return string(drawn)
}
