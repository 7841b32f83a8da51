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

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/rules"
	"github.com/bufferbridge/bufferbridge/internal/status/terminal"
)

func (a *app) explainCommand() *cobra.Command {
	var worker workerFlags
	cmd := &cobra.Command{
		Use: "explain NAME FIELD=VALUE...", Short: "Show where a key stands under each of a scheduler's rules",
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
			s, notes, err := withExplainableRules(*entry.Scheduler, values)
			if err != nil {
				return err
			}
			connector := connect.New(options)
			defer connector.Close()
			gate, release, err := connector.Gate(s, 0)
			if err != nil {
				return err
			}
			defer release()
			standings, err := explainEitherSpelling(cmd.Context(), gate, values)
			if err != nil {
				return err
			}
			if len(standings) > 0 && !hasEntries(standings) {
				const noEntry = "this key has no entry under the --redis-key-prefix %q, which must be the workers'"
				notes = append(notes, fmt.Sprintf(noEntry, options.Redis.KeyPrefix))
			}
			if a.json {
				return a.printJSON(explanation{standings, notes})
			}
			return a.printStandings(explanation{standings, notes}, s.Timezone)
		},
	}
	cmd.Flags().AddFlagSet(worker.serverFlags())
	a.addJSONFlag(cmd)
	return cmd
}

// explainEitherSpelling reads the values as a JSON body's, where 42.0 is 42. If that key has no entry, it takes them as
// typed, since a property or a JSON string is counted letter for letter.
func explainEitherSpelling(ctx context.Context, gate *rules.Gate, typed map[string]string) ([]rules.Standing, error) {
	asJSON := make(map[string]string, len(typed))
	for name, value := range typed {
		asJSON[name] = lookup.ParseValue(value)
	}
	standings, err := gate.Explain(ctx, asJSON)
	if err != nil || hasEntries(standings) || maps.Equal(asJSON, typed) {
		return standings, err
	}
	return gate.Explain(ctx, typed)
}

func hasEntries(standings []rules.Standing) bool {
	return slices.ContainsFunc(standings, func(s rules.Standing) bool { return s.Count > 0 })
}

type explanation struct {
	Standings []rules.Standing `json:"standings"`
	// Notes say which rules are left out, and why.
	Notes []string `json:"notes"`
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

// withExplainableRules returns a copy of the scheduler with only the rules whose counts are in Redis, and notes on what
// is left out. The copy waits up to 5 seconds for Redis, and reports a failure of Redis in place of falling back as
// on_error says.
func withExplainableRules(s config.Scheduler, values map[string]string) (_ *config.Scheduler, notes []string, _ error) {
	var known []string
	notes = []string{}
	noteMissingFields := func(rule string, fields ...string) {
		known = append(known, fields...)
		missing := slices.DeleteFunc(slices.Clone(fields), func(name string) bool {
			_, given := values[name]
			return given
		})
		if len(missing) > 0 {
			notes = append(notes, fmt.Sprintf("not shown: %s, which needs %s", rule, strings.Join(missing, " and ")))
		}
	}
	inRedis := func(key string, store *config.RuleStore) bool {
		store.OnError = config.OnErrorHold
		store.Timeout = config.Duration(5 * time.Second)
		if store.Store != config.StoreRedis {
			notes = append(notes, key+": their counts are in a worker's memory, which cannot be read; with store: redis they could")
		}
		return store.Store == config.StoreRedis
	}
	if s.FrequencyRules != nil {
		f := *s.FrequencyRules
		s.FrequencyRules = nil
		if inRedis("frequency_rules", &f.RuleStore) {
			s.FrequencyRules = &f
			for _, rule := range f.Rules {
				noteMissingFields(rule.Name, rule.Fields...)
			}
		}
	}
	if s.APIRules != nil {
		api := *s.APIRules
		s.APIRules = nil
		if inRedis("api_rules", &api.RuleStore) {
			s.APIRules = &api
			noteMissingFields("api_rules", api.AppField, api.URLField)
		}
	}
	if !s.HasRules() {
		lines := append([]string{fmt.Sprintf("scheduler %q has no rules in Redis", s.Name)}, notes...)
		return nil, nil, errors.New(strings.Join(lines, "\n"))
	}
	for name := range values {
		if !slices.Contains(known, name) {
			fields := slices.Compact(slices.Sorted(slices.Values(known)))
			return nil, nil, fmt.Errorf("no rule counts by %q; the fields are: %s", name, strings.Join(fields, ", "))
		}
	}
	return &s, notes, nil
}

func (a *app) printStandings(e explanation, timezone string) error {
	zone, err := time.LoadLocation(timezone)
	if err != nil {
		return err
	}
	const layout = "2006-01-02 15:04:05.000 MST"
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
		if _, err := fmt.Fprintln(a.out, terminal.Printable(line)); err != nil {
			return err
		}
	}
	return nil
}
