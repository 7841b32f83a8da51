package config

import (
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// The bounds of a rate.
const (
	MinRate = 0.000001
	MaxRate = 1e9
)

var redisKeys = []string{
	"on_error", "redis_mode", "redis_address", "redis_master_name", "redis_db", "redis_username", "redis_password",
	"redis_password_ref", "redis_password_in_file", "redis_sentinel_password_ref", "redis_tls", "script_path", "script",
}

func (r schedulerReader) readLimiter(v value, w *Window) *Limiter {
	b := v.limiterBlock()
	if b == nil {
		return nil
	}
	defer b.done()
	l := new(Limiter)
	l.Rate = b.need("rate", "100").number(MinRate, MaxRate, 1)

	// The original raised a burst that was too small, so files with 0 in them are about.
	burst := b.get("burst")
	if l.Burst = burst.number(0, MaxRate, 0); l.Burst == 0 {
		l.Burst = l.Rate
	}
	l.Burst = max(l.Burst, 1)
	if key := b.get("bucket_key"); !key.absent() {
		key.warn("has no effect: the bucket is always <scheduler>:<window id>")
	}

	if w.LimiterType == LimiterRedis {
		l.Redis = r.readRedis(b, w.ID)
		return l
	}
	for _, key := range redisKeys {
		if unused := b.get(key); !unused.absent() && w.LimiterType != "" {
			unused.unquoted().warn("has no effect unless rate_limiter_type is redis")
		}
	}
	if check, isPlugin := r.catalog.Limiters[w.LimiterType]; isPlugin {
		l.Options = b.get("options").options(check)
	}
	return l
}

// limiterBlock takes a block, or JSON inside a string.
func (v value) limiterBlock() *block {
	v = v.unquoted()
	if v.node.Kind == yaml.ScalarNode {
		var document yaml.Node
		err := yaml.Unmarshal([]byte(strings.TrimSpace(v.node.Value)), &document)
		if err != nil || len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
			v.fail(`is not a JSON object: write it like '{"rate": 100, "burst": 200}'`)
			return nil
		}
		v.node, v.inString = document.Content[0], true
	}
	return v.block()
}

func (r schedulerReader) readRedis(b *block, windowID string) Redis {
	address, master, db := b.get("redis_address"), b.get("redis_master_name"), b.get("redis_db")
	c := Redis{
		OnError:          choice(b.get("on_error"), OnErrorHold, OnErrorLocal, OnErrorAllow),
		Mode:             choice(b.get("redis_mode"), RedisSingle, RedisSentinel, RedisCluster),
		Address:          address.addresses(","),
		MasterName:       master.text(),
		DB:               db.integer(0, 1<<16, 0),
		Username:         b.get("redis_username").text(),
		Password:         b.get("redis_password_ref").secretRef(),
		SentinelPassword: b.get("redis_sentinel_password_ref").secretRef(),
		PasswordInFile:   b.get("redis_password_in_file").flag(false),
		TLS:              b.get("redis_tls").tls(),
		Script:           r.script(b),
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
		r.passwords[windowID], c.PasswordInFile = password, true
	}
	return c
}

func (r schedulerReader) script(b *block) string {
	source, path := b.get("script").unquoted(), b.get("script_path")
	script := source.verbatim()
	switch name := path.text(); {
	case name == "":
	case script != "":
		path.fail("give this or script, not both")
	case r.readScript == nil:
		path.fail("a worker reads no files: put the script's text in the key script, as `bufferbridge render` does")
	default:
		text, err := r.readScript(name)
		if err != nil {
			path.fail("%v", err)
			return ""
		}
		source, script = path, ScriptText(text)
		if strings.TrimSpace(script) == "" {
			path.fail("the file is empty")
		}
	}
	if len(script) > maxScriptBytes || !utf8.ValidString(script) {
		source.fail("a script must be UTF-8, and at most %d bytes", maxScriptBytes)
		return ""
	}
	return script
}

// ScriptText drops a byte order mark, which Redis's Lua would take for code.
func ScriptText(file []byte) string { return strings.TrimPrefix(string(file), "\ufeff") }
