package config

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/frequency"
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

// Reaction is what to do with a message that exceeds a rule.
type Reaction struct {
	Action      apilimit.Action `json:"action"`
	DivertTopic string          `json:"divert_topic,omitempty"`
}

// APIRules limit how often each app may call each API.
type APIRules struct {
	Resource string `json:"resource"`
	AppField string `json:"app_field"`
	URLField string `json:"url_field"`
	// Reaction is the default for the limits that name no action.
	Reaction
	// Matcher names a plug-in matcher. It is empty for the built-in one.
	Matcher string `json:"matcher,omitempty"`
	// Configs are the limits as they were last read, whether inline, from a file or from a rule source.
	Configs []apilimit.App `json:"configs"`
	RuleStore
}

// RuleStore is where a block of rules keeps its counts.
type RuleStore struct {
	Store string `json:"store"`
	// AcceptLostCounts allows long periods in a store that can lose its counts.
	AcceptLostCounts bool `json:"accept_lost_counts,omitempty"`
	RedisPool
}

// RuleBlock is what frequency_rules and api_rules have in common.
type RuleBlock struct {
	// Key is the block's key in the file.
	Key      string
	Owner    RedisOwner
	Resource string
	RuleStore
	// LongestPeriod leaves out the rules that only observe, and those that admit nothing whatever the count is.
	LongestPeriod time.Duration
}

// NeedsLastingCounts reports whether the block's store must keep its counts through a restart.
func (b RuleBlock) NeedsLastingCounts() bool {
	return b.LongestPeriod > time.Hour && !b.AcceptLostCounts
}

// RuleBlocks returns the blocks of rules that the scheduler has.
func (s *Scheduler) RuleBlocks() (blocks []RuleBlock) {
	if f := s.FrequencyRules; f != nil {
		block := RuleBlock{Key: "frequency_rules", Owner: OwnerFrequencyRules, Resource: f.Resource, RuleStore: f.RuleStore}
		for _, rule := range f.Rules {
			block.include(rule.Period.Length(), rule.Threshold, rule.Action)
		}
		blocks = append(blocks, block)
	}
	if a := s.APIRules; a != nil {
		block := RuleBlock{Key: "api_rules", Owner: OwnerAPIRules, Resource: a.Resource, RuleStore: a.RuleStore}
		for _, app := range a.Rules().Configs {
			for _, limit := range app.Limits {
				block.include(time.Duration(limit.Unit)*time.Second, limit.Limit, limit.Action)
			}
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (b *RuleBlock) include(period time.Duration, threshold int, action apilimit.Action) {
	if threshold > 0 && action != apilimit.Observe {
		b.LongestPeriod = max(b.LongestPeriod, period)
	}
}

// The values of store. The value redis_cluster is read as redis with redis_mode: cluster.
const (
	StoreMemory  = "memory"
	StoreRedis   = "redis"
	storeCluster = "redis_cluster"
)

// RedisPool has the settings of a Redis connection and of its pool. A zero value means the default.
type RedisPool struct {
	Redis
	Size    int `json:"redis_pool_size,omitempty"`
	MinIdle int `json:"redis_min_idle,omitempty"`
	MaxIdle int `json:"redis_max_idle,omitempty"`
	// Timeout limits a whole check. PoolWait limits the wait for a free connection, within that check.
	Timeout  Duration `json:"redis_timeout,omitempty"`
	PoolWait Duration `json:"redis_pool_wait,omitempty"`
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

// Rules returns the limits, each with its action.
func (a *APIRules) Rules() (rules apilimit.Rules) {
	for _, app := range a.Configs {
		app.Limits = slices.Clone(app.Limits)
		for i, limit := range app.Limits {
			app.Limits[i].Action = cmp.Or(limit.Action, a.Action)
		}
		rules.Configs = append(rules.Configs, app)
	}
	return rules
}

// CheckUnits fails if a path has limits over different units, such as one a second and one a day. Only the last would
// hold, and unlike a second limit over the same unit, it is hardly meant to replace the first.
func (a *APIRules) CheckUnits() error {
	type appAndPath struct{ app, path string }
	units := make(map[appAndPath]int)
	for _, app := range a.Configs {
		for _, limit := range app.Limits {
			key, unit := appAndPath{app.ID, path.Clean(limit.API)}, max(limit.Unit, 1)
			if earlier := units[key]; earlier != 0 && earlier != unit {
				return fmt.Errorf("app %.100q has limits for %.100q over %d s and over %d s, and only the last would hold: "+
					"remove one, or write it as a frequency rule", app.ID, limit.API, earlier, unit)
			}
			units[key] = unit
		}
	}
	return nil
}

// reactions returns the reaction of every frequency rule and API limit.
func (s *Scheduler) reactions() (all []Reaction) {
	if f := s.FrequencyRules; f != nil {
		for _, rule := range f.Rules {
			all = append(all, rule.Reaction)
		}
	}
	if a := s.APIRules; a != nil {
		for _, app := range a.Configs {
			for _, limit := range app.Limits {
				all = append(all, Reaction{cmp.Or(limit.Action, a.Action), a.DivertTopic})
			}
		}
	}
	return all
}

// HasRules reports whether the scheduler has a frequency_rules or an api_rules block.
func (s *Scheduler) HasRules() bool { return s.FrequencyRules != nil || s.APIRules != nil }

// Defers reports whether a rule can make a message wait.
func (s *Scheduler) Defers() bool {
	return slices.ContainsFunc(s.reactions(), func(r Reaction) bool { return r.Action == apilimit.Defer })
}

// DivertTopics returns the topics that rules and the expiry divert to, sorted and without duplicates.
func (s *Scheduler) DivertTopics() (topics []string) {
	for _, r := range s.reactions() {
		if r.Action == apilimit.Divert {
			topics = append(topics, r.DivertTopic)
		}
	}
	if s.Expiry != nil && s.Expiry.Action == ExpiryDivert {
		topics = append(topics, s.Expiry.DivertTopic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
