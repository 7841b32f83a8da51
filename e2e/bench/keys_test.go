package bench

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const million = 1_000_000

// tenantsAPI keeps the times at which it has taken each tenant's messages. It throttles, denies or delays the tenants
// of those names.
type tenantsAPI struct {
	url string

	mu    sync.Mutex
	taken map[string][]time.Time
}

func startTenantsAPI(b *testing.B) *tenantsAPI {
	api := &tenantsAPI{taken: make(map[string][]time.Time)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		tenant := r.Header.Get("Bufferbridge-Tag")
		switch tenant {
		case "throttled":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case "revoked":
			w.WriteHeader(http.StatusUnauthorized)
		case "slow":
			time.Sleep(8 * time.Second)
		default:
			api.mu.Lock()
			defer api.mu.Unlock()
			api.taken[tenant] = append(api.taken[tenant], time.Now())
		}
	}))
	b.Cleanup(server.Close)
	api.url = server.URL
	return api
}

// between returns the times of a tenant within a span.
func (api *tenantsAPI) between(tenant string, from, until time.Time) []time.Time {
	api.mu.Lock()
	defer api.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(api.taken[tenant]), func(at time.Time) bool { return at.Before(from) || !at.Before(until) })
}

// await returns when a tenant's message of that index was taken.
func (api *tenantsAPI) await(b *testing.B, tenant string, index int) time.Time {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		api.mu.Lock()
		taken := api.taken[tenant]
		api.mu.Unlock()
		if len(taken) > index {
			return taken[index]
		}
	}
	b.Fatalf("gave up waiting for %s", tenant)
	return time.Time{}
}

func allDayAt(rate int) string {
	return fmt.Sprintf(`{id: 1, start: "00:00", end: "24:00", rate: %d}`, rate)
}

func onEachDatabase(b *testing.B, run func(b *testing.B, newSite func() *rig.Site)) {
	for _, postgres := range []bool{false, true} {
		b.Run(databases[postgres], func(b *testing.B) { run(b, func() *rig.Site { return storeSite(b, postgres) }) })
	}
}

// fillPaused starts `run`, posts n messages of 200 bytes whose tags are their tenants, and resumes it.
func fillPaused(b *testing.B, s *rig.Site, n int, tenant func(i int) string) *rig.Process {
	process := s.Serving("--paused")
	s.Await("it is paused", rig.In(workflows.StatePaused))
	s.Await("it is prepared", rig.Prepared)
	for first := 0; first < n; first += 1000 {
		var batch strings.Builder
		for i := first; i < min(first+1000, n); i++ {
			fmt.Fprintf(&batch, "{\"tag\": %q, \"body\": %q}\n", tenant(i), kibBody[:200])
		}
		answer := s.Call(http.MethodPost, "/batch", batch.String())
		require.Equal(b, http.StatusAccepted, answer.Status, answer.Error)
	}
	syscall.Sync()
	s.Do("resume", s.Name)
	return process
}

func BenchmarkKeysBehindAMillion(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, newSite func() *rig.Site) {
		s, api := newSite(), startTenantsAPI(b)
		s.SaveStore(api.url, allDayAt(100), "per_key: {field: message.tag}")
		defer fillPaused(b, s, million, func(int) string { return "importer" }).Kill()
		api.await(b, "importer", 200)
		posted := 0
		// p99 posts other keys' messages, one at a time, for as long as more says.
		p99 := func(more func(n int) bool) time.Duration {
			var delays []time.Duration
			for ; more(len(delays)); posted++ {
				time.Sleep(time.Duration(posted%23) * time.Millisecond)
				began, tenant := time.Now(), fmt.Sprint("other", posted)
				s.Post("one change", "Bufferbridge-Tag", tenant)
				delays = append(delays, api.await(b, tenant, 0).Sub(began))
			}
			return judge.Quantile(delays, 0.99)
		}
		under(b, "another key's message, p99", p99(func(n int) bool { return n < 300 }), 250*time.Millisecond)

		began := time.Now()
		cancel := s.Launch(s.Command(b.Context(), s.Binary, "cancel", s.Name, "--key", "importer", "--yes"))
		meanwhile := p99(func(int) bool {
			require.NotContains(b, cancel.Log(), "bufferbridge:")
			return !strings.Contains(cancel.Log(), "messages cancelled")
		})
		took := time.Since(began)
		sent := api.between("importer", began, time.Now())
		under(b, "cancelling a million: from the command's start to the last send", sent[len(sent)-1].Sub(began), time.Second)
		under(b, "cancelling a million: another key's message meanwhile, p99", meanwhile, 250*time.Millisecond)
		note(b, "cancelling a million: until all are removed", "%s", took.Round(time.Second))
	})
}

// On PostgreSQL there are three lanes.
func BenchmarkKeysShares(b *testing.B) {
	const span = 20 * time.Second
	onEachDatabase(b, func(b *testing.B, newSite func() *rig.Site) {
		// run returns how many messages a second each tenant has had, and the most that any has had in one second.
		run := func(rate int, perKey string, tenants []string) (rates map[string]float64, busiest map[string]int) {
			s, api := newSite(), startTenantsAPI(b)
			s.SaveStore(api.url, allDayAt(rate), "per_key: {field: message.tag, "+perKey+"}", fmt.Sprint("lanes: ", 1+2*strings.Count(s.StoreKeys, "url_ref")))
			defer fillPaused(b, s, 90*rate, func(i int) string { return tenants[i%len(tenants)] }).Kill()
			from := api.await(b, tenants[len(tenants)-1], 0).Add(3 * time.Second)
			sleepUntil(from.Add(span))
			rates, busiest = make(map[string]float64), make(map[string]int)
			for _, tenant := range tenants {
				times := api.between(tenant, from, from.Add(span))
				rates[tenant], busiest[tenant] = float64(len(times))/span.Seconds(), judge.Busiest(times, time.Second)
				rates[""] += rates[tenant]
			}
			return rates, busiest
		}

		hundred := make([]string, 100)
		for i := range hundred {
			hundred[i] = fmt.Sprint("tenant", i)
		}
		well, _ := run(500, "", hundred)
		sick, _ := run(500, "", append([]string{"throttled", "revoked", "slow"}, hundred[3:]...))
		rig.Record(b, rig.Figure{
			Measure: "97 keys beside three sick ones, against 100 well ones", Value: fmt.Sprintf("%.1f against %.1f msg/s: %.1f%%", sick[""], well[""], 100*sick[""]/well[""]),
			Target: "≥ 98%", Met: sick[""] >= 0.98*well[""],
		})

		rates, busiest := run(500, "overrides: {three: {weight: 3}, half: {weight: 0.5}, capped: {rate: 50, weight: 10}}", []string{"three", "half", "capped", "one"})
		off := max(math.Abs(rates["three"]/rates["one"]/3-1), math.Abs(rates["half"]/rates["one"]/0.5-1))
		rig.Record(b, rig.Figure{Measure: "weights of 3, 1 and 0.5: the worst is off by", Value: fmt.Sprintf("%.2f%%", 100*off), Target: "≤ 2%", Met: off <= 0.02})
		rig.Record(b, rig.Figure{
			Measure: "a key with a rate of 50", Value: fmt.Sprintf("%.1f msg/s, and %d in its busiest second", rates["capped"], busiest["capped"]),
			Target: "≤ 50", Met: busiest["capped"] <= 50,
		})
	})
}

func BenchmarkKeysAMillion(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, newSite func() *rig.Site) {
		run := func(keys int) (rate, megabytes float64) {
			s, endpoint := newSite(), startCounter(b)
			s.SaveStore(endpoint.url, rig.Always, "per_key: {field: message.tag}")
			process := fillPaused(b, s, million, func(i int) string { return fmt.Sprint("tenant", i%keys) })
			defer process.Kill()
			return endpoint.rate(b), float64(process.Usage().PeakMemory) / 1e6
		}
		fewRate, fewMemory := run(10)
		manyRate, manyMemory := run(million)
		recordRatio(b, "a million keys against ten", manyRate, fewRate, 0.8)
		rig.Record(b, rig.Figure{
			Measure: "peak memory, likewise", Value: fmt.Sprintf("%.0f against %.0f MB", manyMemory, fewMemory),
			Target: "no more, within 5%", Met: manyMemory <= 1.05*fewMemory,
		})
	})
}
