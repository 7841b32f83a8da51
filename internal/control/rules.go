package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/rules"
)

// Explanation says where a key stands under a scheduler's rules.
type Explanation struct {
	Standings []rules.Standing `json:"standings"`
	// Notes say which rules are left out, and why.
	Notes []string `json:"notes"`
}

// Explain reads Redis, and counts nothing. The values are those of the key's fields, as an operator has typed them.
func Explain(ctx context.Context, options connect.Options, s *config.Scheduler, values map[string]string) (Explanation, error) {
	s, notes, err := withExplainableRules(*s, values)
	if err != nil {
		return Explanation{}, err
	}
	connector := connect.New(options)
	defer connector.Close()
	gate, release, err := connector.Gate(s, 0)
	if err != nil {
		return Explanation{}, err
	}
	defer release()
	standings, err := explainEitherSpelling(ctx, gate, values)
	if len(standings) > 0 && !hasEntries(standings) {
		const noEntry = "this key has no entry under the --redis-key-prefix %q, which must be the workers'"
		notes = append(notes, fmt.Sprintf(noEntry, options.Redis.KeyPrefix))
	}
	return Explanation{standings, notes}, err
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
		store.Timeout = keys.Duration(5 * time.Second)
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
		return nil, nil, errors.New(strings.Join(lines, ";\n"))
	}
	for name := range values {
		if !slices.Contains(known, name) {
			fields := slices.Compact(slices.Sorted(slices.Values(known)))
			return nil, nil, fmt.Errorf("no rule counts by %q; the fields are: %s", name, strings.Join(fields, ", "))
		}
	}
	return &s, notes, nil
}

// nameDeferringRules works out which rule holds each message that is, or may be, deferred. No broker stores that, so it
// asks Redis which rules have no room for the message, as explain does. Failing that, it names those that could apply.
func nameDeferringRules(ctx context.Context, options connect.Options, s *config.Scheduler, findings *inspect.Findings) {
	if !s.Defers() {
		return
	}
	connector := connect.New(options)
	defer connector.Close()
	var unreadable error
	for i := range findings.Found {
		f := &findings.Found[i]
		if f.State != broker.Deferred && f.State != broker.Taken {
			continue
		}
		var full []rules.Standing
		if unreadable == nil {
			full, unreadable = fullDeferringRules(ctx, connector, s, f.Fields)
		}
		switch {
		case len(full) > 0:
			longest := slices.MaxFunc(full, func(a, b rules.Standing) int { return a.FreesAt.Compare(b.FreesAt) })
			f.Rule = longest.Rule
			if f.Until.IsZero() {
				f.Until = longest.FreesAt
			}
		case f.State == broker.Deferred:
			f.Rule = strings.Join(possibleDeferringRules(s, f.Fields), " or ")
		}
	}
	if unreadable != nil {
		findings.Notes = append(findings.Notes, "the rules' counts could not be read: "+unreadable.Error())
	}
}

// fullDeferringRules returns the rules in Redis that would defer a message with these fields now.
func fullDeferringRules(ctx context.Context, connector *connect.Connector, s *config.Scheduler, fields map[string]string) ([]rules.Standing, error) {
	explainable, _, err := withExplainableRules(*s, nil)
	if err != nil {
		return nil, err
	}
	gate, release, err := connector.Gate(explainable, 0)
	if err != nil {
		return nil, err
	}
	defer release()
	standings, err := gate.Explain(ctx, fields)
	return slices.DeleteFunc(standings, func(s rules.Standing) bool { return s.Action != apilimit.Defer || s.Count < s.Threshold }), err
}

// possibleDeferringRules goes by the config alone.
func possibleDeferringRules(s *config.Scheduler, fields map[string]string) (names []string) {
	lacksAny := func(needed ...string) bool {
		return slices.ContainsFunc(needed, func(name string) bool {
			_, has := fields[name]
			return !has
		})
	}
	if s.FrequencyRules != nil {
		for _, rule := range s.FrequencyRules.Rules {
			if rule.Action == apilimit.Defer && !lacksAny(rule.Fields...) {
				names = append(names, rule.Name)
			}
		}
	}
	if api := s.APIRules; api != nil && !lacksAny(api.AppField, api.URLField) {
		names = append(names, "api_rules")
	}
	return names
}
