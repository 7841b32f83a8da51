package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/field"
)

// This file reads the keys that frequency rules and API rules have in common. Rules are read after the windows and the
// topics, because they depend on both.

// readReaction reads action and divert_topic. A key that the block lacks is taken from defaults.
func (r schedulerReader) readReaction(b *Block, s *Scheduler, defaults Reaction) Reaction {
	action, topic := b.Get("action"), b.Get("divert_topic")
	reaction := Reaction{
		Action:      Choice(action, apilimit.Defer, apilimit.Divert, apilimit.Drop, apilimit.Observe),
		DivertTopic: cmp.Or(r.readSideTopic(topic, s), defaults.DivertTopic),
	}
	if action.Absent() {
		reaction.Action = cmp.Or(defaults.Action, reaction.Action)
	}
	return reaction
}

const needsDivertTopic = "needs a topic to divert to: add a line such as divert_topic: ORDERS_EXCESS"

func (v Value) resource(s *Scheduler) string {
	name := cmp.Or(v.Text(), s.Name)
	if err := CheckName(name); err != nil {
		v.Fail("%v", err)
	}
	return name
}

func (v Value) fieldName(name string) string {
	if _, err := field.Parse(name); name != "" && err != nil {
		v.Fail("%q: %v", shorten(name), err)
	}
	return name
}

var poolKeys = []string{"redis_pool_size", "redis_min_idle", "redis_max_idle", "redis_timeout", "redis_pool_wait"}

// readRuleStore reads where a block of rules keeps its counts. If the block names no Redis server, it uses that of the
// first window with a Redis limiter.
func (r schedulerReader) readRuleStore(b *Block, s *Scheduler, owner RedisOwner) RuleStore {
	window := slices.IndexFunc(s.Windows, func(w Window) bool { return w.LimiterType == LimiterRedis && w.Limiter != nil })
	ownServer := slices.ContainsFunc(serverKeys, func(key string) bool { return !b.Get(key).Absent() })
	kind := b.Get("store")
	store := RuleStore{Store: Choice(kind, StoreMemory, StoreRedis, storeCluster)}
	if kind.Absent() && (window >= 0 || ownServer) {
		store.Store = StoreRedis
	}

	switch store.Store {
	case StoreRedis, storeCluster:
		mode := RedisSingle
		if store.Store == storeCluster {
			mode = RedisCluster
		}
		store.Redis = r.readRedis(b, owner, mode)
		// The window's settings are copied only when a file is read. The resulting JSON spells them out, so the block has
		// its own server when it is read again from a signal.
		if window >= 0 && !ownServer && mode == RedisSingle {
			w := s.Windows[window]
			store.Redis = w.Limiter.Redis
			store.Script = ""
			if password, inline := r.passwords[RedisOwner(w.ID)]; inline {
				r.passwords[owner] = password
			}
		}
		store.Store = StoreRedis
		readPool(b, &store.RedisPool)
	default:
		if s.Lanes > 1 && store.Store == StoreMemory {
			kind.Fail("memory serves one lane, and there are %d, each of which would admit the whole threshold: "+
				"write store: redis", s.Lanes)
		}
		for _, key := range slices.Concat(serverKeys, poolKeys) {
			if unused := b.Get(key); !unused.Absent() && store.Store == StoreMemory {
				unused.Redacted().Warn("has no effect with store: memory")
			}
		}
	}
	store.AcceptLostCounts = b.Get("accept_lost_counts").Bool(false)
	store.OnError = Choice(b.Get("on_error"), OnErrorHold, OnErrorLocal, OnErrorAllow)
	return store
}

func readPool(b *Block, p *RedisPool) {
	const most = 10_000
	p.Size = b.Get("redis_pool_size").Integer(1, most, 0)
	p.MinIdle = b.Get("redis_min_idle").Integer(0, cmp.Or(p.Size, most), 0)
	p.MaxIdle = b.Get("redis_max_idle").Integer(max(p.MinIdle, 1), most, 0)
	// These two are kept short, because a lane does nothing else while it waits for Redis.
	p.Timeout = b.Get("redis_timeout").Duration(time.Millisecond, 5*time.Second)
	p.PoolWait = b.Get("redis_pool_wait").Duration(time.Millisecond, 5*time.Second)
}
