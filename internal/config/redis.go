package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Redis has the settings with which a window, a budget or a block of rules uses Redis.
type Redis struct {
	OnError          OnError    `json:"on_error,omitempty"`
	Mode             RedisMode  `json:"redis_mode,omitempty"`
	Address          string     `json:"redis_address,omitempty"`
	MasterName       string     `json:"redis_master_name,omitempty"`
	DB               int        `json:"redis_db,omitempty"`
	Username         string     `json:"redis_username,omitempty"`
	Password         secret.Ref `json:"redis_password_ref,omitempty"`
	SentinelPassword secret.Ref `json:"redis_sentinel_password_ref,omitempty"`
	// PasswordInFile replaces an inline redis_password. A worker reads the password from its own copy of the files.
	PasswordInFile bool        `json:"redis_password_in_file,omitempty"`
	TLS            *secret.TLS `json:"redis_tls,omitempty"`
	// Script is the text of a custom script.
	Script string `json:"script,omitempty"`
}

// OnError is what a lane does while Redis fails.
type OnError string

// The values of on_error.
const (
	OnErrorHold  OnError = "hold"
	OnErrorLocal OnError = "local"
	OnErrorAllow OnError = "allow"
)

func onErrorKey(into *OnError, aboutOthers string) keys.Key {
	return keys.Optional(into, "on_error", keys.Choice(OnErrorHold, OnErrorLocal, OnErrorAllow), "While Redis fails, `hold` sends nothing, "+aboutOthers)
}

// RedisMode is how a Redis is deployed.
type RedisMode string

// The values of redis_mode.
const (
	RedisSingle   RedisMode = "single"
	RedisSentinel RedisMode = "sentinel"
	RedisCluster  RedisMode = "cluster"
)

// redisKeys are those for connecting to Redis. A Mode that c already has is the default. An inline password is moved to
// r.passwords, under owner.
func (r *reader) redisKeys(c *Redis, owner RedisOwner) keys.Set {
	return keys.Set{
		keys.Check(func(*keys.Block) { c.Mode = cmp.Or(c.Mode, RedisSingle) }),
		keys.Optional(&c.Address, "redis_address", keys.Addresses(","), "Several are for Sentinel and Cluster.").ByDefault("`--limiter_redis_address`"),
		keys.Optional(&c.Mode, "redis_mode", keys.Choice(RedisSingle, RedisSentinel, RedisCluster).WithoutDefault().Implying(RedisSingle), "How it is deployed."),
		keys.Optional(&c.MasterName, "redis_master_name", keys.Text, "The master that the sentinels watch."),
		keys.Optional(&c.DB, "redis_db", keys.Integer(0, 1<<16).Or(0), "The database."),
		keys.Optional(&c.Username, "redis_username", keys.Text, "An ACL user."),
		keys.Optional(&c.Password, "redis_password_ref", keys.Secret, "The password."),
		keys.Optional(&c.SentinelPassword, "redis_sentinel_password_ref", keys.Secret, "The sentinels' password."),
		keys.ByHand("redis_password", keys.Text, "The password itself. It stays out of Temporal, so each worker then needs the files, with `-c`."),
		keys.Optional(&c.PasswordInFile, "redis_password_in_file", keys.Bool, "").Unlisted(),
		keys.Optional(&c.TLS, "redis_tls", keys.TLS, "Encrypts the connections."),
		keys.Check(c.checkMode),
		keys.Check(func(b *keys.Block) { r.readInlinePassword(b.Get("redis_password").Redacted(), c, owner) }),
	}.Shared("a Redis server")
}

func (c *Redis) checkMode(b *keys.Block) {
	switch {
	case c.Mode == RedisSentinel && c.MasterName == "":
		b.Get("redis_master_name").Fail("is missing: with redis_mode sentinel, name the master that the sentinels watch")
	case c.Mode != RedisSentinel && c.MasterName != "":
		b.Get("redis_master_name").Fail("add redis_mode: sentinel, or remove this key")
	case c.Mode == RedisSingle && strings.Contains(c.Address, ","):
		b.Get("redis_address").Fail("give one address, or add redis_mode: sentinel or cluster")
	case c.Mode == RedisCluster && c.DB != 0:
		b.Get("redis_db").Fail("Redis Cluster has only database 0: remove this key")
	}
}

func (r *reader) readInlinePassword(v keys.Value, c *Redis, owner RedisOwner) {
	password := v.Verbatim()
	switch {
	case password == "":
	case r.passwords == nil:
		v.Fail("Temporal keeps what it is sent, so change this password, and name it with redis_password_ref")
	case c.Password != "":
		v.Fail("give this or redis_password_ref, not both")
	default:
		r.passwords[owner] = password
		c.PasswordInFile = true
	}
}

// RedisPool has the settings of a Redis connection and of its pool. A zero value means the default.
type RedisPool struct {
	Redis
	Size     int           `json:"redis_pool_size,omitempty"`
	MinIdle  int           `json:"redis_min_idle,omitempty"`
	MaxIdle  int           `json:"redis_max_idle,omitempty"`
	Timeout  keys.Duration `json:"redis_timeout,omitempty"`
	PoolWait keys.Duration `json:"redis_pool_wait,omitempty"`
}

// DefaultPoolSize is enough for a lane's loop, and for the Redis calls that run in the background with its acks.
const DefaultPoolSize = 4

func (p *RedisPool) keys() keys.Set {
	const most = 10_000
	// These two are kept short, because a lane does nothing else while it waits for Redis.
	wait := keys.Length(time.Millisecond, 5*time.Second)
	minIdle := func(v keys.Value) int { return keys.Integer(0, cmp.Or(p.Size, most)).Read(v) }
	maxIdle := func(v keys.Value) int { return keys.Integer(max(p.MinIdle, 1), most).Read(v) }
	return keys.Set{
		keys.Optional(&p.Size, "redis_pool_size", keys.Integer(1, most).Implying(DefaultPoolSize), "A lane's connections."),
		keys.Optional(&p.MinIdle, "redis_min_idle", keys.As(keys.Integer(0, most), minIdle), "The fewest idle connections."),
		keys.Optional(&p.MaxIdle, "redis_max_idle", keys.As(keys.Integer(1, most), maxIdle), "The most."),
		keys.Optional(&p.Timeout, "redis_timeout", wait, "The longest call to Redis.").ByDefault("`--limiter_check_timeout_ms`"),
		keys.Optional(&p.PoolWait, "redis_pool_wait", wait, "The longest wait for a free connection.").ByDefault("the timeout"),
	}
}

// RedisOwner identifies a part of a config that has its own Redis settings: a window, by its id, a block of rules, or
// the budget.
type RedisOwner string

// The owners that are not windows. The tab sets them apart from window ids, which have no control characters.
const (
	OwnerFrequencyRules RedisOwner = "\tfrequency_rules"
	OwnerAPIRules       RedisOwner = "\tapi_rules"
	OwnerLimits         RedisOwner = "\tlimits"
	OwnerBudget         RedisOwner = "\tbudget"
	// OwnerWorker has no settings, and so stands for the worker's default Redis.
	OwnerWorker RedisOwner = "\tworker"
)

// RedisOf returns an owner's Redis settings. The scheduler must have that owner.
func (s *Scheduler) RedisOf(owner RedisOwner) RedisPool {
	switch owner {
	case OwnerFrequencyRules:
		return s.FrequencyRules.RedisPool
	case OwnerAPIRules:
		return s.APIRules.RedisPool
	case OwnerLimits:
		return s.LimitsStore.RedisPool
	case OwnerBudget:
		return RedisPool{Redis: s.Budget.Redis}
	case OwnerWorker:
		return RedisPool{}
	default:
		return RedisPool{Redis: s.Window(string(owner)).Limiter.Redis}
	}
}
