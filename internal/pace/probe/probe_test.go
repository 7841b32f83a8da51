package probe

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func probeOf(url, query string) Probe {
	entry := config.Backpressure{URL: url, Query: query, MaxAge: keys.Duration(time.Minute)}
	return Probe{Entry: entry, Egress: egress.AnyHost()}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestOnlyOneRecentNumberIsAReading(t *testing.T) {
	old := time.Now().Add(-2 * time.Minute).UnixMilli()
	prometheus := testenv.StartPrometheus(t, func() string {
		return fmt.Sprintf("load{host=\"a&b\"} 0.5\nload{host=\"c\"} 0.75\nforgotten 1 %d\n", old)
	})
	// A series is missing until the first scrape, and after one that a busy machine has delayed.
	await := func(p Probe, wanted func(float64, error) bool) {
		testenv.Eventually(t, p.Entry.Query+" gives what it should", func() bool { return wanted(p.Query(t.Context())) })
	}
	for query, want := range map[string]float64{`load{host="a&b"}`: 0.5, "max(load) + 1 # why": 1.75, "scalar(min(load))": 0.5, "vector(0)": 0} {
		for _, url := range []string{prometheus.URL, prometheus.URL + "/", prometheus.URL + queryPath} {
			await(probeOf(url, query), func(value float64, err error) bool { return err == nil && value == want })
		}
	}
	patient := probeOf(prometheus.URL, "forgotten")
	patient.Entry.MaxAge = keys.Duration(time.Hour)
	await(patient, func(value float64, _ error) bool { return value == 1 })

	for query, want := range map[string]string{
		"lod":             "gives nothing",
		"forgotten # why": "max_age",
		"load":            "gives 2 series",
		"load[1m]":        "no single number",
		`"text"`:          "no single number",
		"max(load) * 0/0": "gives NaN",
		"scalar(lod)":     "gives NaN",
		"max(load) / 0":   "gives +Inf",
		"max(load":        "parse error",
	} {
		await(probeOf(prometheus.URL, query), func(_ float64, err error) bool { return err != nil && strings.Contains(err.Error(), want) })
	}
}

func TestAnswersThatAreNotFromPrometheus(t *testing.T) {
	for body, want := range map[string]string{
		"<html>hunter2</html>":            "not that of Prometheus's API",
		strings.Repeat(" ", 2<<20) + "{}": "over a megabyte",
		`{"status":"success","data":{"resultType":"vector","result":[null]}}`:                         "which is over max_age",
		`{"status":"success","data":{"resultType":"vector","result":[{"value":[1700000000,"0.1"]}]}}`: "which is over max_age",
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		_, err := probeOf(url, "up").Query(t.Context())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAPartialAnswerIsNoReading(t *testing.T) {
	for marks, whole := range map[string]bool{
		`"warnings":["receive series from Addr: hunter2:10901: rpc error: code = Unavailable"]`: false, // Thanos
		`"isPartial":true`: false, // VictoriaMetrics
		`"warnings":["PromQL info: metric might not be a counter","remote_read: hunter2"]`:       false,
		`"warnings":["PromQL info: metric might not be a counter"]`:                              true,
		`"isPartial":false,"warnings":[],"infos":["PromQL info: metric might not be a counter"]`: true,
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"status":"success",%s,"data":{"resultType":"scalar","result":[%d,"0.1"]}}`, marks, time.Now().Unix())
		})
		_, err := probeOf(url, "scalar(sum(load))").Query(t.Context())
		if whole {
			require.NoError(t, err, marks)
			continue
		}
		require.ErrorContains(t, err, "may be too low", marks)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// The server does as VictoriaMetrics does with an instant query. Its newest sample is 0.9, and 30 seconds ago it had 0.1.
func TestVictoriaMetricsIsAskedForThePresent(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		result := fmt.Sprintf(`{"metric":{},"value":[%d,"0.1"]}`, time.Now().Unix())
		switch {
		case r.FormValue("query") == "max(forgotten)" && r.FormValue("max_lookback") == "60":
			result = ""
		case r.FormValue("nocache") == "1":
			result = strings.Replace(result, "0.1", "0.9", 1)
		}
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, result)
	})
	value, err := probeOf(url, "max(load)").Query(t.Context())
	require.NoError(t, err)
	require.InDelta(t, 0.9, value, 0)
	_, err = probeOf(url, "max(forgotten)").Query(t.Context())
	require.ErrorContains(t, err, "max_age")
}

func TestAHealthCheckFollowsNoRedirectAndKeepsItsSecrets(t *testing.T) {
	var calls atomic.Int64
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if r.Header.Get("Authorization") != "Bearer hunter2" {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	})
	p := probeOf(url+"/hunter2", "")
	status, err := p.Health(t.Context())
	require.NoError(t, err)
	require.Equal(t, http.StatusFound, status)

	t.Setenv("BUFFERBRIDGE_TOKEN", "Bearer hunter2")
	p.Entry.HeaderRefs = map[string]secret.Ref{"Authorization": "env:BUFFERBRIDGE_TOKEN"}
	status, err = p.Health(t.Context())
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status)

	p.Egress = egress.Policy{}
	_, err = p.Health(t.Context())
	require.ErrorIs(t, err, egress.ErrNotListed)
	require.EqualValues(t, 2, calls.Load())

	_, err = probeOf("http://"+testenv.FreeAddress(t)+"/hunter2", "").Health(t.Context())
	require.EqualError(t, err, "cannot reach the endpoint: connection refused")
}
