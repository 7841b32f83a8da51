package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/field"
)

// This file has what both kinds of rule have in common. They are read after the windows and the topics.

// readReaction takes from defaults what the block leaves out.
func readReaction(b *block, s *Scheduler, defaults Reaction) Reaction {
	action, topic := b.get("action"), b.get("divert_topic")
	r := Reaction{Action: choice(action, apilimit.Defer, apilimit.Divert, apilimit.Drop, apilimit.Observe), DivertTopic: topic.topicBeside(s)}
	if action.absent() {
		r.Action = cmp.Or(defaults.Action, r.Action)
	}
	r.DivertTopic = cmp.Or(r.DivertTopic, defaults.DivertTopic)
	return r
}

const needsDivertTopic = "needs a topic to divert to: add a line such as divert_topic: ORDERS_EXCESS"

func (v value) resource(s *Scheduler) string {
	name := cmp.Or(v.text(), s.Name)
	if err := CheckName(name); err != nil {
		v.fail("%v", err)
	}
	return name
}

func (v value) fieldName(name string) string {
	if _, err := field.Parse(name); name != "" && err != nil {
		v.fail("%q: %v", shorten(name), err)
	}
	return name
}

var poolKeys = []string{"redis_pool_size", "redis_min_idle", "redis_max_idle", "redis_timeout", "redis_pool_wait"}

func (r schedulerReader) readRuleStore(b *block, s *Scheduler, owner RedisOwner) RuleStore {
	window := slices.IndexFunc(s.Windows, func(w Window) bool { return w.LimiterType == LimiterRedis && w.Limiter != nil })
	ownServer := slices.ContainsFunc(serverKeys, func(key string) bool { return !b.get(key).absent() })
	kind := b.get("store")
	store := RuleStore{Store: choice(kind, StoreMemory, StoreRedis, storeCluster)}
	if kind.absent() && (window >= 0 || ownServer) {
		store.Store = StoreRedis
	}

	switch store.Store {
	case StoreRedis, storeCluster:
		mode := RedisSingle
		if store.Store == storeCluster {
			mode = RedisCluster
		}
		// In a signal, a server's keys are always written out, so the window's are taken only once.
		if store.Redis = r.readRedis(b, owner, mode); window >= 0 && !ownServer && mode == RedisSingle {
			w := s.Windows[window]
			store.Redis, store.Script = w.Limiter.Redis, ""
			if password, inline := r.passwords[RedisOwner(w.ID)]; inline {
				r.passwords[owner] = password
			}
		}
		store.Store = StoreRedis
		readPool(b, &store.RedisPool)
	default:
		if s.Lanes > 1 && store.Store == StoreMemory {
			kind.fail("memory serves one lane, and there are %d, each of which would admit the whole threshold: write store: redis", s.Lanes)
		}
		for _, key := range slices.Concat(serverKeys, poolKeys) {
			if unused := b.get(key); !unused.absent() && store.Store == StoreMemory {
				unused.unquoted().warn("has no effect with store: memory")
			}
		}
	}
	store.OnError = choice(b.get("on_error"), OnErrorHold, OnErrorLocal, OnErrorAllow)
	return store
}

func readPool(b *block, p *RedisPool) {
	const most = 10_000
	p.Size = b.get("redis_pool_size").integer(1, most, 0)
	p.MinIdle = b.get("redis_min_idle").integer(0, cmp.Or(p.Size, most), 0)
	p.MaxIdle = b.get("redis_max_idle").integer(max(p.MinIdle, 1), most, 0)
	// A lane does nothing else while it waits.
	p.Timeout = b.get("redis_timeout").duration(time.Millisecond, 5*time.Second)
	p.PoolWait = b.get("redis_pool_wait").duration(time.Millisecond, 5*time.Second)
}
