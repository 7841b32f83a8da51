package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/doctor"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

type diagnosis struct {
	// Healthy is true if no check failed.
	Healthy bool            `json:"healthy"`
	Checks  []check.Finding `json:"checks"`
}

func (a *app) doctorCommand() *cobra.Command {
	var worker workerFlags
	cmd := &cobra.Command{
		Use: "doctor [NAME...]", Short: "Check the config files against the live servers, and say how to fix what fails",
		ValidArgsFunction: a.completeNames,
		Long: "Check the config files against the live servers, and say how to fix what fails.\n\n" +
			"It receives and sends no message, and creates no topic, group or workflow. Give it the workers' flags and variables.",
		RunE: func(cmd *cobra.Command, names []string) error {
			options, err := a.serverOptions(worker)
			if err != nil {
				return err
			}
			options.Egress = options.Egress.OrAnyHost() // The URLs come from the user's own files.
			set := options.Files.Load()
			in := doctor.Input{Entries: set.Entries, Problems: set.Problems, Worker: options, Now: time.Now}
			if len(names) > 0 {
				in.Entries, err = selectEntries(set, names)
				if err != nil {
					return err
				}
				in.Problems = set.ProblemsOf(in.Entries).Warnings() // selectEntries succeeded, so any error is another scheduler's.
			}
			queue, err := a.dial(cmd.Context())
			in.TemporalErr = err
			if err == nil {
				defer queue.Client.Close()
				in.Queue = queue
			}
			checks := doctor.Run(cmd.Context(), in)
			if err := cmd.Context().Err(); err != nil {
				return err // Checks that failed because of an interrupt say nothing about the servers.
			}
			return a.printChecks(checks)
		},
	}
	cmd.Flags().AddFlagSet(worker.serverFlags())
	a.addJSONFlag(cmd)
	return cmd
}

// printChecks prints the findings, and returns an error if any check failed.
func (a *app) printChecks(checks []check.Finding) error {
	counts := make(map[check.Result]int)
	for _, finding := range checks {
		counts[finding.Result]++
	}
	var failure error
	if n := counts[check.Failed]; n > 0 {
		failure = fmt.Errorf("%s failed", status.Plural(n, "check"))
	}
	if a.json {
		return cmp.Or(a.printJSON(diagnosis{Healthy: failure == nil, Checks: checks}), failure)
	}

	labels := map[check.Result]string{
		check.OK: "ok", check.Warning: "WARNING", check.Failed: "FAILED", check.NotChecked: "not checked",
	}
	var lines strings.Builder
	line := func(label, name, detail string) {
		fmt.Fprintf(&lines, "  %-11s  %-23s  %s\n", label, name, text.Printable(detail))
	}
	for i, finding := range checks {
		if i > 0 && finding.Scheduler != checks[i-1].Scheduler {
			fmt.Fprintf(&lines, "\n%s\n", text.Printable(finding.Scheduler))
		}
		line(labels[finding.Result], finding.Name, finding.Detail)
		if finding.Fix != "" {
			line("", "", "fix: "+finding.Fix)
		}
	}
	_, err := fmt.Fprintf(a.out, "%s\n%d ok, %d failed, %s, %d not checked\n",
		&lines, counts[check.OK], counts[check.Failed], status.Plural(counts[check.Warning], "warning"), counts[check.NotChecked])
	return cmp.Or(err, failure)
}
