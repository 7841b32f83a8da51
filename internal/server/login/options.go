package login

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Options say how people log in. With none of them, a Gate makes a token.
type Options struct {
	TokenRef secret.Ref
	// URL is where browsers reach the page through a proxy.
	URL string
	// BehindProxy says that a proxy lets only those through who may read.
	BehindProxy bool

	// The rest is for OpenID Connect.
	Issuer, ClientID string
	ClientSecretRef  secret.Ref
	// Each of the Operators and the Viewers is an email address, or groupPrefix and a group.
	Operators, Viewers []string
}

const (
	groupPrefix = "group:"
	// shortestToken is too long to guess, so failed logins need no limit that would lock the owner out too.
	shortestToken = 16
)

func (o Options) check() error {
	hasOIDC := cmp.Or(o.Issuer, o.ClientID, string(o.ClientSecretRef)) != "" || len(o.Operators)+len(o.Viewers) > 0
	if !hasOIDC {
		return nil
	}
	if slices.Contains([]string{o.Issuer, o.ClientID, string(o.ClientSecretRef), o.URL}, "") || len(o.Operators)+len(o.Viewers) == 0 {
		return errors.New("a login by OIDC needs --oidc-issuer, --oidc-client-id, --oidc-client-secret-ref, --page-url, and --operators or --viewers")
	}
	issuer, err := url.Parse(o.Issuer)
	if err != nil || issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Host)) {
		return errors.New("--oidc-issuer must begin with https://, unless it is on loopback")
	}
	for _, entry := range slices.Concat(o.Operators, o.Viewers) {
		entry = strings.TrimSpace(entry)
		isGroup := strings.HasPrefix(entry, groupPrefix) && entry != groupPrefix
		if !isGroup && strings.Index(entry, "@") < 1 {
			return fmt.Errorf("--operators or --viewers has %q: write an email address, or a group as in group:on-call", entry)
		}
	}
	return nil
}

// pageURL returns nil if there is none. Otherwise its path ends in a slash.
func (o Options) pageURL() (*url.URL, error) {
	if o.URL == "" {
		return nil, nil //nolint:nilnil // The option is optional.
	}
	u, err := url.Parse(o.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || cmp.Or(u.RawQuery, u.Fragment) != "" {
		return nil, errors.New("--page-url must be the URL at which browsers open the page, such as https://bridge.example.com/")
	}
	u.Path = strings.TrimRight(u.Path, "/") + "/"
	return u, nil
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}
