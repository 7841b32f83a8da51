package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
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
}

func (a *app) planCommand() *cobra.Command {
	var (
		from string
		days int
	)
	cmd := &cobra.Command{
		Use: "plan [NAME...]", Short: "Draw and list the coming openings, with what each can carry, offline",
		Long: "Draw and list the coming openings, with what each can carry, offline.\n\n" +
			"A cell is half an hour, and ▒ is partly open. Capacity allows for the budget, the warm-up and the quota.\n" +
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

// selectEntries returns the named entries, or all of them if no names are given.
func selectEntries(set *config.Set, names []string) ([]config.Entry, error) {
	if len(names) == 0 {
		return set.Entries, nil
	}
	var entries []config.Entry
	for _, name := range names {
		entry, err := set.Entry(name)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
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

func plan(entries []config.Entry, from string, days int) (all plans, err error) {
	count := 0
	for _, entry := range entries {
		if !entry.Enabled {
			continue
		}
		zone, _ := time.LoadLocation(entry.Scheduler.Timezone) // The zone and --from have been checked.
		start, _ := parseFrom(from, zone)
		p := schedulerPlan{config: entry.Scheduler, from: start.In(zone), to: start.Add(time.Duration(days) * 24 * time.Hour).In(zone)}
		for o := range forecast.Openings(p.config, workflows.Status{}, p.from) {
			if !o.Opens.Before(p.to) {
				break
			}
			planned := plannedOpening{Scheduler: entry.Name, Opening: o.Opening, limit: o.Limit, capacity: o.Capacity(o.Opens, o.Closes)}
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
			o.Scheduler, o.Window, o.Opens.Format(timeLayout), o.Closes.Format(timeLayout),
			o.Opens.Location().String(), describeLimit(o.limit), describeCapacity(o.capacity),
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
	say := func(text string) { fmt.Fprintln(w, "\n"+terminal.Printable(p.config.Name+": "+text)) }
	gap := p.config.LongestGap(p.from)
	if buffer, _ := p.config.Ends(); buffer != nil && catalog.SourceTypes[buffer.Type].UsualRetention != nil {
		if warning := gap.RetentionWarning(catalog.SourceTypes[buffer.Type].UsualRetention(buffer)); warning != "" {
			say("warning: " + warning + ", unless its retention was raised; `bufferbridge doctor` reads the real one")
			gap = config.Gap{}
		}
	}
	if gap.Length() > 24*time.Hour {
		say("at the longest, " + gap.String())
	}
	for _, end := range p.config.CalendarEnds(p.from) {
		if end.RunsOut.Before(p.to) {
			say("warning: " + end.String())
		}
	}
}
