package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Driver returns the driver of the type http.
func Driver() driver.Driver {
	return driver.Driver{
		Type: "http", Target: &targetType,
		Abilities: new(broker.AbilitiesOf(nil, (*Sink)(nil))),
		NewClient: func(env driver.Environment) driver.Client { return client{env} },
	}
}

type client struct{ driver.Environment }

var _ driver.TargetClient = client{}

// Close has nothing to do. Each sink has its own connections.
func (client) Close() {}

func (c client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return c.newSink(lane.Config.Target, secrets)
}

func (c client) newSink(target *config.End, secrets secret.Resolver) (*Sink, error) {
	s := config.SettingsOf[settings](target)
	options := Options{
		URL: s.URL, Method: s.Method, Dial: c.Egress.DialContext,
		Timeout: time.Duration(s.Timeout), MaxInFlight: s.MaxInFlight, MaxRetryAfter: time.Duration(s.MaxRetryAfter),
		Statuses: &Statuses{Confirm: s.ConfirmOn, Refuse: s.RefuseOn, Throttle: s.ThrottleOn}, Rules: s.Response,
		AlwaysRefuse: !s.HoldIfAllRefused, OmitProperties: !s.SendProperties,
	}
	credentials, errTLS := secret.ResolveCredentials(secrets, "", s.TLS)
	options.TLS = credentials.TLS
	var errURL, errHeader, errSigning, errTokens error
	if s.URLRef != "" {
		options.URL, errURL = secrets.Resolve(s.URLRef)
	}
	options.Header, errHeader = resolveHeader(s, secrets)
	options.SigningSecret, errSigning = secrets.Resolve(s.SigningSecret)
	if s.OAuth2 != nil {
		options.Tokens, errTokens = oauth.New(s.OAuth2, c.Secrets, oauth.Route{Allowed: c.Egress})
	}
	err := errors.Join(errTLS, errURL, errHeader, errSigning, errTokens)
	if err != nil {
		return nil, err
	}
	if s.SigningSecret != "" && options.SigningSecret == "" {
		return nil, fmt.Errorf("secret %s is empty, so requests would not be signed", s.SigningSecret)
	}
	return NewSink(options)
}

func resolveHeader(s settings, secrets secret.Resolver) (http.Header, error) {
	header := make(http.Header)
	for name, value := range s.Headers {
		header.Set(name, value)
	}
	for name, ref := range s.HeaderRefs {
		value, err := secrets.Resolve(ref)
		if err != nil {
			return nil, err
		}
		header.Set(name, value)
	}
	return header, nil
}

func (c client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	const name = "target endpoint"
	sink, err := c.newSink(r.Config.Target, c.Secrets)
	if err != nil {
		r.Fail("target credentials", err.Error(), check.MissingSecretFix+", or correct it")
		r.Skip(name, "a secret is missing or not valid", "")
		return
	}
	defer sink.Close()
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	err = sink.Open(ctx)
	switch {
	case errors.Is(err, egress.ErrNotListed):
		r.Fail(name, err.Error(), "list the host of the url, and of any token_url, as it is written there; or the address that it resolves to")
	case err != nil:
		r.Fail(name, err.Error(), "start the endpoint, or mend the target's url, tls and oauth2")
	default:
		r.OK(name, "it accepts a connection")
	}
	r.Skip("target answers", "only a request would show the path, the method and the credentials to be right",
		"once it is applied, pause it and run `bufferbridge release "+r.Config.Name+" 1`")
	if c.Egress.IsAnyHost() {
		r.Skip("target allowed", "a worker calls only the hosts in its --allow-http, and this command was given none",
			"give this command the workers' --allow-http; `run` needs none for the hosts that its files name")
	}
}
