package apilimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/bufferbridge/bufferbridge/apilimit"
)

func Example() {
	rules, err := apilimit.Parse([]byte(`
configs:
  - appId: app-1
    limits:
      - {api: /v1/order, limit: 50}
      - {api: "/v1/order/{id}/refund", limit: 1, unit: 60}
`))
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := apilimit.New(rules, apilimit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, url := range []string{"/v1/order/7", "/v1/order/7/refund", "https://shop.example/v1/order/8/refund?why=late", "/v1/user", "v1"} {
		result := limiter.Check(context.Background(), apilimit.Request{App: "app-1", URL: url})
		fmt.Printf("%s %q\n", result.Outcome, result.Limit.API)
	}
	// Output:
	// within_limit "/v1/order"
	// within_limit "/v1/order/{id}/refund"
	// over_limit "/v1/order/{id}/refund"
	// no_limit ""
	// invalid_url ""
}

func ExampleMiddleware() {
	limiter, err := apilimit.New(apilimit.Rules{Configs: []apilimit.App{
		{ID: "app-1", Limits: []apilimit.Limit{{API: "/", Limit: 1, Unit: 3600}}},
	}}, apilimit.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := apilimit.Middleware{
		Limiter: limiter,
		App:     func(r *http.Request) string { return r.Header.Get("X-App-Id") },
	}.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 2 {
		request, response := httptest.NewRequest(http.MethodGet, "/v1/order", nil), httptest.NewRecorder()
		request.Header.Set("X-App-Id", "app-1")
		handler.ServeHTTP(response, request)
		fmt.Println(response.Code, "with Retry-After:", response.Header().Get("Retry-After") != "")
	}
	// Output:
	// 200 with Retry-After: false
	// 429 with Retry-After: true
}

func ExampleLimiter_Follow() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	limiter, err := apilimit.New(apilimit.Rules{}, apilimit.Options{
		OnResult: func(request apilimit.Request, result apilimit.Result) { fmt.Println(request.App, result.Outcome) },
	})
	if err == nil {
		err = limiter.Follow(ctx, apilimit.File("testdata/rules.json"), apilimit.Parse, func(err error) { log.Print(err) })
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	limiter.Check(ctx, apilimit.Request{App: "billing", URL: "/invoices/9"})
	// Output: billing within_limit
}
