package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/field"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// Reaction is what to do with a message that exceeds a rule.
type Reaction struct {
	Action      apilimit.Action `json:"action"`
	DivertTopic string          `json:"divert_topic,omitempty"`
}

const defaultAction = "the default action applies"

// reactionKeys takes a key that the block lacks from defaults.
func (r *reader) reactionKeys(reaction, defaults *Reaction) keys.Set {
	return keys.Set{
		keys.Optional(&reaction.Action, "action", keys.Choice(apilimit.Defer, apilimit.Divert, apilimit.Drop, apilimit.Observe),
			"What becomes of a message over the limit. A rule or a limit may have its own.").IfEmpty(defaultAction),
		r.divertTopicKey(&reaction.DivertTopic),
		keys.Check(func(b *keys.Block) {
			reaction.DivertTopic = cmp.Or(reaction.DivertTopic, defaults.DivertTopic)
			if b.Get("action").Absent() {
				reaction.Action = cmp.Or(defaults.Action, reaction.Action)
			}
		}),
	}.Shared("an action")
}

// FieldType is that of the name of a message's field.
var FieldType = keys.One("a field", func(v keys.Value) string {
	name := v.Text()
	checkField(v, name)
	return name
})

func checkField(v keys.Value, name string) {
	if _, err := field.Parse(name); name != "" && err != nil {
		v.Fail("%q: %v", keys.Shorten(name), err)
	}
}

// RuleStore is where a block of rules keeps its counts.
type RuleStore struct {
	Store            string `json:"store"`
	AcceptLostCounts bool   `json:"accept_lost_counts,omitempty"`
	RedisPool
}

// ruleStoreKeys come after the windows. If the block names no Redis server, it uses that of the first window with a
// Redis limiter.
func (r *reader) ruleStoreKeys(resource *string, store *RuleStore, owner RedisOwner) keys.Set {
	var window *Window // whose Redis is used
	server := r.redisKeys(&store.Redis, owner)
	chooseStore := func(b *keys.Block) {
		*resource = cmp.Or(*resource, r.s.Name)
		first := slices.IndexFunc(r.s.Windows, func(w Window) bool { return w.UsesRedis() })
		switch {
		case store.Store == storeCluster:
			store.Store = StoreRedis
			store.Mode = RedisCluster
		case first >= 0 && !server.AnyGiven(b):
			window = &r.s.Windows[first]
		}
		if b.Get("store").Absent() && (first >= 0 || server.AnyGiven(b)) {
			store.Store = StoreRedis
		}
		if r.s.Lanes > 1 && store.Store == StoreMemory && owner != OwnerLimits {
			b.Get("store").Warn(ErrNeedsSharedCounts.Error())
		}
	}
	redis := slices.Concat(server, keys.Set{keys.Check(func(*keys.Block) { r.copyRedis(window, store, owner) })}, store.keys().Shared(ruleStoreTitle))
	warnOfNoEffect := func(v keys.Value) {
		if store.Store == StoreMemory {
			v.Redacted().Warn("has no effect with store: memory")
		}
	}
	return slices.Concat(keys.Set{
		keys.Optional(resource, "resource", nameType, "Schedulers and programs with the same resource and Redis share their counts.").ByDefault("the scheduler's name"),
		keys.Optional(&store.Store, "store", keys.Choice(StoreMemory, StoreRedis, storeCluster), "Where the counts are. A block that names no server uses a window's.").
			ByDefault("`redis` if the file has one, else `memory`"),
		keys.Check(chooseStore),
	}.Shared(ruleStoreTitle), redis.When(func() bool { return store.Store == StoreRedis }, warnOfNoEffect), keys.Set{
		keys.Optional(&store.AcceptLostCounts, "accept_lost_counts", keys.Bool, "Allows periods over an hour in a store that can lose its counts."),
		onErrorKey(&store.OnError, "`local` counts in each worker, from zero, and `allow` applies no rule."),
	}.Shared(ruleStoreTitle))
}

const ruleStoreTitle = "a store of counts"

// copyRedis gives the store a window's server, unless the window is nil. The resulting JSON spells the settings out, so
// the block has its own server when it is read again from a signal.
func (r *reader) copyRedis(w *Window, store *RuleStore, owner RedisOwner) {
	if w == nil {
		return
	}
	store.Redis = w.Limiter.Redis
	store.Script = ""
	if password, inline := r.passwords[RedisOwner(w.ID)]; inline {
		r.passwords[owner] = password
	}
}

// RuleBlock is what frequency_rules, api_rules and limits_store have in common.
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
	if l := s.LimitsStore; l != nil {
		block := RuleBlock{Key: "limits_store", Owner: OwnerLimits, Resource: l.Resource, RuleStore: l.RuleStore}
		for _, limit := range s.Limits {
			block.LongestPeriod = max(block.LongestPeriod, time.Duration(limit.Period))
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
