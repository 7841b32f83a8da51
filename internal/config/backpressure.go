package config

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/net/http/httpguts"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// BackpressureType is the type key of a backpressure entry.
type BackpressureType string

// The types of backpressure.
const (
	BackpressureLag        BackpressureType = "lag"
	BackpressurePrometheus BackpressureType = "prometheus"
	BackpressureHealth     BackpressureType = "health"
)

// Backpressure is one reading of the downstream that can lower the rate. Only the fields of its own Type are set.
type Backpressure struct {
	Type    BackpressureType `json:"type"`
	OnError OnError          `json:"on_error"`
	Observe bool             `json:"observe,omitempty"`
	Max     float64          `json:"max,omitempty"`
	Group   string           `json:"group,omitempty"`

	URL        string                `json:"url,omitempty"`
	URLRef     secret.Ref            `json:"url_ref,omitempty"`
	HeaderRefs map[string]secret.Ref `json:"header_refs,omitempty"`
	TLS        *secret.TLS           `json:"tls,omitempty"`

	Query   string        `json:"query,omitempty"`
	Delay   keys.Duration `json:"delay,omitempty"`
	MaxAge  keys.Duration `json:"max_age,omitempty"`
	MinRate float64       `json:"min_rate,omitempty"`
}

// DefaultSampleAge allows for one missed scrape at Prometheus's default interval.
const DefaultSampleAge = 2 * time.Minute

const (
	maxBackpressure     = 8
	maxQueryBytes       = 4096
	usualScrapeInterval = 15 * time.Second
	longestDelay        = time.Hour
)

func (r *reader) backpressure() keys.Type[[]Backpressure] {
	types := []BackpressureType{BackpressureLag, BackpressurePrometheus, BackpressureHealth}
	return keys.List(maxBackpressure, keys.ByType(types, BackpressureLag, func(entry *Backpressure, typeName BackpressureType) keys.Set {
		entry.Type = typeName
		common := keys.Set{
			keys.Optional(&entry.OnError, "on_error", keys.Choice(OnErrorHold, OnErrorAllow), "While there is no reading, `hold` sends nothing, and `allow` ignores the entry."),
			keys.Optional(&entry.Observe, "observe", keys.Bool, "Shows the rate that the entry would set, and has no effect."),
		}.Shared("any backpressure")
		switch typeName {
		case BackpressureLag:
			return slices.Concat(common, r.lagKeys(entry))
		case BackpressurePrometheus:
			return slices.Concat(common, entry.endpointKeys(), r.queryKeys(entry))
		default:
			return slices.Concat(common, entry.endpointKeys())
		}
	}))
}

func (r *reader) lagKeys(entry *Backpressure) keys.Set {
	whole := keys.Integer(1, MaxMessages)
	group := r.target.LagGroup
	if group.IsZero() {
		group = keys.Text
	}
	return keys.Set{
		keys.Required(&entry.Group, "group", group, "orders-db", "A consumer group, or channel, of the target."),
		keys.Required(&entry.Max, "max", keys.As(whole, func(v keys.Value) float64 { return float64(whole.Read(v)) }), "5000",
			"The most messages that the group may be behind."),
		keys.Check(func(b *keys.Block) {
			if r.target.LagGroup.IsZero() && (r.target.settings != nil || r.s.Type != BuiltInType) {
				b.Get("type").Fail("this type of target has no consumer group whose lag can be read: use the type prometheus or health")
			}
		}),
	}
}

func (b *Backpressure) endpointKeys() keys.Set {
	headers := keys.Map(16, "headers", keys.Secret, func(name string, v keys.Value) (string, secret.Ref) {
		ref := keys.Secret.Read(v)
		if !httpguts.ValidHeaderFieldName(name) {
			v.Redacted().Fail("is not the name of an HTTP header")
		} else if ref == "" {
			v.Fail("is missing: add a line such as %s: env:BUFFERBRIDGE_TOKEN", strings.ToLower(name))
		}
		return http.CanonicalHeaderKey(name), ref
	})
	return append(keys.Endpoint(&b.URL, &b.URLRef, &b.TLS, "http://prometheus:9090", "A health check, or Prometheus without `/api/v1/query`."),
		keys.Optional(&b.HeaderRefs, "header_refs", headers, "Headers whose values are secrets."),
	).Shared("a reading over HTTP")
}

func (r *reader) queryKeys(entry *Backpressure) keys.Set {
	const leastMax, mostMax = 1e-9, 1e18 // They keep the law's arithmetic finite.
	return keys.Set{
		keys.Required(&entry.Query, "query", keys.One("PromQL", readQuery), `'avg(db_cpu_usage)'`, "It must give one number, which rises with the rate."),
		keys.Required(&entry.Max, "max", keys.Number(leastMax, mostMax), "0.8", "What the number must stay under."),
		keys.Optional(&entry.MinRate, "min_rate", rateType, "A trickle that is always sent.").ByDefault("a hundredth of the window's rate"),
		keys.Optional(&entry.Delay, "delay", keys.Length(time.Second, longestDelay), "How long the number takes to show a change of the rate.").
			ByDefault("the query's longest range, plus " + usualScrapeInterval.String()),
		keys.Optional(&entry.MaxAge, "max_age", keys.Length(time.Second, time.Hour).Or(keys.Duration(DefaultSampleAge)), "An older sample is an error."),
		keys.Check(func(b *keys.Block) {
			entry.Delay = cmp.Or(entry.Delay, usualDelay(entry.Query))
			unlimited := slices.IndexFunc(r.s.Windows, func(w Window) bool { return w.Enable && w.Limiter == nil })
			if unlimited >= 0 && r.s.Budget == nil {
				b.Get("type").Fail("steers between a trickle and the window's rate, and window %q has no rate: "+
					"add rate: 500", r.s.Windows[unlimited].ID)
			}
		}),
	}
}

func readQuery(v keys.Value) string {
	query := strings.TrimSpace(v.Verbatim())
	if len(query) > maxQueryBytes {
		v.Redacted().Fail("write a query of at most %d bytes", maxQueryBytes)
	}
	return query
}

// queryRange matches the length of a range or a subquery in PromQL, such as the 1m of rate(x[1m]).
var queryRange = regexp.MustCompile(`\[\s*([0-9][0-9a-z]*)\s*[\]:]`)

// usualDelay returns how long a query takes to show a change in full: its longest range, and one scrape.
func usualDelay(query string) keys.Duration {
	var longest time.Duration
	for _, match := range queryRange.FindAllStringSubmatch(query, -1) {
		length, _ := model.ParseDuration(match[1]) // A regular expression in a label can match too, and gives 0.
		longest = max(longest, min(time.Duration(length), longestDelay))
	}
	return keys.Duration(min(longest+usualScrapeInterval, longestDelay))
}

// warnOfDefaultRedis tells of a Redis that the scheduler needs although no key of its config names one.
func (r *reader) warnOfDefaultRedis(top *keys.Block) {
	if r.s.SharesLagBound() && r.s.LacksRedis() {
		top.Get("backpressure").Warn("needs Redis to bound a lag over several lanes, and a window has no Redis limiter, so the workers' " +
			"--limiter_redis_address is used: give every window rate_limiter_type: redis, or set lanes: 1")
	}
}

// Digest changes when any key of the entry does.
func (b Backpressure) Digest() string { return (&Scheduler{Backpressure: []Backpressure{b}}).Digest() }

// EnforcesBackpressure reports whether some backpressure entry can lower the rate.
func (s *Scheduler) EnforcesBackpressure() bool {
	return slices.ContainsFunc(s.Backpressure, func(b Backpressure) bool { return !b.Observe })
}

// SharesLagBound reports whether several lanes must together keep a lag under its max.
func (s *Scheduler) SharesLagBound() bool {
	return s.Lanes > 1 && slices.ContainsFunc(s.Backpressure, func(b Backpressure) bool { return b.Type == BackpressureLag && !b.Observe })
}
