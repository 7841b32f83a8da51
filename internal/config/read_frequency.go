package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/frequency"
)

func (r schedulerReader) readFrequencyRules(v Value, s *Scheduler) *FrequencyRules {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	f := &FrequencyRules{
		Resource:     b.Get("resource").resource(s),
		RecordFields: b.Get("record_fields").fieldNames(),
		RuleStore:    r.readRuleStore(b, s, OwnerFrequencyRules),
		Rules:        []FrequencyRule{},
	}
	defaults := r.readReaction(b, s, Reaction{})
	list := b.Require("rules", "[{period: 10s, threshold: 4, fields: [uid]}]")
	items := list.List(frequency.MaxRules)
	if len(items) == 0 && !list.Absent() {
		list.warnOnce("is empty, so no frequency rule applies")
	}
	for _, item := range items {
		ruleBlock := item.Block()
		if ruleBlock == nil {
			continue
		}
		rule := r.readFrequencyRule(ruleBlock, s, defaults)
		if slices.ContainsFunc(f.Rules, func(other FrequencyRule) bool { return reflect.DeepEqual(rule, other) }) {
			continue
		}
		if slices.ContainsFunc(f.Rules, func(other FrequencyRule) bool { return rule.Name == other.Name }) {
			ruleBlock.Get("name").Warn("another rule has this name, so their hits are counted together")
		}
		f.Rules = append(f.Rules, rule)
	}
	return f
}

func (r schedulerReader) readFrequencyRule(b *Block, s *Scheduler, defaults Reaction) FrequencyRule {
	defer b.Done()
	name := b.Get("name")
	period := b.Require("period", "10s")
	threshold := b.Require("threshold", "4")
	fields := b.Require("fields", "[uid]")
	rule := FrequencyRule{
		Name:      name.Text(),
		Threshold: threshold.Integer(0, frequency.MaxThreshold, 1),
		Code:      b.Get("code").Integer(math.MinInt32, math.MaxInt32, 0),
		Fields:    fields.fieldNames(),
		Reaction:  r.readReaction(b, s, defaults),
	}
	var err error
	rule.Period, err = frequency.ParsePeriod(period.Text())
	if err != nil && !period.Absent() {
		period.Fail("%v", err)
	}
	if len(rule.Fields) == 0 && !fields.Absent() {
		fields.Fail("is empty: name the fields to count by; a limit on all messages is the window's rate")
	}
	if len(rule.Name) > maxNameBytes {
		name.Fail("write a name of at most %d bytes", maxNameBytes)
	} else if rule.Name == "" {
		rule.Name = shorten(frequency.Rule{Threshold: rule.Threshold, Period: rule.Period, Fields: rule.Fields}.Summary())
	}
	switch {
	case rule.Action != apilimit.Divert:
		if topic := b.Get("divert_topic"); !topic.Absent() {
			topic.Warn("has no effect unless the rule has action: divert")
		}
		rule.DivertTopic = ""
	case rule.DivertTopic == "":
		b.Get("action").Fail(needsDivertTopic)
	}
	if rule.Threshold == 0 && rule.Action == apilimit.Defer {
		threshold.Warn("admits nothing, so every message that has these fields waits until the rule is changed")
	}
	return rule
}

func (v Value) fieldNames() []string {
	names := v.words(frequency.MaxFields)
	if len(names) > frequency.MaxFields {
		v.Fail("has %d fields, and the limit is %d", len(names), frequency.MaxFields)
	}
	for _, name := range names {
		v.fieldName(name)
		if strings.Contains(name, " ") {
			// A Go template prints a list as [uid ip], which YAML reads as one name.
			v.warnOnce(fmt.Sprintf("%q is one field's name: for several, put commas between them", shorten(name)))
		}
	}
	return names
}

// sharedResources warns of schedulers that have different frequency rules, but share their counts in Redis because
// they have the same resource.
func sharedResources(entries []Entry) (problems Problems) {
	type counts struct{ resource, address string }
	first := make(map[counts]Entry)
	for _, e := range entries {
		if e.Scheduler == nil || e.Scheduler.FrequencyRules == nil || e.Scheduler.FrequencyRules.Store != StoreRedis {
			continue
		}
		f := e.Scheduler.FrequencyRules
		other, shared := first[counts{f.Resource, f.Address}]
		if !shared {
			first[counts{f.Resource, f.Address}] = e
		} else if !reflect.DeepEqual(f.Config().Rules, other.Scheduler.FrequencyRules.Config().Rules) {
			problems = append(problems, Problem{
				File: e.file, Key: "frequency_rules.resource", Value: f.Resource, Warning: true,
				Message: "scheduler " + other.Name + " shares its counts, with other rules, and the shorter period would drop events " +
					"that the longer needs: give them the same rules, or each its own resource",
			})
		}
	}
	return problems
}
