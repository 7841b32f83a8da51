package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/frequency"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// FrequencyRules limit how often messages with the same field values may be sent.
type FrequencyRules struct {
	Resource     string          `json:"resource"`
	RecordFields []string        `json:"record_fields,omitempty"`
	Rules        []FrequencyRule `json:"rules"`
	RuleStore
}

// FrequencyRule is one rule, and what to do with a message that exceeds it.
type FrequencyRule struct {
	Name      string           `json:"name"`
	Period    frequency.Period `json:"period"`
	Threshold int              `json:"threshold"`
	Code      int              `json:"code,omitempty"`
	Fields    []string         `json:"fields"`
	Reaction
}

// Config converts the rules for package frequency.
func (f *FrequencyRules) Config() frequency.Config {
	c := frequency.Config{Resource: f.Resource, RecordFields: f.RecordFields}
	for _, r := range f.Rules {
		c.Rules = append(c.Rules, frequency.Rule{
			Name: r.Name, Period: r.Period, Threshold: r.Threshold, Code: r.Code, Fields: r.Fields,
			Observe: r.Action == apilimit.Observe,
		})
	}
	return c
}

func (r *reader) frequencyKeys(f *FrequencyRules) keys.Set {
	var (
		defaults Reaction
		written  []FrequencyRule
	)
	f.Rules = []FrequencyRule{}
	rule := keys.BlockOf(func(rule *FrequencyRule) keys.Set {
		return append(r.ruleKeys(rule, &defaults), keys.Check(func(b *keys.Block) { f.add(b, *rule) }))
	})
	return slices.Concat(r.ruleStoreKeys(&f.Resource, &f.RuleStore, OwnerFrequencyRules), r.reactionKeys(&defaults, new(Reaction)), keys.Set{
		keys.Required(&written, "rules", keys.List(frequency.MaxRules, rule), "[{period: 10s, threshold: 4, fields: [uid]}]", "A message must pass every rule."),
		keys.Optional(&f.RecordFields, "record_fields", fieldsType, "They are stored with each entry, cut to 256 bytes, to explain later hits."),
		keys.Check(func(b *keys.Block) {
			if list := b.Get("rules"); !list.Absent() && len(list.Node().Content) == 0 {
				list.WarnOnce("is empty, so no frequency rule applies")
			}
		}),
	})
}

// add leaves out a rule that is there already.
func (f *FrequencyRules) add(b *keys.Block, rule FrequencyRule) {
	if slices.ContainsFunc(f.Rules, func(other FrequencyRule) bool { return reflect.DeepEqual(rule, other) }) {
		return
	}
	if slices.ContainsFunc(f.Rules, func(other FrequencyRule) bool { return rule.Name == other.Name }) {
		b.Get("name").Warn("another rule has this name, so their hits are counted together")
	}
	f.Rules = append(f.Rules, rule)
}

func (r *reader) ruleKeys(rule *FrequencyRule, defaults *Reaction) keys.Set {
	return slices.Concat(keys.Set{
		keys.Required(&rule.Period, "period", keys.One("", readPeriod), "10s", "A length that slides, such as `10s` or `1d`; or `day`, `week` or `month` by the calendar."),
		keys.Required(&rule.Threshold, "threshold", keys.Integer(0, frequency.MaxThreshold).Or(1), "4", "Messages in a period."),
		keys.Required(&rule.Fields, "fields", fieldsType, "[uid]", "Their values make the key."),
		keys.Optional(&rule.Name, "name", keys.Text, "For `status` and the metrics.").ByDefault("a summary"),
		keys.Optional(&rule.Code, "code", keys.Integer(math.MinInt32, math.MaxInt32), "Your own number, for explanations."),
	}, r.reactionKeys(&rule.Reaction, defaults), keys.Set{keys.Check(rule.complete)})
}

func readPeriod(v keys.Value) frequency.Period {
	period, err := frequency.ParsePeriod(v.Text())
	if err != nil {
		v.Fail("%v", err)
	}
	return period
}

func (rule *FrequencyRule) complete(b *keys.Block) {
	if fields := b.Get("fields"); len(rule.Fields) == 0 && !fields.Absent() {
		fields.Fail("is empty: name the fields to count by; a limit on all messages is the window's rate")
	}
	if len(rule.Name) > maxNameBytes {
		b.Get("name").Fail("write a name of at most %d bytes", maxNameBytes)
	} else if rule.Name == "" {
		rule.Name = keys.Shorten(frequency.Rule{Threshold: rule.Threshold, Period: rule.Period, Fields: rule.Fields}.Summary())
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
		b.Get("threshold").Warn("admits nothing, so every message that has these fields waits until the rule is changed")
	}
}

var fieldsType = keys.Several(fmt.Sprintf("up to %d fields", frequency.MaxFields), func(v keys.Value) []string {
	names := v.Words(frequency.MaxFields)
	if len(names) > frequency.MaxFields {
		v.Fail("has %d fields, and the limit is %d", len(names), frequency.MaxFields)
	}
	for _, name := range names {
		checkField(v, name)
		if strings.Contains(name, " ") {
			// A Go template prints a list as [uid ip], which YAML reads as one name.
			v.WarnOnce(fmt.Sprintf("%q is one field's name: for several, put commas between them", keys.Shorten(name)))
		}
	}
	return names
})
