package config

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// PerKey makes the values of a field, such as tenants, take turns.
type PerKey struct {
	Field string `json:"field"`
	KeyTerms
	// Overrides is indexed by KeyDigest, because a config is stored in Temporal and a key is personal data. Each entry has
	// what it inherits filled in.
	Overrides map[string]KeyTerms `json:"overrides,omitempty"`
}

// KeyTerms are what one key is allowed. A limit of 0 is no limit.
type KeyTerms struct {
	Rate        float64 `json:"rate,omitempty"`
	Burst       float64 `json:"burst,omitempty"`
	MaxInFlight int64   `json:"max_in_flight,omitempty"`
	MaxWaiting  int64   `json:"max_waiting,omitempty"`
	Weight      float64 `json:"weight"`
	Ordered     bool    `json:"ordered"`
}

// For returns the terms of a key. The PerKey may be nil.
func (p *PerKey) For(key string) KeyTerms {
	if p == nil {
		return KeyTerms{Weight: 1}
	}
	if len(p.Overrides) == 0 {
		return p.KeyTerms
	}
	return cmp.Or(p.Overrides[KeyDigest(key)], p.KeyTerms)
}

// Limit means what a window's rate and burst do. It needs a Rate.
func (t KeyTerms) Limit() limiter.Limit {
	if t.Burst == 0 {
		return limiter.PerSecond(t.Rate)
	}
	return limiter.Limit{Rate: t.Rate, Burst: t.Burst}
}

var isKeyDigest = regexp.MustCompile(`^sha256:[0-9a-f]{32}$`).MatchString

// KeyDigest returns what stands for a key where that must not be written. A digest stands for itself.
func KeyDigest(key string) string {
	if strings.HasPrefix(key, "sha256:") && isKeyDigest(key) {
		return key
	}
	return "sha256:" + broker.KeyDigest(key)[:32]
}

// needsStore refuses a block on any buffer but the store.
func (r *reader) needsStore(b *keys.Block) {
	if r.buffer.settings != nil && !r.buffer.SharesOut {
		b.Fail("a buffer of type %s is read in its own order, so this needs a source of type store. "+
			"Have a second scheduler feed that: `bufferbridge init --source kafka --via-store` writes such a pair", r.buffer.typeName)
	}
}

func (r *reader) perKeyKeys(p *PerKey) keys.Set {
	terms := keys.BlockOf(func(t *KeyTerms) keys.Set { return t.keys(p.KeyTerms) })
	overrides := keys.Map(keys.MaxKeys, "keys", terms, func(key string, v keys.Value) (string, KeyTerms) {
		if v.Absent() {
			v.Fail("has no value: write what differs, such as {rate: 50}")
		}
		return KeyDigest(key), terms.Read(v)
	})
	set := keys.Set{keys.Required(&p.Field, "field", FieldType, "body.tenant", "Where a message has its key. Messages without it share one key.")}
	return append(append(set, p.keys(KeyTerms{Weight: 1})...),
		keys.Optional(&p.Overrides, "overrides", overrides, "Other terms for single keys. What an entry leaves out stays as above."),
		keys.Check(r.needsStore),
	)
}

func (t *KeyTerms) keys(usual KeyTerms) keys.Set {
	const unlimited = "no limit"
	count := keys.Integer[int64](1, MaxMessages)
	return keys.Set{
		keys.Optional(&t.Rate, "rate", rateType.Or(usual.Rate), "The most messages of one key in any second.").ByDefault(unlimited),
		keys.Optional(&t.Burst, "burst", keys.Number(1, MaxRate).Or(usual.Burst), aboutBurst).ByDefault("none"),
		keys.Optional(&t.MaxInFlight, "max_in_flight", count.Or(usual.MaxInFlight), "The most messages of one key that are being sent.").ByDefault(unlimited),
		keys.Optional(&t.MaxWaiting, "max_waiting", count.Or(usual.MaxWaiting), "At this many, the ingress answers 429 for the key.").ByDefault(unlimited),
		keys.Optional(&t.Weight, "weight", keys.Number(0.01, 1000).Or(usual.Weight), "The key's share of the turns.").ByDefault("1"),
		keys.Optional(&t.Ordered, "ordered", keys.Bool.Or(usual.Ordered), "Sends a key's messages one at a time, in order."),
		keys.Check(func(b *keys.Block) {
			if t.Burst > 0 && b.Get("rate").Absent() && usual.Rate == 0 {
				b.Get("burst").Fail("needs a rate beside it")
			}
		}),
	}.Shared("per_key, and each of its overrides")
}
