package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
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

var _ interface {
	driver.TargetClient
	driver.Previewer
} = client{}

// Close has nothing to do. Each sink has its own connections.
func (client) Close() {}

func (c client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	return c.newSink(lane.Config, secrets, lane.Config.PerKey != nil)
}

// optionsOf returns the options that need no secret.
func optionsOf(s settings) Options {
	return Options{
		URL: s.URL, Method: s.Method, Template: s.Template, Batch: s.Batch, RateLimitHeaders: s.RateLimitHeaders,
		Timeout: time.Duration(s.Timeout), MaxInFlight: s.MaxInFlight, MaxRetryAfter: time.Duration(s.MaxRetryAfter),
		Statuses: &Statuses{Confirm: s.ConfirmOn, Refuse: s.RefuseOn, Throttle: s.ThrottleOn}, Rules: s.Response,
		AlwaysRefuse: !s.HoldIfAllRefused, OmitProperties: !s.SendProperties,
	}
}

// newSink takes holdsKeys if one key can be held for want of its credentials, while the others go on.
func (c client) newSink(scheduler *config.Scheduler, secrets secret.Resolver, holdsKeys bool) (*Sink, error) {
	s := config.SettingsOf[settings](scheduler.Target)
	options := optionsOf(s)
	options.Dial = c.Egress.DialContext
	options.KeepAnswers = scheduler.ReadsAnswers()
	credentials, errTLS := secret.ResolveCredentials(secrets, "", s.TLS)
	options.TLS = credentials.TLS
	var errURL, errHeader, errSigning, errTokens error
	if s.URLRef != "" {
		options.URL, errURL = secrets.Resolve(s.URLRef)
	}
	errHeader = options.resolveHeaders(s, secrets.Resolve, holdsKeys)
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

// resolveHeaders fills in the Header and the Credentials.
func (o *Options) resolveHeaders(s settings, resolve func(secret.Ref) (string, error), holdsKeys bool) error {
	o.Header = make(http.Header)
	for name, value := range s.Headers {
		o.Header.Set(name, value)
	}
	for name, ref := range s.HeaderRefs {
		value, err := resolve(ref)
		if err != nil {
			return err
		}
		o.Header.Set(name, value)
	}
	if s.Credentials == nil {
		return nil
	}
	o.Credentials = Credentials{Field: s.Credentials.Field, Header: s.Credentials.Header, Secrets: make(map[string]string)}
	for digest, ref := range s.Credentials.Refs {
		value, err := resolve(ref)
		if err == nil && (value == "" || CheckHeader(s.Credentials.Header, value) != nil) {
			value, err = "", fmt.Errorf("secret %s must be one line that is not empty", ref)
		}
		if err != nil && !holdsKeys {
			return err
		}
		o.Credentials.Secrets[digest] = value
	}
	return nil
}

// Preview implements driver.Previewer. It reads no secret, and shows each by its reference.
func (client) Preview(target *config.End, message *broker.Message) (driver.Preview, error) {
	hide := func(ref secret.Ref) (string, error) { return "<" + string(ref) + ">", nil }
	const standIn = "https://url-ref.invalid"
	s := config.SettingsOf[settings](target)
	options := optionsOf(s)
	options.URL = cmp.Or(s.URL, standIn)
	_ = options.resolveHeaders(s, hide, false) // hide does not fail.
	sink, err := NewSink(options)
	if err != nil {
		return driver.Preview{}, err
	}
	draft, err := sink.Draft(message)
	if err != nil {
		return driver.Preview{}, err
	}
	out := sink.compose([]broker.Draft{draft}, 1, "")
	preview := driver.Preview{Method: s.Method, URL: out.url.String(), Headers: make(map[string]string), Body: string(out.body)}
	for name, values := range out.header {
		preview.Headers[http.CanonicalHeaderKey(name)] = values[0]
	}
	if s.URLRef != "" {
		preview.URL = "<" + string(s.URLRef) + ">" + strings.TrimPrefix(preview.URL, standIn)
	}
	if s.OAuth2 != nil {
		preview.Headers["Authorization"] = "Bearer <the OAuth2 token>"
	}
	if s.SigningSecret != "" {
		preview.Headers["Webhook-Signature"] = "<signed with " + string(s.SigningSecret) + ">"
	}
	return preview, nil
}

func (c client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	const name = "target endpoint"
	sink, err := c.newSink(r.Config, c.Secrets, false)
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
