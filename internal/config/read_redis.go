package config

import "strings"

// serverKeys are those that readRedis reads.
var serverKeys = []string{
	"redis_mode", "redis_address", "redis_master_name", "redis_db", "redis_username", "redis_password",
	"redis_password_ref", "redis_password_in_file", "redis_sentinel_password_ref", "redis_tls",
}

// readRedis reads the way to a server. The mode is the default.
func (r schedulerReader) readRedis(b *block, owner RedisOwner, mode RedisMode) Redis {
	address, master, db := b.get("redis_address"), b.get("redis_master_name"), b.get("redis_db")
	c := Redis{
		Mode:             choice(b.get("redis_mode"), RedisSingle, RedisSentinel, RedisCluster),
		Address:          address.addresses(","),
		MasterName:       master.text(),
		DB:               db.integer(0, 1<<16, 0),
		Username:         b.get("redis_username").text(),
		Password:         b.get("redis_password_ref").secretRef(),
		SentinelPassword: b.get("redis_sentinel_password_ref").secretRef(),
		PasswordInFile:   b.get("redis_password_in_file").flag(false),
		TLS:              b.get("redis_tls").tls(),
	}
	if b.get("redis_mode").absent() {
		c.Mode = mode
	}
	switch {
	case c.Mode == RedisSentinel && c.MasterName == "":
		master.fail("is missing: with redis_mode sentinel, name the master that the sentinels watch")
	case c.Mode != RedisSentinel && c.MasterName != "":
		master.fail("add redis_mode: sentinel, or remove this key")
	case c.Mode == RedisSingle && strings.Contains(c.Address, ","):
		address.fail("give one address, or add redis_mode: sentinel or cluster")
	case c.Mode == RedisCluster && c.DB != 0:
		db.fail("Redis Cluster has only database 0: remove this key")
	}

	inline := b.get("redis_password").unquoted()
	switch password := inline.verbatim(); {
	case password == "":
	case r.passwords == nil:
		inline.fail("Temporal keeps what it is sent, so change this password, and name it with redis_password_ref")
	case c.Password != "":
		inline.fail("give this or redis_password_ref, not both")
	default:
		r.passwords[owner], c.PasswordInFile = password, true
	}
	return c
}
