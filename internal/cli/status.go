package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
	"github.com/bufferbridge/bufferbridge/starter"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		all, watch bool
		secrets    secret.Store
	)
	cmd := &cobra.Command{
		Use: "status [NAME...]", Short: "Show what each scheduler is doing, and why",
		RunE: func(cmd *cobra.Command, names []string) error {
			if all && len(names) > 0 {
				return errors.New("give names or --all, not both")
			}
			defer a.warnOfFileErrors()
			return a.withStarter(cmd.Context(), func(s starter.Starter) error {
				reader := status.NewReader(s.Frugal(), a.newClients(secrets))
				if watch {
					read := func(ctx context.Context) ([]status.Scheduler, error) { return reader.Read(ctx, names...) }
					return a.watchStatus(cmd.Context(), read)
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
					return printStatuses(a.out, schedulers, time.Now())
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

// watchStatus shows the schedulers until ctx ends.
func (a *app) watchStatus(ctx context.Context, read func(context.Context) ([]status.Scheduler, error)) error {
	return terminal.Run(ctx, terminal.Options{Read: read, Print: printStatuses, JSON: a.json, Out: a.out, Log: a.log})
}

func printStatuses(w io.Writer, schedulers []status.Scheduler, now time.Time) error {
	for i, s := range schedulers {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, terminal.Printable(fmt.Sprintf("%s  %s: %s", s.Scheduler, s.State, firstLine(s.Reason))))
		if err := writeTable(w, statusRows(s, now)); err != nil {
			return err
		}
	}
	return nil
}

func firstLine(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

// detailRows collects the labelled lines under a scheduler's heading.
type detailRows struct {
	rows [][]string
	at   timeFormatter
}

func (d *detailRows) add(label, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		d.rows = append(d.rows, []string{"  " + label, line})
		label = "" // Only the first line has the label.
	}
}

func statusRows(s status.Scheduler, now time.Time) [][]string {
	d := &detailRows{at: timeFormatterFor(s.Status, now)}
	if _, more, ok := strings.Cut(s.Reason, "\n"); ok {
		d.add("", "%s", more)
	}
	if s.Generation > 0 { // Otherwise the workflow did not answer, so nothing more is known.
		d.addAnswer(s, now)
	}
	d.addConcerns(s)
	return d.rows
}

// addConcerns lists what needs attention, as the page does. It leaves out a detail that is printed already.
func (d *detailRows) addConcerns(s status.Scheduler) {
	printed := s.Reason + fmt.Sprint(d.rows)
	for _, c := range s.Concerns {
		text := c.Title
		if !strings.Contains(printed, c.Detail) {
			text += ": " + c.Detail
		}
		d.add(strings.ToUpper(c.Level.String()), "%s", strings.TrimSpace(text+"\n"+c.Advice))
	}
}

func (d *detailRows) addAnswer(s status.Scheduler, now time.Time) {
	d.addWindow(s.Status, now)
	for _, c := range s.Calendars {
		if c.Warning != "" {
			d.add("CALENDAR", "%s", c.Warning)
		}
	}
	d.addPause(s)
	d.addControls(s.Status, now)
	for _, row := range backlogRows(s.Backlog, d.at) {
		d.add(row[0], "%s", row[1])
	}
	if b := s.Backlog; b.Known != nil && b.DeadLetters != nil && *b.DeadLetters+s.Counts.DeadLettered+s.Counts.Expired > 0 {
		d.add("dead letters", "%d wait now, at most; `bufferbridge dead-letters` says which and why", *b.DeadLetters)
	}
	d.addLanes(s.Status, now)
	d.addTrouble(s.Status)
}

func (d *detailRows) addWindow(s starter.Status, now time.Time) {
	switch {
	case s.Window == "":
	case s.Closes.IsZero():
		d.add("window", "%s, all day", s.Window)
	case s.Opens.After(now):
		d.add("window", "%s, opens %s", s.Window, d.at(s.Opens))
	default:
		d.add("window", "%s, closes %s", s.Window, d.at(s.Closes))
	}
	d.add("zone", "%s", s.Timezone)
	if s.Window != "" {
		verb := "allows"
		if s.Limit == nil {
			verb = "has"
		}
		d.add("rate", "%.1f msg/s now; the window %s %s", s.Rate, verb, describeLimit(s.Limit))
	}
	if s.Late != nil {
		d.add("LATE", "%s", s.Late)
	}
	d.addPace(s, now)
	if s.CappedByMaxInFlight {
		d.add("capped", "by the target's max_in_flight, not by the rate; raise it if the target can take more")
	}
	if s.CappedByOrder {
		d.add("capped", "by the order, not by the rate: each key or partition has one request in flight; more keys, or a looser `ordering`, raise it")
	}
	if s.Quota != nil {
		d.add("quota", "%s", describeQuota(s.Quota.Quota, "used by window "+s.Quota.Window))
	}
}

// recent is how long `status` keeps showing an operator's action.
const recent = 24 * time.Hour

func (d *detailRows) addPause(s status.Scheduler) {
	if s.Pause == nil {
		return
	}
	text := fmt.Sprintf("since %s, until `bufferbridge resume`", d.at(s.Pause.Since))
	if !s.Pause.Until.IsZero() {
		text = "until " + d.at(s.Pause.Until)
	}
	if s.PauseReason != "" && s.PauseReason != s.Reason {
		text += ": " + s.PauseReason
	}
	d.add("paused", "%s", text)
}

func (d *detailRows) addControls(s starter.Status, now time.Time) {
	if s.Override != nil {
		d.add("override", "%s", describeOverride(s.Override, d.at))
	}
	if r := s.Release; r != nil && (!r.Ended || now.Sub(r.Since) < recent) {
		d.add("release", "%s", describeRelease(s, d.at))
	}
	if r := s.Redrive; r != nil && (!r.Ended || now.Sub(r.Since) < recent) {
		d.add("redrive", "%s", describeRedrive(r))
	}
	if k := s.Seek; k != nil && (!k.Ended || now.Sub(k.Since) < recent) {
		d.add("seek", "%s", describeSeek(k))
	}
	label := "controls"
	for _, record := range s.Controls[max(len(s.Controls)-3, 0):] {
		if now.Sub(record.At) < recent {
			d.add(label, "%s", describeRecord(record, d.at))
			label = ""
		}
	}
}

func (d *detailRows) addLanes(s starter.Status, now time.Time) {
	d.add("counts", "%d forwarded, %d dead-lettered, %d failed sends, %d failed acks",
		s.Counts.Forwarded, s.Counts.DeadLettered, s.Counts.SendFailures, s.Counts.AckFailures)
	if s.Counts.Expired > 0 || s.Counts.ExpiryUnreadable > 0 {
		d.add("expiry", "%d expired; %d had no time that could be read", s.Counts.Expired, s.Counts.ExpiryUnreadable)
	}
	if s.Counts.Lost > 0 {
		d.add("LOST", "the broker deleted up to %s before their turn", plural(int(s.Counts.Lost), "message"))
	}
	d.addRules(s.Counts, now)
	for _, lane := range s.Lanes {
		d.add(fmt.Sprintf("lane %d", lane.Lane), "%s", describeLane(lane, now))
	}
	for _, fault := range s.Faults() {
		d.add("FAILING", "%s", fault)
	}
	if s.CappedByLanes {
		d.add("capped", "by the lanes, not the limit: raise `lanes`, or `worker_threads` and the batch size if you have lowered them;\n"+
			"neither helps if the workers' CPU or the brokers are already busy")
	}
	if len(s.IdleWorkers) > 0 {
		d.add("idle workers", "%s: no lane of this scheduler runs there, or the worker has just ended", strings.Join(s.IdleWorkers, ", "))
	}
}

func (d *detailRows) addRules(counts report.Counts, now time.Time) {
	if len(counts.Rules) > 0 {
		d.add("rules", "%s, %d diverted, %d dropped", plural(int(counts.Deferred), "deferral"), counts.Diverted, counts.Dropped)
	}
	for _, rule := range counts.Rules {
		text := rule.Rule + ": " + plural(int(rule.Hits), "hit")
		if rule.Skipped > 0 {
			text += fmt.Sprintf("; skipped %s for want of a field", plural(int(rule.Skipped), "time"))
		}
		d.add("", "%s", text)
	}
	if counts.DeferredUntil.After(now) {
		d.add("deferred", "messages that the backlog may not count come back until %s", d.at(counts.DeferredUntil))
	}
}

func (d *detailRows) addTrouble(s starter.Status) {
	if s.Prepared {
		d.add("prepared", "yes")
	} else {
		d.add("prepared", "not yet: the buffer and the target are being checked")
	}
	if s.Drifted {
		d.add("drift", "a signal has changed the config since its file was applied; `bufferbridge apply --force` undoes that")
	}
	for _, warning := range s.Warnings {
		d.add("warning", "%s", warning)
	}
	if s.Refused != nil {
		d.add("refused", "%s\n%s", d.at(s.Refused.At), s.Refused.Message)
	}
	if s.LastError != nil {
		d.add("last error", "%s\n%s", d.at(s.LastError.At), s.LastError.Message)
	}
}
