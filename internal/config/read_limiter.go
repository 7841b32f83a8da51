package config

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/limiter"
)

// The bounds of a rate.
const (
	MinRate = 0.000001
	MaxRate = 1e9
)

// readLimiter reads a window's limit, and returns nil if it has none. The keys rate and burst may be in the window
// itself, or in its rate_limiter_config.
func (r schedulerReader) readLimiter(window *Block, w *Window) *Limiter {
	v := window.Get("rate_limiter_config")
	short := window.Get("rate").node != nil || window.Get("burst").node != nil
	switch {
	case v.node == nil && !short:
		return nil
	case v.node == nil:
		v.node = &yaml.Node{Kind: yaml.MappingNode} // Each of its other keys has a default.
	case v.Absent():
		v.Redacted().Fail("is empty: give it a rate, or remove the key for a window with no limit")
		return nil
	}
	b := v.limiterBlock()
	if b == nil {
		return nil
	}
	defer b.Done()
	l := new(Limiter)
	switch {
	case !short:
		l.Limit = readLimit(b, b.Get("strict"), false) // In BufferBridge MQ's block, the burst is the rate by default.
	case b.Get("rate").node != nil || b.Get("burst").node != nil:
		v.Redacted().Fail("give rate and burst in the window or in this block, not in both")
	default:
		l.Limit = readLimit(window, b.Get("strict"), true)
	}
	if key := b.Get("bucket_key"); !key.Absent() {
		key.Warn("has no effect: the bucket is always <scheduler>:<window id>")
	}

	if w.LimiterType == LimiterRedis {
		l.Redis = r.readRedis(b, RedisOwner(w.ID), RedisSingle)
		l.OnError = Choice(b.Get("on_error"), OnErrorHold, OnErrorLocal, OnErrorAllow)
		l.Script = r.script(b)
		return l
	}
	for _, key := range append([]string{"on_error", "script_path", "script"}, serverKeys...) {
		if unused := b.Get(key); !unused.Absent() && w.LimiterType != "" {
			unused.Redacted().Warn("has no effect unless rate_limiter_type is redis")
		}
	}
	if check, isPlugin := r.catalog.Limiters[w.LimiterType]; isPlugin {
		l.Options = b.Get("options").Options(check)
	}
	return l
}

// readLimit reads the keys rate, burst and strict.
func readLimit(b *Block, strict Value, strictWithoutBurst bool) limiter.Limit {
	rate := b.Require("rate", "100").number(MinRate, MaxRate, 1)
	// BufferBridge MQ raised a burst that was too small, so existing files may have a burst of 0.
	burst := b.Get("burst").number(0, MaxRate, 0)
	limit := looseLimit(rate)
	if strict.Bool(strictWithoutBurst && burst == 0) {
		limit = limiter.PerSecond(rate)
	}
	limit.Burst = max(cmp.Or(burst, limit.Burst), 1)
	return limit
}

// looseLimit is the limit that is not strict and has no burst of its own.
func looseLimit(rate float64) limiter.Limit { return limiter.Limit{Rate: rate, Burst: max(rate, 1)} }

// limiterBlock reads rate_limiter_config, which is either a block or a string that holds JSON.
func (v Value) limiterBlock() *Block {
	v = v.Redacted()
	if v.node.Kind == yaml.ScalarNode {
		var document yaml.Node
		err := yaml.Unmarshal([]byte(strings.TrimSpace(v.node.Value)), &document)
		if err != nil || len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
			v.Fail(`is not a JSON object: write it like '{"rate": 100, "burst": 200}'`)
			return nil
		}
		v.node = document.Content[0]
		v.inString = true
	}
	return v.Block()
}

// script returns the text of a custom Lua script, from the key script or from the file at script_path.
func (r schedulerReader) script(b *Block) string {
	source, path := b.Get("script").Redacted(), b.Get("script_path")
	script := source.verbatim()
	name := path.Text()
	switch {
	case name == "":
	case script != "":
		path.Fail("give this or script, not both")
	case r.files == nil:
		path.Fail("a worker reads no files: put the script's text in the key script, as `bufferbridge render` does")
	default:
		_, text, err := r.files.find(path)
		if err != nil {
			path.Fail("%v", err)
			return ""
		}
		source = path
		script = ScriptText(text)
		if strings.TrimSpace(script) == "" {
			path.Fail("the file is empty")
		}
	}
	if len(script) > maxScriptBytes || !utf8.ValidString(script) {
		source.Fail("a script must be UTF-8, and at most %d bytes", maxScriptBytes)
		return ""
	}
	return script
}

// ScriptText returns the text of a script file without its byte order mark, which Redis would try to parse as Lua.
func ScriptText(file []byte) string { return strings.TrimPrefix(string(file), "\ufeff") }
