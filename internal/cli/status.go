package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (a *app) statusCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "status [NAME...]", Short: "Show what each scheduler is doing, and why",
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 {
				return errors.New("give names or --all, not both")
			}
			return a.withStarter(cmd.Context(), func(s starter.Starter) error {
				statuses, err := s.Statuses(cmd.Context(), names...)
				switch {
				case err != nil:
					return err
				case a.json:
					return a.printJSON(statuses)
				case len(statuses) == 0:
					_, err := fmt.Fprintf(a.out, "no scheduler is on task queue %q: start them with `bufferbridge apply`\n", a.taskQueue)
					return err
				}
				for i, status := range statuses {
					if i > 0 {
						fmt.Fprintln(a.out)
					}
					fmt.Fprintln(a.out, printable(fmt.Sprintf("%s  %s: %s", status.Scheduler, status.State, firstLine(status.Reason))))
					if err := a.printTable(statusRows(status, time.Now())); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every scheduler, as when none is named")
	a.addJSONFlag(cmd)
	return cmd
}

func firstLine(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

func statusRows(s starter.Status, now time.Time) [][]string {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil {
		zone = time.UTC
	}
	at := func(t time.Time) string {
		if t.After(now) {
			return fmt.Sprintf("%s (in %s)", t.In(zone).Format(timeLayout), t.Sub(now).Round(time.Second))
		}
		return fmt.Sprintf("%s (%s ago)", t.In(zone).Format(timeLayout), now.Sub(t).Round(time.Second))
	}
	var rows [][]string
	add := func(label, format string, args ...any) {
		for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
			rows, label = append(rows, []string{"  " + label, line}), ""
		}
	}

	if _, more, ok := strings.Cut(s.Reason, "\n"); ok {
		add("", "%s", more)
	}
	if s.Generation == 0 {
		return rows // The workflow could not be asked.
	}
	switch {
	case s.Window == "":
	case s.Closes.IsZero():
		add("window", "%s, all day", s.Window)
	case s.Opens.After(now):
		add("window", "%s, opens %s", s.Window, at(s.Opens))
	default:
		add("window", "%s, closes %s", s.Window, at(s.Closes))
	}
	add("zone", "%s", s.Timezone)
	if s.Window != "" {
		add("rate", "%.1f msg/s now; the window allows %s", s.Rate, describeLimit(s.Limit))
	}
	add("counts", "%d forwarded, %d dead-lettered, %d failed sends, %d failed acks",
		s.Counts.Forwarded, s.Counts.DeadLettered, s.Counts.SendFailures, s.Counts.AckFailures)
	for _, lane := range s.Lanes {
		add(fmt.Sprintf("lane %d", lane.Lane), "%s", describeLane(lane, now))
	}
	if s.CappedByLanes {
		add("capped", "by the lanes, not the limit: raise `lanes`, or `worker_threads` and the batch size if you have lowered them;\n"+
			"neither helps if the workers' CPU or the brokers are already busy")
	}
	if len(s.IdleWorkers) > 0 {
		add("idle workers", "%s: no lane of this scheduler runs there, or the worker has just ended", strings.Join(s.IdleWorkers, ", "))
	}
	if s.Prepared {
		add("prepared", "yes")
	} else {
		add("prepared", "not yet: the buffer and the target are being checked; if the group is new, it may skip what is published now")
	}
	if s.Drifted {
		add("drift", "a signal has changed the config since its file was applied; `bufferbridge apply --force` undoes that")
	}
	for _, warning := range s.Warnings {
		add("warning", "%s", warning)
	}
	if s.Refused != nil {
		add("refused", "%s\n%s", at(s.Refused.At), s.Refused.Message)
	}
	if s.LastError != nil {
		add("last error", "%s\n%s", at(s.LastError.At), s.LastError.Message)
	}
	return rows
}

func describeLane(lane workflows.LaneStatus, now time.Time) string {
	if lane.Reading == nil {
		return "waiting for a worker"
	}
	return fmt.Sprintf("%s on %s, %.1f msg/s, heartbeat %.1fs ago",
		strings.ReplaceAll(string(lane.State), "_", " "), lane.Worker, lane.Rate, max(now.Sub(lane.LastHeartbeat), 0).Seconds())
}
