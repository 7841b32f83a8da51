package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status/web"
	"github.com/bufferbridge/bufferbridge/internal/telemetry"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const defaultHTTPAddress = "127.0.0.1:8234"

// httpOptions say what a long-running command serves over HTTP.
type httpOptions struct {
	address     optionalString
	statusPage  bool
	temporalUI  string
	readsStatus bool // serves the schedulers' metrics, even without the page
	secrets     secret.Store
	farewell    string // what the page says once the process has ended
}

// optionalString is a flag value that distinguishes an empty string from a flag that was not given.
type optionalString struct {
	value string
	given bool
}

func (s *optionalString) Set(value string) error {
	*s = optionalString{value, true}
	return nil
}

func (s *optionalString) String() string { return s.value }
func (*optionalString) Type() string     { return "string" }

// flags returns the HTTP flags. It leaves out --status-page for a command that always has the page.
func (o *httpOptions) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	if !o.statusPage {
		flags.BoolVar(&o.statusPage, "status-page", false, "serve the status page too")
	}
	flags.Var(&o.address, "http-address", "serve /metrics, /healthz, /readyz and any status page at this host:port, without authentication; "+
		"port 0 picks one, and empty is none (default with the page: "+defaultHTTPAddress+")")
	flags.StringVar(&o.temporalUI, "temporal-ui-url", "", "URL of Temporal's UI, for the status page's links")
	markSettings(flags)
	flags.Lookup("http-address").Annotations[emptyIsValue] = nil
	return flags
}

// listenAddress is empty if nothing is to be served.
func (o *httpOptions) listenAddress() string {
	if o.statusPage && !o.address.given {
		return defaultHTTPAddress
	}
	return o.address.value
}

// check fails if --status-page was given with an empty address. It is for commands whose page is optional.
func (o *httpOptions) check() error {
	if o.statusPage && o.listenAddress() == "" {
		return errors.New("--status-page needs an --http-address that is not empty")
	}
	return nil
}

// endpoint is the HTTP listener of a long-running command. It answers from the start, even while the command waits for
// Temporal, and until the last lane has drained.
type endpoint struct {
	temporalLink
	metrics *telemetry.Metrics
	files   fileErrors
	server  *http.Server // nil if nothing is served
	url     string
}

// listen starts the endpoint. Call it before dialling Temporal, because it sets the metrics handler of Temporal's
// client.
func (a *app) listen(options httpOptions) (*endpoint, error) {
	temporal, err := a.temporalOptions()
	if err != nil {
		return nil, err
	}
	history, err := historyURL(options.temporalUI, temporal.Namespace)
	if err != nil {
		return nil, err
	}
	e := &endpoint{
		temporalLink: temporalLink{namespace: temporal.Namespace, clients: a.newClients(options.secrets)},
		metrics:      telemetry.NewMetrics(a.log),
	}
	address := options.listenAddress()
	if address == "" {
		return e, nil
	}
	a.temporal.MetricsHandler, err = e.metrics.Temporal()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--http-address must be a free host:port, such as %s; port 0 picks one: %w", defaultHTTPAddress, err)
	}
	bound := listener.Addr().(*net.TCPAddr)

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", e.metrics)
	routes.HandleFunc("GET /healthz", serveHealth)
	routes.HandleFunc("GET /readyz", e.serveReadiness)
	if options.statusPage || options.readsStatus {
		e.metrics.Schedulers(e.read)
	}
	if options.statusPage {
		routes.Handle("/", web.New(web.Options{
			Read: e.read, History: e.history, FileErrors: e.files.read,
			HistoryURL: history, Farewell: options.farewell, LoopbackOnly: bound.IP.IsLoopback(),
		}))
	} else {
		routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "this serves /metrics, /healthz and /readyz; for the status page, start it with --status-page",
				http.StatusNotFound)
		})
	}
	e.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	e.url = browserURL(bound)
	go func() { _ = e.server.Serve(listener) }()
	a.log.Info("serving HTTP", "url", e.url, "address", bound.String(), "status_page", options.statusPage)
	return e, nil
}

// browserURL returns the listener's URL. If it listens on every interface, the URL uses the loopback address.
func browserURL(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: address.Port}
	}
	return "http://" + address.String()
}

// observers returns the observer that collects the lanes' metrics. It returns none if nothing is served, because nobody
// could read them.
func (e *endpoint) observers() []connect.Observer {
	if e.server == nil {
		return nil
	}
	return []connect.Observer{e.metrics.Lanes()}
}

func (e *endpoint) close() {
	if e.server != nil {
		_ = e.server.Close()
	}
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
