package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/internal/server"
)

// httpOptions say what a long-running command serves over HTTP.
type httpOptions struct {
	server.Options
	address optionalString
}

// flags returns the HTTP flags. It leaves out --status-page for a command that always has the page.
func (o *httpOptions) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	if !o.StatusPage {
		flags.BoolVar(&o.StatusPage, "status-page", false, "serve the status page too")
	}
	flags.Var(&o.address, "http-address", "serve /metrics, /healthz, /readyz and any status page at this host:port; "+
		"port 0 picks one, and empty is none (default with the page: "+server.DefaultAddress+")")
	flags.StringVar(&o.TemporalUI, "temporal-ui-url", "", "URL of Temporal's UI, for the status page's links")
	flags.StringVar((*string)(&o.Login.TokenRef), "page-token-ref", "",
		"the token that logs an operator in to the page, as env:BUFFERBRIDGE_NAME or file:NAME (default without OIDC: a new one, in the log)")
	flags.StringVar(&o.Login.URL, "page-url", "", "the URL at which browsers reach the page through a proxy")
	flags.BoolVar(&o.Login.BehindProxy, "page-behind-proxy", false, "let anyone read the page, since a proxy of yours checks who they are")
	flags.StringVar(&o.Login.Issuer, "oidc-issuer", "", "log people in to the page at this OpenID Connect issuer")
	flags.StringVar(&o.Login.ClientID, "oidc-client-id", "", "the page's client id at that issuer")
	flags.StringVar((*string)(&o.Login.ClientSecretRef), "oidc-client-secret-ref", "", "its secret, as env:BUFFERBRIDGE_NAME or file:NAME")
	flags.StringSliceVar(&o.Login.Operators, "operators", nil, "who may act on the page by OIDC: email addresses, and groups as group:NAME")
	flags.StringSliceVar(&o.Login.Viewers, "viewers", nil, "who may only read it, in the same form")
	markSettings(flags)
	flags.Lookup("http-address").Annotations[emptyIsValue] = nil
	return flags
}

// listenAddress is empty if nothing is to be served.
func (o *httpOptions) listenAddress() string {
	if o.StatusPage && !o.address.given {
		return server.DefaultAddress
	}
	return o.address.value
}

// check fails if --status-page was given with an empty address. It is for commands whose page is optional.
func (o *httpOptions) check() error {
	if o.StatusPage && o.listenAddress() == "" {
		return errors.New("--status-page needs an --http-address that is not empty")
	}
	return nil
}

// listen starts the server. Call it before dialling Temporal, because it sets the metrics handler of Temporal's client.
func (a *app) listen(options httpOptions) (*server.Server, error) {
	temporal, err := a.temporalOptions()
	if err != nil {
		return nil, err
	}
	options.Address = options.listenAddress()
	options.Namespace = temporal.Namespace
	options.Clients = a.newClients(options.Worker.Secrets)
	options.Log = a.log
	e, err := server.Start(options.Options)
	if err == nil {
		a.temporal.MetricsHandler = e.TemporalMetrics
	}
	return e, err
}
