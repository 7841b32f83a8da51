// Package oauth gets OAuth2 access tokens by the client credentials grant, for the drivers that need them.
package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Source keeps the current token. It is safe for concurrent use.
type Source struct {
	client  *Client
	secrets secret.Store
	route   Route

	mu sync.Mutex
	// grant remembers whether the server takes the client's secret in a header or in the form. To find that out costs a
	// failed login, which some servers count towards a lockout.
	grant   clientcredentials.Config
	token   string
	renewAt time.Time
	// expiresAt is zero if the token names no expiry, or was discarded.
	expiresAt time.Time
}

// Route says how the token server may be reached.
type Route struct {
	Allowed egress.Policy
	// Proxy is as in an http.Transport.
	Proxy func(*http.Request) (*url.URL, error)
}

const requestTimeout = 5 * time.Second

// New fails if the client's secrets cannot be read now. It reads them again for each token, so that a rotation needs no
// restart.
func New(client *Client, secrets secret.Store, route Route) (*Source, error) {
	s := &Source{client: client, secrets: secrets, route: route, grant: clientcredentials.Config{
		TokenURL: client.TokenURL, ClientID: client.ClientID, Scopes: client.Scopes, EndpointParams: make(url.Values),
	}}
	for name, value := range client.Params {
		s.grant.EndpointParams.Set(name, value)
	}
	_, err := secret.ResolveCredentials(secrets, client.ClientSecret, client.TLS)
	return s, err
}

// Token renews a token after half its life. A Kafka broker has a connection log in again shortly before its token
// expires, and that login needs a newer token. If the renewal fails, the old token serves until it expires.
func (s *Source) Token(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.renewAt) {
		return s.token, nil
	}
	token, err := s.request(ctx)
	if err == nil {
		s.token = token.AccessToken
		s.expiresAt = token.Expiry
	} else if time.Until(s.expiresAt) < requestTimeout {
		return "", err
	}
	s.renewAt = time.Now().Add(time.Minute)
	if !s.expiresAt.IsZero() {
		s.renewAt = time.Now().Add(time.Until(s.expiresAt) / 2)
	}
	return s.token, nil
}

func (s *Source) request(ctx context.Context) (*oauth2.Token, error) {
	credentials, err := secret.ResolveCredentials(s.secrets, s.client.ClientSecret, s.client.TLS)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Timeout: requestTimeout, Transport: transport{route: s.route, tls: credentials.TLS},
		// A redirect would take the client secret to a place that the config does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	s.grant.ClientSecret = credentials.Password
	token, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return nil, withoutBody(err, s.client.TokenURL)
	}
	return token, nil
}

// transport sends each request on a connection of its own, to an allowed host.
type transport struct {
	route Route
	tls   *tls.Config
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	once := &http.Transport{DialContext: t.route.Allowed.DialContext, TLSClientConfig: t.tls, DisableKeepAlives: true}
	if t.route.Proxy == nil {
		return once.RoundTrip(request)
	}
	proxy, err := t.route.Proxy(request)
	if err == nil && proxy != nil {
		// The proxy is the worker's own choice, so it is the host behind it that must be allowed.
		once.Proxy = http.ProxyURL(proxy)
		once.DialContext = nil
		err = t.route.Allowed.CheckProxied(request.URL)
	}
	if err != nil {
		return nil, err
	}
	return once.RoundTrip(request)
}

// Discard has the next call of Token get a new one, unless the given token has been replaced already.
func (s *Source) Discard(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token == s.token {
		s.renewAt = time.Time{}
		s.expiresAt = time.Time{}
	}
}

// grantErrors are the codes of RFC 6749, section 5.2.
var grantErrors = regexp.MustCompile(`^(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)$`)

// withoutBody drops what the server wrote, since it may repeat the client secret.
func withoutBody(err error, tokenURL string) error {
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	_, cannotConnect := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	notAllowed := errors.Is(err, egress.ErrNotListed) || errors.Is(err, egress.ErrNotNamed) || errors.Is(err, egress.ErrLinkLocal)
	switch {
	case refused:
		answer := fmt.Sprint(refusal.Response.StatusCode, " ", grantErrors.FindString(refusal.ErrorCode))
		return fmt.Errorf("%s answers %s", tokenURL, strings.TrimSpace(answer))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of %s is signed by an unknown authority: give oauth2 a tls block with a ca_ref", tokenURL)
	case cannotConnect || badCertificate || notAllowed || errors.Is(err, context.DeadlineExceeded):
		return err
	default:
		return fmt.Errorf("%s gives no answer that has a token", tokenURL)
	}
}
