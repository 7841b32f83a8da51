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

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

const (
	maxBackpressure = 8
	maxQueryBytes   = 4096
	maxHeaderRefs   = 16
	// The bounds of a query's max keep the law's arithmetic finite.
	leastMax, mostMax = 1e-9, 1e18
)

// readBackpressure reads the list of entries. The ends, the windows and the budget must have been read already.
func (r schedulerReader) readBackpressure(list Value, s *Scheduler) []Backpressure {
	var entries []Backpressure
	for _, item := range list.List(maxBackpressure) {
		b := item.Block()
		if b == nil {
			continue
		}
		typeName := b.Require("type", "lag")
		entry := Backpressure{
			Type:    Choice(typeName, BackpressureLag, BackpressurePrometheus, BackpressureHealth),
			OnError: Choice(b.Get("on_error"), OnErrorHold, OnErrorAllow),
			Observe: b.Get("observe").Bool(false),
		}
		if typeName.Absent() || entry.Type == "" {
			continue // Without a type, the other keys have no meaning.
		}
		switch entry.Type {
		case BackpressureLag:
			r.readLag(b, &entry, s)
		case BackpressurePrometheus:
			readEndpoint(b, &entry)
			readQuery(b, &entry, s)
		case BackpressureHealth:
			readEndpoint(b, &entry)
		}
		b.Done()
		entries = append(entries, entry)
	}
	return entries
}

func (r schedulerReader) readLag(b *Block, entry *Backpressure, s *Scheduler) {
	entry.Max = float64(b.Require("max", "5000").Integer(1, MaxMessages, 1))
	group := b.Require("group", "orders-db")
	_, target := s.Ends()
	switch {
	case target != nil && r.catalog.TargetTypes[target.Type].ReadLagGroup != nil:
		entry.Group = r.catalog.TargetTypes[target.Type].ReadLagGroup(group, s)
	case target != nil || s.Type != TypeRocketMQ:
		b.Get("type").Fail("this type of target has no consumer group whose lag can be read: use the type prometheus or health")
	}
}

// readEndpoint reads the keys for calling a URL.
func readEndpoint(b *Block, entry *Backpressure) {
	entry.TLS = b.Get("tls").TLS()
	entry.URL, entry.URLRef = ReadURL(b, "http://prometheus:9090", entry.TLS != nil)
	headers := b.Get("header_refs").Block()
	if headers == nil {
		return
	}
	defer headers.Done()
	if len(headers.Keys()) > maxHeaderRefs {
		headers.Fail("has %d headers, and the limit is %d", len(headers.Keys()), maxHeaderRefs)
	}
	for _, name := range headers.Keys() {
		v := headers.Require(strings.ToLower(name), "env:BUFFERBRIDGE_TOKEN").Redacted()
		if !httpguts.ValidHeaderFieldName(name) {
			v.Fail("is not the name of an HTTP header")
		}
		if entry.HeaderRefs == nil {
			entry.HeaderRefs = make(map[string]secret.Ref)
		}
		entry.HeaderRefs[http.CanonicalHeaderKey(name)] = v.SecretRef()
	}
}

// LooksSecret matches the names of headers and of query parameters that usually carry a credential.
var LooksSecret = regexp.MustCompile(`(?i)authorization|cookie|token|secret|password|signature|api.?key`)

// LooksLikeRef matches a reference to a secret that was put under a key for plain text.
var LooksLikeRef = regexp.MustCompile(`^(env|file):`)

// ReadURL reads the keys url and url_ref, of which a block must have one. It never quotes the URL in a problem, since
// it may be a secret that was put under the wrong key.
func ReadURL(b *Block, example string, hasTLS bool) (string, secret.Ref) {
	v := b.Get("url").Redacted()
	text, ref := v.Text(), b.Get("url_ref").SecretRef()
	if (text == "") == (ref == "") {
		v.Fail("give one of url, such as %s, and url_ref, for a URL that is a secret", example)
	}
	v.NamesURL(text, ref)
	if text == "" {
		return "", ref
	}
	endpoint, err := egress.ParseURL(text)
	switch {
	case LooksLikeRef.MatchString(text):
		v.Fail("is a reference to a secret: move it to url_ref")
	case err != nil:
		v.Fail("%v", err)
	case hasTLS && endpoint.Scheme == "http":
		v.Fail("begins with http://, so the key tls would have no effect: write https://, or remove tls")
	case LooksSecret.MatchString(endpoint.RawQuery):
		v.Warn("seems to have a credential in its query, and Temporal stores it in the clear: use url_ref")
	case endpoint.Fragment != "":
		v.Warn("has a #, and what follows that is never sent: if it is part of a value, write %23")
	}
	return text, ref
}

func readQuery(b *Block, entry *Backpressure, s *Scheduler) {
	query := b.Require("query", `'avg(db_cpu_usage)'`)
	entry.Query = strings.TrimSpace(query.verbatim())
	if len(entry.Query) > maxQueryBytes {
		query.Redacted().Fail("write a query of at most %d bytes", maxQueryBytes)
	}
	entry.Max = b.Require("max", "0.8").number(leastMax, mostMax, 1)
	entry.MinRate = b.Get("min_rate").number(MinRate, MaxRate, 0)
	entry.Delay = cmp.Or(b.Get("delay").Duration(time.Second, longestDelay), usualDelay(entry.Query))
	entry.MaxAge = cmp.Or(b.Get("max_age").Duration(time.Second, time.Hour), Duration(DefaultSampleAge))
	if i := slices.IndexFunc(s.Windows, func(w Window) bool { return w.Enable && w.Limiter == nil }); i >= 0 && s.Budget == nil {
		b.Get("type").Fail("steers between a trickle and the window's rate, and window %q has no rate: "+
			"add rate: 500", s.Windows[i].ID)
	}
}

const (
	usualScrapeInterval = 15 * time.Second
	longestDelay        = time.Hour
)

// queryRange matches the length of a range or a subquery in PromQL, such as the 1m of rate(x[1m]).
var queryRange = regexp.MustCompile(`\[\s*([0-9][0-9a-z]*)\s*[\]:]`)

// usualDelay returns how long a query takes to show a change in full: its longest range, and one scrape.
func usualDelay(query string) Duration {
	var longest time.Duration
	for _, match := range queryRange.FindAllStringSubmatch(query, -1) {
		length, _ := model.ParseDuration(match[1]) // A regular expression in a label can match too, and gives 0.
		longest = max(longest, min(time.Duration(length), longestDelay))
	}
	return Duration(min(longest+usualScrapeInterval, longestDelay))
}

// warnOfDefaultRedis tells of a Redis that the scheduler needs although no key of its config names one.
func warnOfDefaultRedis(v Value, s *Scheduler) {
	lacksRedis := func(w Window) bool { return w.Enable && !w.UsesRedis() }
	if s.SharesLagBound() && s.Budget == nil && slices.ContainsFunc(s.Windows, lacksRedis) {
		v.Warn("needs Redis to bound a lag over several lanes, and a window has no Redis limiter, so the workers' " +
			"--limiter_redis_address is used: give every window rate_limiter_type: redis, or set lanes: 1")
	}
}
