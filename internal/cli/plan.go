package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	maxPlanDays     = 3660
	maxPlanOpenings = 1_000_000
)

type plannedOpening struct {
	Scheduler string `json:"scheduler"`
	window.Opening
	// Holiday is set if a calendar lists the day on which the window opens.
	Holiday *config.Holiday `json:"holiday,omitempty"`

	limit    *limiter.Limit
	capacity float64
	// limitedBy is the one of the scheduler's limits that lowers the capacity, or nil.
	limitedBy *config.Limit
}

func (a *app) planCommand() *cobra.Command {
	var (
		from string
		days int
	)
	cmd := &cobra.Command{
		Use: "plan [NAME...]", Short: "Draw and list the coming openings, with what each can carry, offline",
		ValidArgsFunction: a.completeNames,
		Long: "Draw and list the coming openings, with what each can carry, offline.\n\n" +
			"A cell is half an hour, and ▒ is partly open. Capacity allows for the budget, the warm-up, the quota and the limits.\n" +
			"Below is the year's longest closure, with a warning if it nears the broker's usual retention.",
		RunE: func(_ *cobra.Command, names []string) error {
			if _, err := parseFrom(from, time.UTC); err != nil {
				return err
			}
			if days < 1 || days > maxPlanDays {
				return fmt.Errorf("--days is %d: write a number from 1 to %d", days, maxPlanDays)
			}
			set, err := a.load(offline)
			if err != nil {
				return err
			}
			if err := printProblems(set.Problems); err != nil {
				return err
			}
			entries, err := selectEntries(set, names)
			if err != nil {
				return err
			}
			plans, err := plan(entries, from, days)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(plans.openings())
			}
			for _, p := range plans {
				if days <= maxDrawnDays {
					p.draw(a.out)
				}
			}
			err = a.printOpenings(plans.openings())
			for _, p := range plans {
				p.printOutlook(a.out, a.plugins.Catalog())
			}
			return err
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "where to begin: a date, in each scheduler's zone, or a time in RFC 3339 (default now)")
	cmd.Flags().IntVar(&days, "days", 7, "how many days of 24 hours to cover; over 31 are only listed")
	a.addJSONFlag(cmd)
	return cmd
}

// parseFrom reads --from. A date means its start in the zone.
func parseFrom(text string, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Now(), nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	date, err := window.ParseDate(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("--from is %q: write a date such as 2027-01-29, or a time such as 2027-03-14T00:00:00+08:00", text)
	}
	return time.ParseInLocation(time.DateOnly, string(date), zone)
}

// schedulerPlan has the openings of one scheduler that fall at least partly between two times.
type schedulerPlan struct {
	config   *config.Scheduler
	from, to time.Time // in the scheduler's zone
	openings []plannedOpening
}

type plans []schedulerPlan

func plan(entries []load.Entry, from string, days int) (all plans, err error) {
	count := 0
	for _, entry := range entries {
		if !entry.Enabled {
			continue
		}
		zone, _ := time.LoadLocation(entry.Scheduler.Timezone) // The zone and --from have been checked.
		start, _ := parseFrom(from, zone)
		p := schedulerPlan{config: entry.Scheduler, from: start.In(zone), to: start.Add(time.Duration(days) * 24 * time.Hour).In(zone)}
		limits := forecast.NewLimits(p.config, nil, time.Time{})
		for o := range forecast.Openings(p.config, workflows.Status{}, p.from) {
			if !o.Opens.Before(p.to) {
				break
			}
			planned := plannedOpening{Scheduler: entry.Name, Opening: o.Opening, limit: o.Limit}
			for _, piece := range limits.Cut(o) {
				planned.capacity += piece.Capacity(piece.Opens, piece.Closes)
				planned.limitedBy = cmp.Or(piece.LimitedBy, planned.limitedBy)
			}
			if holiday, found := p.config.HolidayOn(o.Opens.In(zone)); found {
				planned.Holiday = &holiday
			}
			p.openings = append(p.openings, planned)
			count++
			if count > maxPlanOpenings {
				return nil, fmt.Errorf("there are more than %d openings: give fewer --days, or name a scheduler", maxPlanOpenings)
			}
		}
		all = append(all, p)
	}
	return all, nil
}

// openings returns the openings of all schedulers, in order.
func (all plans) openings() []plannedOpening {
	openings := []plannedOpening{}
	for _, p := range all {
		openings = append(openings, p.openings...)
	}
	slices.SortStableFunc(openings, func(a, b plannedOpening) int { return a.Opens.Compare(b.Opens) })
	return openings
}

func (a *app) printOpenings(openings []plannedOpening) error {
	rows := [][]string{{"SCHEDULER", "WINDOW", "OPENS", "CLOSES", "ZONE", "LIMIT", "CAPACITY"}}
	for _, o := range openings {
		row := []string{
			o.Scheduler, o.Window, o.Opens.Format(status.TimeLayout), o.Closes.Format(status.TimeLayout),
			o.Opens.Location().String(), status.DescribeLimit(o.limit), describeCapacity(o.capacity),
		}
		if o.limitedBy != nil {
			row[len(row)-1] += ", by the limit of " + o.limitedBy.String()
		}
		if o.Holiday != nil {
			row = append(row, describeHoliday(*o.Holiday))
		}
		rows = append(rows, row)
	}
	return a.printTable(rows)
}

func describeHoliday(h config.Holiday) string {
	if h.Off {
		return cmp.Or(h.Name, "day off")
	}
	return strings.TrimPrefix(h.Name+", working day", ", ")
}

// printOutlook checks the year that begins with the plan: its longest gap against the broker's retention, and the plan
// itself against the ends of its calendars.
func (p schedulerPlan) printOutlook(w io.Writer, catalog config.Catalog) {
	say := func(remark string) { fmt.Fprintln(w, "\n"+text.Printable(p.config.Name+": "+remark)) }
	gap := p.config.LongestGap(p.from)
	if usual := catalog.Buffer(p.config).UsualRetention; usual > 0 {
		if warning := gap.RetentionWarning(usual); warning != "" {
			say("warning: " + warning + ", unless its retention was raised; `bufferbridge doctor` reads the real one")
			gap = config.Gap{}
		}
	}
	if gap.Length() > 24*time.Hour {
		say("at the longest, " + gap.String())
	}
	for _, limit := range p.config.Limits {
		if limit.Varies() {
			say(fmt.Sprintf("an opening carries less if its messages reach the limit of %s", limit))
		}
	}
	if h := p.config.LocalHours; h != nil {
		say(fmt.Sprintf("each message also waits for its local hours, %s to %s", h.Start, h.End))
	}
	for _, end := range p.config.CalendarEnds(p.from) {
		if end.RunsOut.Before(p.to) {
			say("warning: " + end.String())
		}
	}
}

func describeCapacity(messages float64) string {
	if math.IsInf(messages, 1) {
		return "any number"
	}
	return humanize.Commaf(math.Floor(messages + 1e-6))
}

const (
	maxDrawnDays = 31
	cellsPerDay  = 48
	cell         = 24 * time.Hour / cellsPerDay
	// namedPerDay is how many openings' capacities fit beside a day.
	namedPerDay = 3
)

// draw draws one row for each day, in the scheduler's local time.
func (p schedulerPlan) draw(w io.Writer) {
	fmt.Fprintf(w, "%s, in %s\n%12s", text.Printable(p.config.Name), p.from.Location(), "")
	for hour := 0; hour < 24; hour += 3 {
		fmt.Fprintf(w, "%-*s", 3*cellsPerDay/24, fmt.Sprintf("%02d", hour))
	}
	fmt.Fprintln(w, "  messages")
	start, end := wallClock(p.from), wallClock(p.to)
	for day := start.Truncate(24 * time.Hour); day.Before(end); day = day.Add(24 * time.Hour) {
		row := fmt.Sprintf("%s  %s  %s", day.Format("Mon Jan 02"), drawDay(p.openings, day, start, end), capacities(p.openings, day))
		row = strings.TrimRight(row, " ")
		if holiday, found := p.config.HolidayOn(day); found {
			row += "  " + describeHoliday(holiday)
		}
		fmt.Fprintln(w, text.Printable(row))
	}
	fmt.Fprintln(w)
}

// wallClock returns t's local date and time of day as a UTC time. In UTC every day has 24 hours, so each row has the
// same length.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// drawDay draws one day's cells. Cells outside the range [from, to) are blank, unless an opening covers them.
func drawDay(openings []plannedOpening, day, from, to time.Time) string {
	var open [cellsPerDay]time.Duration
	for _, o := range openings {
		opens, closes := window.Later(wallClock(o.Opens), day), window.Earlier(wallClock(o.Closes), day.Add(24*time.Hour))
		for opens.Before(closes) {
			next := window.Earlier(opens.Truncate(cell).Add(cell), closes)
			open[opens.Sub(day)/cell] += next.Sub(opens)
			opens = next
		}
	}
	var row strings.Builder
	for i, length := range open {
		start := day.Add(time.Duration(i) * cell)
		switch {
		case length >= cell:
			row.WriteRune('█')
		case length > 0:
			row.WriteRune('▒')
		case start.Add(cell).After(from) && start.Before(to):
			row.WriteRune('·')
		default:
			row.WriteRune(' ')
		}
	}
	return row.String()
}

// capacities lists the capacity of each opening that begins on a day, or their total if there are too many to list.
func capacities(openings []plannedOpening, day time.Time) string {
	var (
		named []string
		count int
		total float64
	)
	for _, o := range openings {
		if wallClock(o.Opens).Truncate(24 * time.Hour).Equal(day) {
			count++
			total += o.capacity
			if count <= namedPerDay {
				named = append(named, describeCapacity(o.capacity))
			}
		}
	}
	if count > namedPerDay {
		return fmt.Sprintf("%s in %d openings", describeCapacity(total), count)
	}
	return strings.Join(named, " + ")
}
