package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		all, watch bool
		secrets    secret.Store
	)
	cmd := &cobra.Command{
		Use: "status [NAME...]", Short: "Show what each scheduler is doing, and why",
		ValidArgsFunction: a.completeNames,
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 {
				return errors.New("give names or --all, not both")
			}
			defer a.warnOfFileErrors()
			return a.withQueue(cmd.Context(), func(queue taskqueue.Queue) error {
				reader := status.NewReader(queue, a.newClients(secrets))
				if watch {
					read := func(ctx context.Context) ([]status.Scheduler, error) { return reader.Read(ctx, names...) }
					return terminal.Run(cmd.Context(), terminal.Options{Read: read, JSON: a.json, Out: a.out, Log: a.log})
				}
				schedulers, err := reader.Read(cmd.Context(), names...)
				switch {
				case err != nil:
					return err
				case a.json:
					return a.printJSON(schedulers)
				case len(schedulers) == 0:
					_, err := fmt.Fprintf(a.out, "no scheduler is on task queue %q: start them with `bufferbridge apply`\n", a.taskQueue)
					return err
				default:
					return text.Write(a.out, schedulers, time.Now())
				}
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every scheduler, as when none is named")
	cmd.Flags().BoolVar(&watch, "watch", false, "keep it up to date, until Ctrl-C")
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) historyCommand() *cobra.Command {
	var asCSV bool
	cmd := &cobra.Command{
		Use: "history NAME", Short: "List past openings, overrides and releases: how many went, and whether all did", Args: oneName,
		ValidArgsFunction: a.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withQueue(cmd.Context(), func(queue taskqueue.Queue) error {
				rows, err := queue.History(cmd.Context(), args[0])
				switch {
				case err != nil:
					return fmt.Errorf("scheduler %q: %w", args[0], err)
				case a.json:
					return a.printJSON(rows)
				case asCSV:
					return csv.NewWriter(a.out).WriteAll(historyRecords(rows))
				case len(rows) == 0:
					return a.printTable([][]string{{args[0] + " has had no opening yet"}})
				default:
					return a.printTable(historyTable(rows))
				}
			})
		},
	}
	a.addJSONFlag(cmd)
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV, for a spreadsheet")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

func historyTable(rows []workflows.HistoryRow) [][]string {
	table := [][]string{{"WINDOW", "OPENS", "CLOSES", "FORWARDED", "MSG/S", "EMPTY AT", "LEFT", "NOTES"}}
	for _, row := range rows {
		r := status.DescribePast(row)
		if r.InProgress {
			r.Notes = slices.Insert(r.Notes, 0, "in progress")
		}
		emptied, left := "-", "?"
		if !r.EmptiedAt.IsZero() {
			emptied = r.EmptiedAt.Format(time.TimeOnly)
		}
		if r.BacklogLeft != nil {
			left = strconv.FormatInt(*r.BacklogLeft, 10)
		}
		table = append(table, []string{
			r.Window, r.Opens.Format(status.TimeLayout), r.Closes.Format("Mon 15:04:05"),
			strconv.FormatInt(r.Forwarded, 10), formatRate(r.MeanRate), emptied, left, strings.Join(r.Notes, "; "),
		})
	}
	return table
}

func formatRate(rate float64) string { return strconv.FormatFloat(rate, 'f', 2, 64) }

// historyRecords has a column for each field of the JSON, but sums up the times held.
func historyRecords(rows []workflows.HistoryRow) [][]string {
	records := [][]string{strings.Fields("window opens closes forwarded dead_lettered expired deferred diverted dropped " +
		"mean_rate held_seconds held_by emptied_at backlog_left approximate in_progress cancelled")}
	for _, r := range rows {
		record := []string{spreadsheetText(r.Window), r.Opens.Format(time.RFC3339), r.Closes.Format(time.RFC3339)}
		for _, n := range []int64{r.Forwarded, r.DeadLettered, r.Expired, r.Deferred, r.Diverted, r.Dropped} {
			record = append(record, strconv.FormatInt(n, 10))
		}
		var (
			held          float64
			emptied, left string
		)
		for _, seconds := range r.Held {
			held += seconds
		}
		if !r.EmptiedAt.IsZero() {
			emptied = r.EmptiedAt.Format(time.RFC3339)
		}
		if r.BacklogLeft != nil {
			left = strconv.FormatInt(*r.BacklogLeft, 10)
		}
		records = append(records, append(record, formatRate(r.MeanRate), strconv.Itoa(int(held)), status.DescribeHolds(r),
			emptied, left, strconv.FormatBool(r.Approximate), strconv.FormatBool(r.InProgress), strconv.FormatInt(r.Cancelled, 10)))
	}
	return records
}

// spreadsheetText keeps a spreadsheet from running a text as a formula. In some locales a semicolon begins a new cell,
// so the text after one is guarded too.
func spreadsheetText(value string) string {
	cells := strings.Split(value, ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝＋－＠") == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}
