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
	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

var toneStyles = map[status.Tone]style{
	status.ToneQuiet: plain, status.ToneGood: green, status.ToneOperator: magenta, status.ToneWarning: yellow, status.ToneTrouble: red,
}

func spanOf(m status.Mark) span { return span{toneStyles[m.Tone], m.Text} }

// frame lays a snapshot out within the given size. It has one line for each scheduler, followed by the details if all
// of them fit.
func frame(snapshot poll.Snapshot, now time.Time, columns, rows int) []line {
	lines := heading(snapshot, now, columns)
	if len(snapshot.Schedulers) > 0 {
		lines = append(lines, nil)
		lines = append(lines, summary(snapshot, now, columns, rows-len(lines))...)
		lines = append(lines, details(snapshot.Schedulers, now, columns, rows-len(lines))...)
	}
	return lines[:min(len(lines), rows)]
}

func heading(snapshot poll.Snapshot, now time.Time, columns int) []line {
	title := spanOf(status.Headline(snapshot.Schedulers))
	switch {
	case snapshot.ReadAt.IsZero():
		title.text = "asking Temporal"
	case snapshot.Stale(now):
		title.style = plain
	}
	lines := []line{{{faint, now.Format(time.TimeOnly + " MST  ")}, title}}
	if !snapshot.Stale(now) {
		return lines
	}
	notice := "Temporal is slow to answer"
	if snapshot.Err != nil {
		notice = "Temporal cannot be read"
	}
	if !snapshot.ReadAt.IsZero() {
		notice = fmt.Sprintf("STALE, read %s ago: %s", now.Sub(snapshot.ReadAt).Round(time.Second), notice)
	}
	lines = append(lines, line{{red, notice}})
	if snapshot.Err != nil {
		cause := wrap(plain, snapshot.Err.Error(), columns)
		lines = append(lines, cause[:min(len(cause), 3)]...)
	}
	return lines
}

// summary returns a table of as many schedulers as fit, and a note of how many are left out.
func summary(snapshot poll.Snapshot, now time.Time, columns, rows int) []line {
	if len(snapshot.Schedulers) < rows {
		return summaryTable(snapshot.Schedulers, snapshot.Samples, now, columns)
	}
	shown := max(rows-2, 0)
	note := fmt.Sprintf("%d more not shown", len(snapshot.Schedulers)-shown)
	urgent := slices.DeleteFunc(slices.Clone(snapshot.Schedulers[shown:]), func(s status.Scheduler) bool { return s.Level() == status.Fine })
	if len(urgent) > 0 {
		note += fmt.Sprintf(", %d needing attention", len(urgent))
	}
	footer := line{{faint, note + "; name some, or enlarge the terminal"}}
	if shown == 0 {
		return []line{footer}
	}
	return append(summaryTable(snapshot.Schedulers[:shown], snapshot.Samples, now, columns), footer)
}

// details returns the text that `status` prints, or nil if it does not fit.
func details(schedulers []status.Scheduler, now time.Time, columns, rows int) []line {
	lines := []line{nil}
	for i, s := range schedulers {
		if i > 0 {
			lines = append(lines, nil)
		}
		lines = append(lines, wrap(bold, s.Heading(), columns)...)
		for row := range strings.Lines(text.Details(s, now)) {
			lines = append(lines, wrap(plain, strings.TrimSuffix(row, "\n"), columns)...)
		}
		if len(lines) > rows {
			return nil
		}
	}
	return lines
}

// column is a column of the summary table.
type column struct {
	heading    string
	cell       func(status.Scheduler) span
	alignRight bool
	// minWidth is the width of the narrowest screen on which the column is shown.
	minWidth int
}

// summaryTable returns a row of headings, and one row for each scheduler.
func summaryTable(schedulers []status.Scheduler, samples map[string][]poll.Sample, now time.Time, columns int) []line {
	all := []column{
		{cell: markCell},
		{heading: "SCHEDULER", cell: func(s status.Scheduler) span {
			return span{bold, shorten(text.Printable(s.Scheduler), max(columns/4, 12))}
		}},
		{heading: "STATE", cell: func(s status.Scheduler) span { return span{toneStyles[s.StateTone()], string(s.State)} }},
		{heading: "MSG/S", cell: rateCell, alignRight: true, minWidth: 40},
		{heading: "RATE", minWidth: 70, cell: func(s status.Scheduler) span {
			return span{green, sparkline(samples[s.Scheduler], min(columns/10, 20))}
		}},
		{heading: "BACKLOG", cell: backlogCell, alignRight: true, minWidth: 60},
		{heading: "WHY", cell: func(s status.Scheduler) span { return spanOf(s.Why(now)) }},
	}
	shown := slices.DeleteFunc(all, func(c column) bool { return c.minWidth > columns })
	lines := make([]line, 1+len(schedulers))
	for n, c := range shown {
		cells := []span{{faint, c.heading}}
		widest := len(c.heading)
		for _, s := range schedulers {
			cells = append(cells, c.cell(s))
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
func markCell(s status.Scheduler) span {
	return span{toneStyles[s.Level().Tone()], [...]string{status.Fine: " ", status.Warning: "?", status.Trouble: "!"}[s.Level()]}
}

func rateCell(s status.Scheduler) span {
	allowed := s.Allowed()
	switch {
	case !s.Measured():
		return span{faint, "-"}
	case allowed == 0 || math.IsInf(allowed, 1):
		return span{plain, formatRate(s.Rate)}
	default:
		return span{plain, formatRate(s.Rate) + "/" + formatRate(allowed)}
	}
}

func formatRate(rate float64) string {
	if rate >= 10 {
		return strconv.FormatFloat(rate, 'f', 0, 64)
	}
	return strconv.FormatFloat(rate, 'g', 2, 64)
}

func backlogCell(s status.Scheduler) span {
	if s.Backlog.Known == nil {
		return span{faint, "-"}
	}
	return span{plain, strconv.FormatInt(s.Backlog.Messages, 10)}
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
