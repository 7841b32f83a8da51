// Package web serves the status page: static assets, and the JSON that they poll.
package web

import (
	"context"
	"embed"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzhttp"

	"github.com/bufferbridge/bufferbridge/internal/shared"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/poll"
	"github.com/bufferbridge/bufferbridge/workflows"
)

//go:embed index.html assets
var files embed.FS

// Options say what the page shows, and who may see it.
type Options struct {
	// Read returns all schedulers when given no names. It is called only when a viewer asks, and calls never overlap.
	Read func(ctx context.Context, names ...string) ([]status.Scheduler, error)
	// History returns a scheduler's past openings, newest first. It is called only for one whose details are open.
	History func(ctx context.Context, name string) ([]workflows.HistoryRow, error)
	// FileErrors returns why config files were not applied. It may be nil.
	FileErrors func() []string
	// HistoryURL returns the address of a scheduler in Temporal's UI, or "". It may be nil.
	HistoryURL func(scheduler string) string
	// Farewell is for a process that is meant to end. The page shows it then, and does not report an outage.
	Farewell string
	// Guard wraps the routes that have data, and not the page's own files.
	Guard func(http.Handler) http.Handler
}

// policy is the Content-Security-Policy. It lets the page load its own files and nothing else. Requiring trusted types
// makes the browser refuse to parse any string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	// viewTerms share one poller among all viewers, who are given the previous snapshot if a read is slow.
	viewTerms = shared.Terms{FreshFor: time.Second, Wait: 2 * time.Second, StandInFor: math.MaxInt64}
	// historyTerms limit the load on Temporal, however many viewers there are.
	historyTerms = shared.Terms{FreshFor: 2 * time.Second}
)

type page struct {
	Options
	poller    *poll.Poller
	snapshots shared.Cache[poll.Snapshot]
	histories shared.Cache[[]workflows.HistoryRow]
}

// New adds the page's routes to those that it calls, and returns the handler of them all. That expects to be mounted at "/",
// and works behind a proxy that strips a prefix. It refuses any POST that another site has caused.
func New(mux *http.ServeMux, options Options) http.Handler {
	readAll := func(ctx context.Context) ([]status.Scheduler, error) { return options.Read(ctx) }
	p := &page{Options: options, poller: poll.New(readAll)}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "index.html") })
	mux.Handle("GET /assets/{file}", http.FileServerFS(files))
	mux.Handle("GET /view.json", options.Guard(http.HandlerFunc(p.serveView)))
	mux.Handle("GET /history.json", options.Guard(http.HandlerFunc(p.serveHistory)))
	routes := http.NewCrossOriginProtection().Handler(gzhttp.GzipHandler(mux))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func (p *page) serveView(w http.ResponseWriter, r *http.Request) {
	snapshot := p.snapshots.Last("").Value
	if !time.Now().Before(snapshot.Next) {
		refresh := func(ctx context.Context) (poll.Snapshot, error) { return p.poller.Refresh(ctx), nil }
		snapshot = p.snapshots.Get(r.Context(), "", viewTerms, refresh).Value
	}
	after, _ := strconv.ParseInt(r.URL.Query().Get("after"), 10, 64) // If it is missing or invalid, everything is sent.
	v := viewOf(snapshot, time.Now(), after, p.HistoryURL)
	if p.FileErrors != nil {
		all := p.FileErrors()
		v.FileErrors = all[:min(len(all), shownFileErrors)]
		v.FileErrorCount = len(all)
	}
	v.Farewell = p.Farewell
	writeJSON(w, v)
}

func (p *page) serveHistory(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("scheduler")
	if !slices.ContainsFunc(p.snapshots.Last("").Value.Schedulers, func(s status.Scheduler) bool { return s.Scheduler == name }) {
		writeJSON(w, historyView{Error: "there is no such scheduler"})
		return
	}
	read := func(ctx context.Context) ([]workflows.HistoryRow, error) { return p.History(ctx, name) }
	history := p.histories.Get(r.Context(), name, historyTerms, read)
	if history.Err != nil {
		writeJSON(w, historyView{Error: history.Err.Error()})
		return
	}
	var v historyView
	for _, row := range history.Value {
		v.Rows = append(v.Rows, status.DescribePast(row))
	}
	writeJSON(w, v)
}

func writeJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // An error only means that the viewer has left.
}
