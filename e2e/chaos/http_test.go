package chaos

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func newHTTPTrial(t *testing.T) (*trial, *testenv.Endpoint) {
	t.Helper()
	tr := newTrial(t)
	tr.Env = append(tr.Env, "BUFFERBRIDGE_ALLOW_HTTP=127.0.0.1")
	return tr, testenv.StartEndpoint(t)
}

func (tr *trial) requireNoDeadLetters() {
	tr.t.Helper()
	for _, f := range tr.flows {
		require.Zero(tr.t, tr.AwaitOf(f.scheduler, "it tells its counts", rig.Prepared).Counts.DeadLettered, f.name)
	}
}

func answering(status int, header ...string) testenv.Script {
	return func(w http.ResponseWriter, r *http.Request, _ func()) {
		if r.URL.Path == "/login" {
			return // A client that follows the redirect takes this 200 for a confirmation.
		}
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
	}
}

// startIssuer runs a token endpoint. Its tokens claim to last an hour, but only the latest generation is valid.
func startIssuer(t *testing.T, generation *atomic.Int64) (url string) {
	t.Helper()
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, generation.Load())
	}))
	t.Cleanup(issuer.Close)
	return issuer.URL
}

func TestHTTPEndpointFailsInEveryWay(t *testing.T) {
	t.Parallel()
	tr, endpoint := newHTTPTrial(t)
	tr.Env = append(tr.Env, "BUFFERBRIDGE_CLIENT_SECRET=development-only")
	var generation, requests atomic.Int64
	oauth := fmt.Sprintf(`oauth2: {token_url: %q, client_id: bridge, client_secret_ref: "env:BUFFERBRIDGE_CLIENT_SECRET"}`, startIssuer(t, &generation))
	for name, from := range map[string]testenv.System{"rocketmq": tr.cluster, "kafka": testenv.Kafka(t), "nsq": testenv.StartNSQ(t, 1)} {
		f := tr.add(load{name: name, from: from, to: endpoint, fifo: name != "nsq", lanes: 2, rate: 100, lasts: time.Minute})
		f.TargetKeys = oauth
		f.TopLevel += "\nmax_attempts: 2\ndead_letter_topic: " + from.Topic(t, false)
	}
	tr.open()

	cutEveryTenth := func(_ http.ResponseWriter, _ *http.Request, store func()) {
		store()
		if requests.Add(1)%10 == 0 {
			panic(http.ErrAbortHandler)
		}
	}
	expireToken := func() {
		valid := fmt.Sprint("Bearer token-", generation.Add(1))
		endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
			if r.Header.Get("Authorization") == valid {
				store()
			} else {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
	}
	follow := func(script testenv.Script) func() { return func() { endpoint.Follow(script) } }
	for _, fault := range []struct {
		name       string
		begin, end func()
	}{
		{"killed", endpoint.Kill, func() { endpoint.Start(t) }},
		{"cutting connections", follow(cutEveryTenth), follow(nil)},
		{"redirecting", follow(answering(http.StatusFound, "Location", "/login")), follow(nil)},
		{"answering 500", follow(answering(http.StatusInternalServerError)), follow(nil)},
		{"expiring its token", expireToken, func() {}}, // The lanes must recover by themselves.
		{"throttling", follow(answering(http.StatusTooManyRequests, "Retry-After", "3")), follow(nil)},
	} {
		fault.begin()
		began := time.Now()
		for _, f := range tr.flows {
			tr.AwaitOf(f.scheduler, "it tells of the endpoint "+fault.name, func(s status.Scheduler) bool {
				return s.LastError != nil && s.LastError.At.After(began)
			})
		}
		sleepUntil(began.Add(5 * time.Second))
		fault.end()
		ended := time.Now()
		for _, f := range tr.flows {
			f.AwaitMore()
		}
		tr.within(fault.name+": all flow again after", time.Since(ended), 10*time.Second)
	}
	tr.judge(2 * time.Second)
	tr.requireNoDeadLetters()
}

// Each answer takes longer than RocketMQ's invisible time. The endpoint goes on working when its client has died.
func TestHTTPEndpointSlow(t *testing.T) {
	t.Parallel()
	const maxInFlight, delay = 30, rig.Invisible + 3*time.Second
	tr, endpoint := newHTTPTrial(t)
	f := tr.add(load{name: "shared", from: tr.cluster, to: endpoint, lanes: 3, rate: 200, lasts: 25 * time.Second})
	f.TargetKeys = fmt.Sprintf("max_in_flight: %d, timeout: 20s", maxInFlight)
	tr.open()

	endpoint.Follow(func(_ http.ResponseWriter, _ *http.Request, store func()) {
		time.Sleep(delay)
		store()
	})
	began := time.Now()
	tr.AwaitOf(f.scheduler, "max_in_flight is the limit", func(s status.Scheduler) bool { return s.CappedByMaxInFlight })
	victim := tr.hostOf(f)
	sleepUntil(began.Add(2*delay + time.Second)) // Its third round of requests has just begun.
	tr.lose(victim)
	victim.Kill()
	tr.hire()
	time.Sleep(2 * delay)
	endpoint.Follow(nil)

	duplicates := tr.judge(time.Second)
	require.Equal(t, maxInFlight, endpoint.Peak(f.Target))
	require.LessOrEqual(t, duplicates, maxInFlight, "only the dead worker's requests may come again")
	tr.note("most requests at once", "%d of %[1]d", maxInFlight)
	tr.requireNoDeadLetters()
}

func TestHTTPThroughNginx(t *testing.T) {
	t.Parallel()
	tr, endpoint := newHTTPTrial(t)
	f := tr.add(load{name: "shared", from: tr.cluster, to: endpoint, lanes: 3, rate: 1000, lasts: 10 * time.Second})
	nginx := testenv.StartNginx(t, endpoint, int(f.limit.Rate/5), "1")
	tr.open()

	tr.AwaitOf(f.scheduler, "it has slowed down", func(s status.Scheduler) bool { return s.SlowedRate > 0 })
	time.Sleep(20 * time.Second)
	nginx.Kill()
	time.Sleep(5 * time.Second)
	nginx.Start(t)
	back := time.Now()

	tr.judge(100 * time.Millisecond)
	tr.within("back after", f.resumedAfter(back), 10*time.Second)
	answers := nginx.Answers(t, time.Hour)
	throttled := float64(answers[http.StatusTooManyRequests]) / float64(answers[http.StatusTooManyRequests]+answers[http.StatusOK])
	tr.expect("requests answered 429", fmt.Sprintf("%.1f%%", 100*throttled), "< 5%", throttled < 0.05)
	tr.requireNoDeadLetters()
}

// One message in a hundred always gets 500. Only the dead-letter topic is set.
func TestHTTPPoison(t *testing.T) {
	t.Parallel()
	tr, endpoint := newHTTPTrial(t)
	vendor := &testenv.Vendor{Judge: func(r *http.Request) *testenv.Answer {
		if r.Header.Get(webhook.TagHeader) == "poison" {
			return &testenv.Answer{Status: http.StatusInternalServerError, Body: `{"error":"NullPointerException"}`}
		}
		return nil
	}}
	endpoint.Follow(vendor.Script)
	lastPoison := 1500
	if *full {
		lastPoison *= 4
	}
	deadLetters, poisoned := make(map[*flow]string), make(map[*flow]int)
	for name, from := range map[string]testenv.System{"rocketmq": tr.cluster, "kafka": testenv.Kafka(t), "nsq": testenv.StartNSQ(t, 1)} {
		// The last third is good, since a bad message that too few others follow is rightly held.
		poison := func(i int, m *testenv.Stored) {
			if i%100 == 5 && i < lastPoison {
				m.Tag = "poison"
			}
		}
		f := tr.add(load{name: name, from: from, to: endpoint, fifo: name != "nsq", lanes: 1, rate: 200, lasts: 45 * time.Second, edit: poison})
		deadLetters[f] = from.Topic(t, false)
		from.Count(t, deadLetters[f]) // On NSQ, this starts the consumer that records arrivals.
		f.TopLevel += "\ndead_letter_topic: " + deadLetters[f]
		all := len(f.published)
		f.published = slices.DeleteFunc(f.published, func(m testenv.Stored) bool { return m.Tag == "poison" })
		poisoned[f] = all - len(f.published)
	}
	tr.open()

	tr.judge(0)
	for _, f := range tr.flows {
		testenv.Eventually(t, f.name+" has its dead letters", func() bool { return f.From.Count(t, deadLetters[f]) >= poisoned[f] })
		require.Equal(t, poisoned[f], f.From.Count(t, deadLetters[f]), f.name)
	}
}

// The vendor's balance runs out, and it says so inside a 200. No rule tells the scheduler how to read that.
func TestHTTPFailureInsideA200(t *testing.T) {
	t.Parallel()
	tr, endpoint := newHTTPTrial(t)
	vendor := new(testenv.Vendor)
	endpoint.Follow(vendor.Script)
	for name, from := range map[string]testenv.System{"rocketmq": tr.cluster, "kafka": testenv.Kafka(t), "nsq": testenv.StartNSQ(t, 1)} {
		f := tr.add(load{name: name, from: from, to: endpoint, fifo: name != "nsq", lanes: 2, rate: 100, lasts: 30 * time.Second})
		f.TopLevel += "\ndead_letter_topic: " + from.Topic(t, false)
	}
	tr.open()

	vendor.SetBalance(0)
	began := time.Now()
	for _, f := range tr.flows {
		tr.AwaitOf(f.scheduler, "it asks for a rule", func(s status.Scheduler) bool {
			return s.LastError != nil && strings.Contains(s.LastError.Message, "success_if")
		})
	}
	sleepUntil(began.Add(20 * time.Second))
	vendor.SetBalance(math.MaxInt)
	paid := time.Now()

	tr.judge(0)
	for _, f := range tr.flows {
		tr.within(f.name+": flows again after", f.resumedAfter(paid), 30*time.Second)
	}
	tr.requireNoDeadLetters()
}
