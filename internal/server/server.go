// Package server is the HTTP listener of a long-running command: its metrics, its probes and the status page.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/server/desk"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/status/web"
	"github.com/bufferbridge/bufferbridge/internal/telemetry"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// DefaultAddress is where the status page is served unless an address is given.
const DefaultAddress = "127.0.0.1:8234"

// Options say what is served, and where.
type Options struct {
	// Address is empty if nothing is to be served.
	Address    string
	StatusPage bool
	// SchedulerMetrics serves the metrics of all schedulers, even without the page.
	SchedulerMetrics bool
	// WithoutTemporal is for a process that never calls Connect, and is ready at once.
	WithoutTemporal bool
	// TemporalUI is the URL of Temporal's UI, or empty.
	TemporalUI string
	Namespace  string
	// Farewell is what the page says once the process has ended as it was meant to.
	Farewell string
	Login    login.Options
	// Clients read the backlogs. Worker has the secrets, and what else the page needs to find a message.
	Clients *driver.Clients
	Worker  connect.Options
	Log     *slog.Logger
}

// Server answers from the start, even while its process waits for Temporal, and until the last lane has drained.
type Server struct {
	Options
	// URL and TemporalMetrics are unset if nothing is served. The latter is for the process's client of Temporal.
	URL             string
	TemporalMetrics client.MetricsHandler
	// LoginURL opens the page as an operator. It is set only if the server has made its own token.
	LoginURL string

	metrics    *telemetry.Metrics
	listener   *http.Server
	connection atomic.Pointer[connection]
	// diskFault has the result of WatchDisk's last check.
	diskFault  atomic.Pointer[error]
	fileErrors atomic.Pointer[[]string]
}

// Start begins to serve. The schedulers cannot be read until Connect is called.
func Start(options Options) (*Server, error) {
	history, err := historyURL(options.TemporalUI, options.Namespace)
	if err != nil {
		return nil, err
	}
	s := &Server{Options: options, metrics: telemetry.NewMetrics(options.Log)}
	s.fileErrors.Store(new([]string))
	if s.Address == "" {
		return s, nil
	}
	s.TemporalMetrics, err = s.metrics.Temporal()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", s.Address)
	if err != nil {
		return nil, fmt.Errorf("--http-address must be a free host:port, such as %s; port 0 picks one: %w", DefaultAddress, err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	s.URL = browserURL(bound)

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", s.metrics)
	routes.HandleFunc("GET /healthz", serveHealth)
	routes.HandleFunc("GET /readyz", s.serveReadiness)
	if s.StatusPage || s.SchedulerMetrics {
		s.metrics.Schedulers(s.read)
	}
	if s.StatusPage {
		page, err := s.page(bound, history)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		routes.Handle("/", page)
	} else {
		routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "this serves /metrics, /healthz and /readyz; for the status page, start it with --status-page",
				http.StatusNotFound)
		})
	}
	s.listener = serve(listener, routes)
	s.Log.Info("serving HTTP", "url", s.URL, "address", bound.String(), "status_page", s.StatusPage)
	if s.LoginURL != "" {
		s.Log.Info("to act on the status page, open this link; it lasts until this process ends", "link", s.LoginURL)
	}
	return s, nil
}

// page returns the routes of the status page, with its login and its controls.
func (s *Server) page(bound *net.TCPAddr, history func(string) string) (http.Handler, error) {
	gate, err := login.New(s.Login, bound.IP.IsLoopback(), s.Worker.Secrets, s.Log)
	if err != nil {
		return nil, err
	}
	if gate.MadeToken != "" {
		// A browser sends what follows the # to no server, so no proxy logs it.
		s.LoginURL = strings.TrimRight(cmp.Or(s.Login.URL, s.URL), "/") + "/#token=" + gate.MadeToken
	}
	routes := http.NewServeMux()
	gate.Route(routes)
	(&desk.Desk{Queue: s.queue, Clients: s.Clients, Worker: s.Worker, Log: s.Log}).Route(routes, gate)
	return web.New(routes, web.Options{
		Read: s.read, History: s.history, FileErrors: func() []string { return *s.fileErrors.Load() },
		HistoryURL: history, Farewell: s.Farewell,
		Guard: func(next http.Handler) http.Handler { return gate.Require(login.Viewer, next) },
	}), nil
}

func serve(listener net.Listener, routes http.Handler) *http.Server {
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	return server
}

// Close stops serving. It may be called again.
func (s *Server) Close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
}

// Observers returns the observer that collects the lanes' metrics. It returns none if nothing is served, because nobody
// could read them.
func (s *Server) Observers() []connect.Observer {
	if s.listener == nil {
		return nil
	}
	return []connect.Observer{s.metrics.Lanes()}
}

// WatchIngress returns the observer for the process's one ingress.
func (s *Server) WatchIngress() func(ingress.Answer) { return s.metrics.Ingress() }

// WatchFiles returns the observer for the process's one watcher. A config file with errors never reaches Temporal, so
// only this can show them on the page.
func (s *Server) WatchFiles() starter.WatchObserver { return fileObserver{s.metrics.Files(), s} }

type fileObserver struct {
	starter.WatchObserver
	server *Server
}

func (f fileObserver) Loaded(errors []string) {
	f.server.fileErrors.Store(&errors)
	f.WatchObserver.Loaded(errors)
}

// browserURL returns the listener's URL. If it listens on every interface, the URL uses the loopback address.
func browserURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return "http://" + address.String()
}

// historyURL returns a function that gives the address of a scheduler's workflow in Temporal's UI. It returns nil if
// there is no UI.
func historyURL(ui, namespace string) (func(scheduler string) string, error) {
	if ui == "" {
		return nil, nil
	}
	u, err := url.Parse(ui)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || cmp.Or(u.RawQuery, u.Fragment) != "" {
		return nil, errors.New("--temporal-ui-url must be the URL of the UI's front page with no password, " +
			"such as https://temporal.example.com")
	}
	return func(scheduler string) string {
		return strings.TrimRight(ui, "/") + "/namespaces/" + url.PathEscape(namespace) +
			"/workflows/" + url.PathEscape(workflows.ID(scheduler))
	}, nil
}

// ServeProfiles serves Go's profiles until stop is called, unless the address is empty. It leaves out
// /debug/pprof/cmdline, since the command line may hold a password.
func ServeProfiles(address string, log *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--pprof-address must be a free host:port, such as 127.0.0.1:6060: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	server := serve(listener, routes)
	log.Info("serving profiles", "url", "http://"+listener.Addr().String()+"/debug/pprof/")
	return func() { _ = server.Close() }, nil
}
