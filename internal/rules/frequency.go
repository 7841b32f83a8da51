package rules

import (
	"context"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/frequency"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// frequencyStage applies the frequency rules.
type frequencyStage struct {
	scheduler string
	rules     []config.FrequencyRule
	fields    lookup.Set
	limiter   *frequency.Limiter
	mode      frequency.Mode
}

func newFrequencyStage(s *config.Scheduler, options Options) (*frequencyStage, error) {
	f := &frequencyStage{scheduler: s.Name, rules: s.FrequencyRules.Rules, mode: frequency.Record}
	names := slices.Clone(s.FrequencyRules.RecordFields)
	for _, rule := range f.rules {
		names = append(names, rule.Fields...)
		if rule.Action == apilimit.Divert {
			f.mode = frequency.RecordWithDetail // A diverted message carries the events that filled its key.
		}
	}
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil {
		return nil, err
	}
	f.fields, err = lookup.NewSet(names...)
	if err != nil {
		return nil, err
	}
	f.limiter, err = frequency.New(s.FrequencyRules.Config(), frequency.Options{
		Store: sliding.Wrap(options.Frequency), Zone: zone, Detail: shownEvents, Pending: options.sendTime(),
	})
	return f, err
}

func (f *frequencyStage) eventsOf(messages []*broker.Delivery) []frequency.Event {
	events := make([]frequency.Event, len(messages))
	for i, m := range messages {
		events[i] = frequency.Event{ID: eventID(f.scheduler, m), Copy: m.Location, Fields: f.fields.Of(&m.Message)}
	}
	return events
}

func (f *frequencyStage) check(ctx context.Context, messages []*broker.Delivery) ([]stageRuling, error) {
	events := f.eventsOf(messages)
	results, err := f.limiter.CheckAll(ctx, f.mode, events)
	rulings := make([]stageRuling, len(results))
	for i, result := range results {
		v := f.rulingOf(result.Hits, events[i].Fields)
		for _, hit := range result.Hits {
			v.Rules = append(v.Rules, report.RuleCounts{Rule: hit.Name, Hits: 1})
		}
		for _, index := range result.Skipped {
			v.Rules = append(v.Rules, report.RuleCounts{Rule: f.rules[index].Name, Skipped: 1})
		}
		rulings[i] = stageRuling{Ruling: v, repeated: result.Repeated}
	}
	return rulings, err
}

// rulingOf takes the action of the first rule that was hit, ignoring rules that only observe. If that action is to
// defer, the message waits for the longest time that any of the deferring rules asks for.
func (f *frequencyStage) rulingOf(hits []frequency.Standing, values map[string]string) forward.Ruling {
	var deciding *frequency.Standing
	for i, hit := range hits {
		defers := f.rules[hit.Index].Action == apilimit.Defer
		switch {
		case hit.Observe:
		case deciding == nil:
			deciding = &hits[i]
		case defers && f.rules[deciding.Index].Action == apilimit.Defer && hit.FreesAt.After(deciding.FreesAt):
			deciding = &hits[i]
		}
	}
	if deciding == nil {
		return forward.Ruling{Action: forward.Pass}
	}
	key := make([]string, len(deciding.Fields))
	for i, name := range deciding.Fields {
		key[i] = values[name]
	}
	return refusal(f.standingOf(*deciding), f.rules[deciding.Index].Reaction, key...)
}

func (f *frequencyStage) standingOf(s frequency.Standing) Standing {
	return Standing{
		Rule: s.Name, Code: s.Code, Period: s.Period, Threshold: s.Threshold, Action: f.rules[s.Index].Action,
		Count: s.Count, FreesAt: s.FreesAt, Events: s.Events,
	}
}

func (f *frequencyStage) confirm(ctx context.Context, messages []*broker.Delivery) {
	_ = f.limiter.Confirm(ctx, f.eventsOf(messages)...) // If the store is failing, the next check reports it.
}

func (f *frequencyStage) refund(ctx context.Context, messages []*broker.Delivery) {
	// If this fails, the charge stays. The message reuses it when it is checked again.
	_ = f.limiter.Forget(ctx, f.eventsOf(messages)...)
}

func (f *frequencyStage) explain(ctx context.Context, values map[string]string) (standings []Standing, err error) {
	found, err := f.limiter.Standings(ctx, values)
	for _, s := range found {
		standings = append(standings, f.standingOf(s))
	}
	return standings, err
}
