package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
)

// newPage has no login, and takes everyone for a viewer.
func newPage(options Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /session.json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"role": "viewer", "token": true}`) })
	options.Guard = func(next http.Handler) http.Handler { return next }
	return New(mux, options)
}

func ask(page http.Handler, method, host, path string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Host = host
	page.ServeHTTP(response, request)
	return response
}

// polled is what the tests need of view.json.
type polled struct {
	ReadAt     int64 `json:"read_at"`
	Stale      bool
	Schedulers []struct{ Samples []sampleView }
}

func fetchView(t *testing.T, page http.Handler, after int64) (v polled) {
	t.Helper()
	require.NoError(t, json.Unmarshal(ask(page, http.MethodGet, "localhost", fmt.Sprint("/view.json?after=", after)).Body.Bytes(), &v))
	return v
}

func TestThePagesOwnRoutesOnlyRead(t *testing.T) {
	page := newPage(Options{Read: new(specimen.Source).Read})
	for _, path := range []string{"/", "/view.json", "/assets/app.js"} {
		for method, want := range map[string]int{"GET": 200, "HEAD": 200, "POST": 405, "PUT": 405, "DELETE": 405} {
			response := ask(page, method, "bridge.internal", path)
			require.Equal(t, want, response.Code, "%s %s", method, path)
			require.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
		}
	}
	for _, path := range []string{"/assets/", "/assets/missing.js", "/handler.go"} {
		require.Equal(t, http.StatusNotFound, ask(page, http.MethodGet, "localhost", path).Code, path)
	}
}

func TestViewersShareReadsAndNothingIsReadWithoutAViewer(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		page := newPage(Options{Read: func(context.Context, ...string) ([]status.Scheduler, error) {
			reads.Add(1)
			time.Sleep(3 * time.Second)
			return nil, nil
		}})
		time.Sleep(time.Hour)
		require.Zero(t, reads.Load())

		var viewers sync.WaitGroup
		for range 20 {
			viewers.Go(func() {
				for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
					ask(page, http.MethodGet, "localhost", "/view.json")
				}
			})
		}
		viewers.Wait()
		require.EqualValues(t, 5, reads.Load(), "after the first two, one in 15 seconds")
		time.Sleep(time.Hour)
		require.EqualValues(t, 5, reads.Load())
	})
}

func TestAViewerIsSentOnlyWhatItLacks(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var source specimen.Source
		unlimited := specimen.Open("a")
		unlimited.Limit = nil
		source.Answer(unlimited)
		page := newPage(Options{Read: source.Read})
		first := fetchView(t, page, 0)
		require.Nil(t, fetchView(t, page, first.ReadAt).Schedulers)

		time.Sleep(time.Second)
		require.Equal(t, []sampleView{{At: first.ReadAt + 1000, Rate: 98}}, fetchView(t, page, first.ReadAt).Schedulers[0].Samples)
		require.Len(t, fetchView(t, page, 0).Schedulers[0].Samples, 2)
		require.Len(t, fetchView(t, page, first.ReadAt+60_000).Schedulers[0].Samples, 2)

		source.Answer()
		time.Sleep(time.Second)
		require.NotNil(t, fetchView(t, page, first.ReadAt).Schedulers, "that there is none is news too")
	})
}

func TestAReadThatHangsMakesTheViewStale(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		answers := make(chan struct{}, 1)
		defer close(answers)
		page := newPage(Options{Read: func(context.Context, ...string) ([]status.Scheduler, error) {
			<-answers
			return []status.Scheduler{specimen.Open("a")}, nil
		}})
		answers <- struct{}{}
		require.False(t, fetchView(t, page, 0).Stale)
		time.Sleep(time.Second)
		require.False(t, fetchView(t, page, 0).Stale)
		time.Sleep(4 * time.Second)
		late := fetchView(t, page, 0)
		require.True(t, late.Stale)
		require.Len(t, late.Schedulers, 1)
	})
}
