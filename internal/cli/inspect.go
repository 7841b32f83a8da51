package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// configOrigin says where a command may take a scheduler's config from.
type configOrigin bool

const (
	// runningOnly is for a command that tells what a signal would do. The files might name another buffer.
	runningOnly    configOrigin = false
	runningOrFiles configOrigin = true
)

// withSubject calls use with the named scheduler, and then disconnects.
func (a *app) withSubject(ctx context.Context, name string, origin configOrigin, secrets secret.Store, use func(control.Subject) error) error {
	var s status.Scheduler
	err := a.withQueue(ctx, func(queue taskqueue.Queue) (err error) {
		s, err = status.AskWithConfig(ctx, queue, name)
		if err == nil && s.Config == nil {
			return fmt.Errorf("no worker has told the config of scheduler %q, whose state is %q", name, s.State)
		}
		return err
	})
	if err != nil && origin == runningOrFiles {
		entry, errFiles := a.loadOne(name)
		if errFiles != nil {
			return errors.Join(err, errFiles)
		}
		warn("going by the config files: " + err.Error())
		s = status.Scheduler{Status: workflows.Status{Config: entry.Scheduler, Timezone: entry.Scheduler.Timezone}}
	} else if err != nil {
		return err
	}
	clients := a.newClients(secrets)
	defer clients.Close()
	subject, err := control.NewSubject(ctx, s, clients, secrets)
	if err != nil {
		return err
	}
	defer subject.Source.Close()
	return use(subject)
}

func (a *app) findCommand() *cobra.Command {
	var (
		worker workerFlags
		query  broker.Query
	)
	cmd := &cobra.Command{
		Use: "find NAME (--key K | --source-id ID)", Short: "Say where a message is", Args: oneName,
		ValidArgsFunction: a.completeName,
		Long: "Say where a message is: waiting, deferred, dead, diverted, or at the target.\n\n" +
			"It moves no offset, and says what it could not search. Give it the workers' flags and variables.",
		Example: "  bufferbridge find nightly --key order-42",
		RunE: func(cmd *cobra.Command, args []string) error {
			if (query.Key == "") == (query.SourceID == "") {
				return errors.New("give one of --key and --source-id")
			}
			if query.Limit < 1 {
				return errors.New("--scan must be at least 1")
			}
			options, err := a.serverOptions(worker)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			return a.withSubject(ctx, args[0], runningOrFiles, options.Secrets, func(s control.Subject) error {
				var bar progressBar
				query.Progress = bar.show
				findings, err := s.Find(ctx, options, query)
				bar.clear()
				if err != nil {
					return err
				}
				if a.json {
					return a.printJSON(findings)
				}
				return a.printFindings(s, findings)
			})
		},
	}
	cmd.Flags().StringVar(&query.Key, "key", "", "one of the message's keys")
	cmd.Flags().StringVar(&query.SourceID, "source-id", "", "the message's id in its first buffer")
	cmd.Flags().Int64Var(&query.Limit, "scan", inspect.UsualScan, "how many of the newest messages to read from each topic, where no index helps")
	cmd.Flags().AddFlagSet(worker.serverFlags())
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printFindings(s control.Subject, findings inspect.Findings) error {
	rows := [][]string{{"STATE", "SOURCE ID", "PLACE", "DETAIL"}}
	clock := status.NewClock(s.Timezone, time.Now())
	for _, f := range findings.Found {
		rows = append(rows, []string{string(f.State), f.SourceID, f.Place, control.DescribeMatch(f, clock)})
	}
	if len(findings.Found) == 0 {
		rows = [][]string{{control.DescribeNoMatch(findings)}}
	}
	var remarks [][]string
	for _, remark := range findings.Remarks() {
		remarks = append(remarks, []string{remark})
	}
	return a.printSections(rows, remarks)
}

func (a *app) explainCommand() *cobra.Command {
	var worker workerFlags
	cmd := &cobra.Command{
		Use: "explain NAME FIELD=VALUE...", Short: "Show where a key stands under each of a scheduler's rules",
		ValidArgsFunction: a.completeName,
		Long: "Show where a key stands under each of a scheduler's rules, as the config files have them.\n\n" +
			"It reads Redis and counts nothing. Give it the workers' flags and variables.",
		Example: "  bufferbridge explain nightly uid=42 ip=10.0.0.1",
		RunE: func(cmd *cobra.Command, args []string) error {
			values, err := fieldValues(args)
			if err != nil {
				return err
			}
			options, err := a.serverOptions(worker)
			if err != nil {
				return err
			}
			entry, err := options.Files.Load().Entry(args[0])
			if err != nil {
				return err
			}
			explanation, err := control.Explain(cmd.Context(), options, entry.Scheduler, values)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(explanation)
			}
			return a.printStandings(explanation, entry.Scheduler.Timezone)
		},
	}
	cmd.Flags().AddFlagSet(worker.serverFlags())
	a.addJSONFlag(cmd)
	return cmd
}

func fieldValues(args []string) (map[string]string, error) {
	usage := errors.New("give a scheduler's name and the key's fields, as in: explain nightly uid=42")
	if len(args) < 2 {
		return nil, usage
	}
	values := make(map[string]string)
	for _, arg := range args[1:] {
		name, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, usage
		}
		values[name] = value
	}
	return values, nil
}

func (a *app) printStandings(e control.Explanation, timezone string) error {
	zone, err := time.LoadLocation(timezone)
	if err != nil {
		return err
	}
	const layout = "2006-01-02 15:04:05.000 UTC-07:00"
	var lines []string
	for _, s := range e.Standings {
		verdict := fmt.Sprintf("room for %d", s.Threshold-s.Count)
		if !s.FreesAt.IsZero() {
			verdict = fmt.Sprintf("full (%s) until %s, in %s",
				s.Action, s.FreesAt.In(zone).Format(layout), time.Until(s.FreesAt).Round(100*time.Millisecond))
		} else if s.Threshold == 0 {
			verdict = fmt.Sprintf("admits nothing (%s)", s.Action)
		}
		lines = append(lines, fmt.Sprintf("%s: %d of %d per %s; %s", s.Rule, s.Count, s.Threshold, s.Period, verdict))
		for _, event := range s.Events {
			line := "  " + event.Time.In(zone).Format(layout)
			for _, name := range slices.Sorted(maps.Keys(event.Fields)) {
				line += fmt.Sprintf("  %s=%q", name, event.Fields[name])
			}
			lines = append(lines, line)
		}
		if more := s.Count - len(s.Events); more > 0 && len(s.Events) > 0 {
			lines = append(lines, fmt.Sprintf("  and %d older", more))
		}
	}
	lines = append(lines, e.Notes...)
	if len(lines) == 0 {
		lines = []string{"no rule covers this key"}
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.out, text.Printable(line)); err != nil {
			return err
		}
	}
	return nil
}
