package apilimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func rulesOf(limits ...apilimit.Limit) apilimit.Rules {
	return apilimit.Rules{Configs: []apilimit.App{{ID: "app", Limits: limits}}}
}

func newLimiter(t *testing.T, store apilimit.Store, limits ...apilimit.Limit) *apilimit.Limiter {
	t.Helper()
	l, err := apilimit.New(rulesOf(limits...), apilimit.Options{Store: store})
	require.NoError(t, err)
	return l
}

// allowed makes n requests, and returns how many were.
func allowed(t *testing.T, l *apilimit.Limiter, url string, n int) (count int) {
	for range n {
		if l.Check(t.Context(), apilimit.Request{App: "app", URL: url}).Allowed() {
			count++
		}
	}
	return count
}

func TestMatching(t *testing.T) {
	var limits []apilimit.Limit
	for _, api := range []string{
		"/", "/shop", "/shop/cart/", "/shop/admin/audit", "/shop/{name:[a-z]+}/reviews", "/shop/{id}/reviews", "/item/{id}", "/v1.2/a.json",
		"/hex/{id}", "/hex/{n:[0-9a-f]+}", "/hex/{n:[0-9a-f]+}/deep", "/either/{x:a|b}", "/订单",
	} {
		limits = append(limits, apilimit.Limit{API: api, Limit: 1})
	}
	l := newLimiter(t, apilimit.InMemory(), limits...)
	for url, want := range map[string]string{
		"/": "/", "/other": "/", "/shops": "/", "/Shop": "/", "http://host": "/",
		"/shop": "/shop", "//shop//": "/shop", "/shop/7": "/shop", "/shop/tea/x": "/shop", "https://host:1/shop?a=/cart#b": "/shop", "/%73hop": "/shop", "/shop;a=1/cart;b": "/shop/cart/",
		"/shop/cart": "/shop/cart/", "/shop/cart/1/2": "/shop/cart/", "/shop/admin/audit": "/shop/admin/audit",
		"/shop/tea/reviews": "/shop/{name:[a-z]+}/reviews", "/shop/7/reviews": "/shop/{id}/reviews", "/shop/7a/reviews": "/shop",
		"/shop/admin/reviews": "/shop", // A literal leaves no way back.
		"/item/12":            "/item/{id}", "/item/12/x": "/item/{id}", "/item/x": "/", "/item/12%0A": "/", "/v1.2/a.json": "/v1.2/a.json",
		"/hex/12": "/hex/{id}", "/hex/1f": "/hex/{n:[0-9a-f]+}", "/hex/12/deep": "/hex/{n:[0-9a-f]+}/deep",
		"/either/b": "/either/{x:a|b}", "/either/ab": "/", "/%E8%AE%A2%E5%8D%95": "/订单",
	} {
		require.Equal(t, want, l.Look(t.Context(), apilimit.Request{App: "app", URL: url}).Limit.API, url)
	}
	for _, app := range []string{"", "App", "other"} {
		require.Equal(t, apilimit.Result{Outcome: apilimit.NoLimit}, l.Check(t.Context(), apilimit.Request{App: app, URL: "/shop"}))
	}
	for _, url := range []string{"", "*", "no url", "shop/cart", "mailto:x", "/%zz", "/a/../shop", "/a/%2e%2e/shop", "/" + strings.Repeat("a", 1<<20)} {
		result := l.Check(t.Context(), apilimit.Request{App: "app", URL: url})
		require.Equal(t, apilimit.InvalidURL, result.Outcome, "%.20s", url)
		require.Error(t, result.Err)
	}
}

func TestNoSecondBurstAtTheEdgeOfAUnit(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		l := newLimiter(t, apilimit.InMemory(), apilimit.Limit{API: "/second", Limit: 10}, apilimit.Limit{API: "/minute", Limit: 10, Unit: 60})
		for url, unit := range map[string]time.Duration{"/second": time.Second, "/minute": time.Minute} {
			require.Equal(t, 1, allowed(t, l, url, 1))
			for range 3 {
				time.Sleep(unit * 9 / 10)
				require.Equal(t, 9, allowed(t, l, url, 20))
				require.Equal(t, unit/10, l.Check(t.Context(), apilimit.Request{App: "app", URL: url}).RetryAfter)
				time.Sleep(unit / 10)
				require.Equal(t, 1, allowed(t, l, url, 20))
			}
		}
	})
}

func TestEachStore(t *testing.T) {
	t.Parallel()
	testenv.EachStore(t, func(t *testing.T, store apilimit.Store) {
		hourly := func(api string, n int) apilimit.Limit { return apilimit.Limit{API: api, Limit: n, Unit: 3600} }
		one, other := newLimiter(t, store, hourly("/a", 5), hourly("/a/b", 2)), newLimiter(t, store, hourly("/a", 5))
		require.Equal(t, 2, allowed(t, one, "/a/b/c", 3), "the deepest limit alone is charged")
		require.Equal(t, 3, allowed(t, one, "/a/1", 3))
		require.Equal(t, 2, allowed(t, other, "/a/2", 3), "limiters and paths share a count")

		require.NoError(t, one.Update(rulesOf(hourly("/a", 1), hourly("/a", 7))))
		require.Error(t, one.Update(rulesOf(hourly("/*", 99))))
		again := apilimit.Request{App: "app", URL: "/a", ID: "x"}
		results := one.CheckAll(t.Context(), []apilimit.Request{again, {App: "nobody", URL: "/a"}, again})
		require.Equal(t, apilimit.Result{Outcome: apilimit.WithinLimit, Limit: hourly("/a", 7), Count: 5, Repeated: true}, results[2])
		require.NoError(t, one.Forget(t.Context(), again))
		require.Equal(t, 2, allowed(t, one, "/a", 3), "a changed limit holds at once, with the old count")
	})
}

func TestMiddleware(t *testing.T) {
	serve := func(m apilimit.Middleware, url string) string {
		m.App = func(*http.Request) string { return "app" }
		recorder := httptest.NewRecorder()
		m.Wrap(http.NotFoundHandler()).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, url, nil))
		return fmt.Sprint(recorder.Code, " ", recorder.Header().Get("Retry-After"))
	}
	limits := []apilimit.Limit{{API: "/a", Limit: 1, Unit: 60}, {API: "/shut", Unit: 5}, {API: "/tried", Action: apilimit.Observe}}
	fakeclock.Test(t, func(t *testing.T) {
		m := apilimit.Middleware{Limiter: newLimiter(t, apilimit.InMemory(), limits...)}
		require.Equal(t, "404 ", serve(m, "/a"))
		time.Sleep(1500 * time.Millisecond)
		for url, want := range map[string]string{"/a": "429 59", "/shut": "429 5", "/tried": "404 ", "/free": "404 ", "/free/../a": "400 "} {
			require.Equal(t, want, serve(m, url), url)
		}
	})

	client := redis.NewClient(&redis.Options{Addr: testenv.FreeAddress(t)})
	defer client.Close()
	l := newLimiter(t, apilimit.InRedis(client, "", 0), limits...)
	require.Equal(t, apilimit.StoreFailed, l.Check(t.Context(), apilimit.Request{App: "app", URL: "/a"}).Outcome)
	require.Equal(t, "503 1", serve(apilimit.Middleware{Limiter: l}, "/a"))
	require.Equal(t, "404 ", serve(apilimit.Middleware{Limiter: l}, "/free"))
	require.Equal(t, "404 ", serve(apilimit.Middleware{Limiter: l, AllowOnError: true}, "/a"))
}
