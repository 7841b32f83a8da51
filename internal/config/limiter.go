package config

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// The built-in values of rate_limiter_type.
const (
	LimiterLocal = "local"
	LimiterRedis = "redis"
)

// The bounds of a rate.
const (
	MinRate = 0.000001
	MaxRate = 1e9
)

const maxScriptBytes = 64 << 10

// Limiter is a window's rate limit, and where its token bucket is kept.
type Limiter struct {
	limiter.Limit
	Redis
	// Options belong to a plug-in type.
	Options json.RawMessage `json:"options,omitempty"`
}

// writtenLimit has the keys rate and burst of one block.
type writtenLimit struct{ rate, burst float64 }

var rateType = keys.Number(MinRate, MaxRate)

func (l *writtenLimit) burstKey(about string) keys.Key {
	// BufferBridge MQ raised a burst that was too small, so existing files may have a burst of 0.
	return keys.Optional(&l.burst, "burst", keys.Number(0, MaxRate), about).IfEmpty("the default burst applies")
}

const aboutBurst = "Lets that many go at once, on top of the rate."

func strictKey(byDefault string) keys.Key {
	return keys.ByHand("strict", keys.Bool, "Makes the rate the most in any second.").ByDefault(byDefault)
}

func (l *writtenLimit) limit(strict keys.Value, strictWithoutBurst bool) limiter.Limit {
	rate := cmp.Or(l.rate, 1) // It is 0 only after an error.
	limit := LooseLimit(rate)
	if keys.Bool.Or(strictWithoutBurst && l.burst == 0).Read(strict) {
		limit = limiter.PerSecond(rate)
	}
	limit.Burst = max(cmp.Or(l.burst, limit.Burst), 1)
	return limit
}

// LooseLimit is the limit that is not strict and has no burst of its own.
func LooseLimit(rate float64) limiter.Limit { return limiter.Limit{Rate: rate, Burst: max(rate, 1)} }

// limiterReader reads a window's limit. The keys rate and burst may be in the window itself, or in its
// rate_limiter_config.
type limiterReader struct {
	*windowsReader
	w        *Window
	window   *keys.Block
	inWindow writtenLimit
}

func (r *windowsReader) rateKeys(w *Window) keys.Set {
	l := &limiterReader{windowsReader: r, w: w}
	return keys.Set{
		keys.Optional(&l.inWindow.rate, "rate", rateType, "The most messages in any second, over all lanes and workers. It may have a fraction.").ByDefault("no limit"),
		l.inWindow.burstKey(aboutBurst),
		keys.Optional(&w.LimiterType, "rate_limiter_type", keys.Choice(withPlugins(r.catalog.Limiters, LimiterLocal, LimiterRedis)...),
			"`local` gives each lane a share of the rate. With `redis`, the lanes share one bucket.").IfEmpty("the limiter is local"),
		keys.ByHand("rate_limiter_config", l.block(), "The limiter's settings, as a block or as JSON in a string."),
		keys.Check(l.read),
	}
}

func givesLimit(b *keys.Block) bool { return b.Get("rate").Given() || b.Get("burst").Given() }

func (r *limiterReader) read(window *keys.Block) {
	r.window = window
	v := window.Get("rate_limiter_config")
	switch {
	case !v.Given() && givesLimit(window):
		r.w.Limiter = r.block().Read(v.WithNode(&yaml.Node{Kind: yaml.MappingNode})) // Each of its other keys has a default.
	case !v.Given() && r.w.Enable && !r.hasBudget && !r.target.facts().Relays:
		window.Get("rate").Warn("is not given, so the window has no limit; for one, add rate: 100")
	case v.Given() && v.Absent():
		v.Fail("is empty: give it a rate, or remove the key for a window with no limit")
	default:
		r.w.Limiter = r.block().Read(v)
	}
}

func (r *limiterReader) block() keys.Type[*Limiter] {
	return keys.Pointer(keys.BlockOf(r.keys).OrJSON(`{"rate": 100, "burst": 200}`))
}

func (r *limiterReader) keys(l *Limiter) keys.Set {
	var own writtenLimit
	readLimit := func(b *keys.Block) {
		switch {
		case !givesLimit(r.window):
			requireRate(b)
			l.Limit = own.limit(b.Get("strict"), false) // In BufferBridge MQ's block, the burst is the rate by default.
		case givesLimit(b):
			b.Fail("give rate and burst in the window or in this block, not in both")
		default:
			requireRate(r.window)
			l.Limit = r.inWindow.limit(b.Get("strict"), true)
		}
	}
	redis := slices.Concat(keys.Set{
		onErrorKey(&l.OnError, "`local` uses the lane's share, and `allow` has no limit."),
		keys.ByHand("script_path", keys.Text, "A Lua file, in place of the built-in script."),
		keys.ByHand("script", keys.Text, "The text of such a script."),
		keys.Check(func(b *keys.Block) { l.Script = r.readScript(b) }),
	}, r.redisKeys(&l.Redis, RedisOwner(r.w.ID)))
	warnOfNoEffect := func(v keys.Value) {
		if r.w.LimiterType != "" {
			v.Redacted().Warn("has no effect unless rate_limiter_type is redis")
		}
	}
	return slices.Concat(keys.Set{
		keys.Optional(&own.rate, "rate", rateType, "In place of the window's."),
		own.burstKey("In place of the window's.").ByDefault("the rate"),
		strictKey("`true` for a window's own `rate` with no `burst`"),
		keys.Check(readLimit),
		keys.Optional(new(string), "bucket_key", keys.Anything("", warnOfBucketKey), "").Unlisted(),
		keys.Options(&l.Options, func() keys.OptionsCheck { return r.catalog.Limiters[r.w.LimiterType] }, "For a limiter that is a plug-in."),
	}, redis.When(func() bool { return r.w.LimiterType == LimiterRedis }, warnOfNoEffect))
}

// requireRate leaves a blank rate alone, which has been reported as no number.
func requireRate(b *keys.Block) {
	if b.Get("rate").Absent() {
		b.Require("rate", "100")
	}
}

func warnOfBucketKey(v keys.Value) string {
	v.Warn("has no effect: the bucket is always <scheduler>:<window id>")
	return ""
}

// readScript returns the text of a custom Lua script, from the key script or from the file at script_path.
func (r *reader) readScript(b *keys.Block) string {
	source, path := b.Get("script").Redacted(), b.Get("script_path")
	script := source.Verbatim()
	name := path.Text()
	switch {
	case name == "":
	case script != "":
		path.Fail("give this or script, not both")
	case r.files == nil:
		path.Fail("a worker reads no files: put the script's text in the key script, as `bufferbridge render` does")
	default:
		_, text, err := r.files.Find(path)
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

// UsesRedis reports whether the window's token bucket is in Redis.
func (w *Window) UsesRedis() bool { return w.Limiter != nil && w.LimiterType == LimiterRedis }

// LacksRedis reports whether an opening can come in which the lanes have no Redis to agree through.
func (s *Scheduler) LacksRedis() bool {
	return s.Budget == nil && slices.ContainsFunc(s.Windows, func(w Window) bool { return w.Enable && !w.UsesRedis() })
}

// Limit returns the window's limit, or nil if it has none.
func (w *Window) Limit() *limiter.Limit {
	if w.Limiter == nil {
		return nil
	}
	return &w.Limiter.Limit
}

// LimitAt returns the window's limit at another rate. The burst is scaled with the rate, so that an evenly paced window
// stays evenly paced. It is at most one second of the rate, and at least 1. With a strict limit, or none, the result is
// strict.
func (w *Window) LimitAt(rate float64) limiter.Limit {
	own := w.Limit()
	if own == nil || own.Strict {
		return limiter.PerSecond(rate)
	}
	seconds := min(own.Burst/own.Rate, 1)
	return limiter.Limit{Rate: rate, Burst: max(math.Round(rate*seconds), 1)}
}
