package demo

import (
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/webhook"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// api plays a vendor's API. While it is struggling, it answers 429 to what comes too fast.
type api struct {
	url    string
	server *http.Server
	bucket limiter.Local

	mu         sync.Mutex
	struggling bool
	// copies counts the requests that it has taken, by their message's id.
	copies map[string]int
	// taken and throttled have the time of each request.
	taken, throttled []time.Time
}

func startAPI() (*api, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	a := &api{url: "http://" + listener.Addr().String() + "/orders", copies: make(map[string]int)}
	a.server = &http.Server{Handler: a, ReadHeaderTimeout: time.Second}
	go func() { _ = a.server.Serve(listener) }()
	return a, nil
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	grant, _ := a.bucket.Take(r.Context(), limiter.Limit{Rate: slowSpeed, Burst: slowSpeed / 2}, 1) // A local limiter never fails.
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.struggling && grant.Tokens == 0 {
		a.throttled = append(a.throttled, time.Now())
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	a.taken = append(a.taken, time.Now())
	a.copies[r.Header.Get(webhook.SourceIDHeader)]++
}

func (a *api) setStruggling(struggling bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.struggling = struggling
}

func (a *api) copiesOf(id string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.copies[id]
}

// between counts the requests that were taken and throttled in a span of time.
func (a *api) between(from, to time.Time) (taken, throttled int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	count := func(times []time.Time) (n int) {
		for _, at := range times {
			if !at.Before(from) && at.Before(to) {
				n++
			}
		}
		return n
	}
	return count(a.taken), count(a.throttled)
}
