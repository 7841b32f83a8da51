package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/bufferbridge/bufferbridge/internal/shared"
)

const (
	callbackPath  = "login/callback"
	issuerTimeout = 10 * time.Second
)

// issuer logs people in by the authorization code flow, with PKCE.
type issuer struct {
	url                string
	client             oauth2.Config // has no endpoint and no scopes, which discover adds
	operators, viewers []string
	providers          shared.Cache[*oidc.Provider]
}

func newIssuer(o Options, clientSecret string, page *url.URL) *issuer {
	return &issuer{
		url: o.Issuer, operators: o.Operators, viewers: o.Viewers,
		client: oauth2.Config{ClientID: o.ClientID, ClientSecret: clientSecret, RedirectURL: page.JoinPath(callbackPath).String()},
	}
}

// attempt ties the issuer's answer to the browser that asked for it.
type attempt struct{ State, Nonce, Verifier string }

func withTimeout(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: issuerTimeout})
}

func (i *issuer) discover(ctx context.Context) (*oidc.Provider, oauth2.Config, error) {
	terms := shared.Terms{FreshFor: math.MaxInt64, RetryErrors: true}
	found := i.providers.Get(ctx, "", terms, func(ctx context.Context) (*oidc.Provider, error) {
		return oidc.NewProvider(withTimeout(ctx), i.url)
	})
	if found.Err != nil {
		return nil, oauth2.Config{}, found.Err
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	err := found.Value.Claims(&offered)
	client := i.client
	client.Endpoint = found.Value.Endpoint()
	client.Scopes = []string{oidc.ScopeOpenID, "profile", "email"}
	if slices.Contains(offered.Scopes, "groups") { // Some issuers need this scope, and others refuse it.
		client.Scopes = append(client.Scopes, "groups")
	}
	return found.Value, client, err
}

func (g *Gate) sendToIssuer(w http.ResponseWriter, r *http.Request) {
	a := attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	_, client, err := g.issuer.discover(r.Context())
	if err == nil {
		err = g.cookies.attempt.write(w, r, a)
	}
	if err != nil {
		g.log.Warn("cannot reach the --oidc-issuer", "error", err)
		http.Error(w, "the login's issuer cannot be reached; the log says why", http.StatusBadGateway)
		return
	}
	http.Redirect(w, r, client.AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), http.StatusFound)
}

func (g *Gate) welcomeFromIssuer(w http.ResponseWriter, r *http.Request) {
	a, ok := g.cookies.attempt.read(r)
	if !ok || r.URL.Query().Get("state") != a.State {
		http.Error(w, "this login has taken too long, or was not begun here: start again at "+g.page.String(), http.StatusBadRequest)
		return
	}
	g.cookies.attempt.clear(w, r)
	person, err := g.issuer.redeem(withTimeout(r.Context()), r.URL.Query(), a)
	if err != nil {
		g.log.Warn("a login by OIDC has failed", "error", err)
		http.Error(w, "the login has failed; the log says why", http.StatusUnauthorized)
		return
	}
	user := User{Name: person.name(), Role: g.issuer.roleOf(person)}
	if user.Role == Nobody {
		http.Error(w, person.whyNoRole(), http.StatusForbidden)
		return
	}
	if g.admit(w, r, user) {
		http.Redirect(w, r, g.page.String(), http.StatusFound)
	}
}

// redeem exchanges the code in the issuer's answer for an ID token, and verifies that.
func (i *issuer) redeem(ctx context.Context, answer url.Values, a attempt) (p person, _ error) {
	if refusal := answer.Get("error"); refusal != "" {
		return p, fmt.Errorf("the issuer says %.100q: %.300q", refusal, answer.Get("error_description"))
	}
	provider, client, err := i.discover(ctx)
	if err != nil {
		return p, err
	}
	tokens, err := client.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return p, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, raw)
	if err != nil {
		return p, err
	}
	if id.Nonce != a.Nonce {
		return p, errors.New("the ID token is for another login")
	}
	err = id.Claims(&p)
	return p, err
}

// person has the claims of an ID token.
type person struct {
	Subject       string   `json:"sub"`
	Username      string   `json:"preferred_username"`
	Email         string   `json:"email"`
	EmailVerified bool     `json:"email_verified"`
	Groups        []string `json:"groups"`
}

// address is empty unless the issuer vouches for it. At some issuers people can type in any address.
func (p person) address() string {
	if !p.EmailVerified {
		return ""
	}
	return p.Email
}

func (p person) name() string { return cmp.Or(p.address(), p.Username, p.Subject) }

func (p person) isNamedBy(entry string) bool {
	entry = strings.TrimSpace(entry)
	if group, ok := strings.CutPrefix(entry, groupPrefix); ok {
		return slices.Contains(p.Groups, group)
	}
	// A comparison by Unicode's folding would take the Kelvin sign for a K, and so a stranger's address for this one.
	return len(entry) == len(p.address()) && strings.EqualFold(entry, p.address())
}

func (i *issuer) roleOf(p person) Role {
	switch {
	case slices.ContainsFunc(i.operators, p.isNamedBy):
		return Operator
	case slices.ContainsFunc(i.viewers, p.isNamedBy):
		return Viewer
	default:
		return Nobody
	}
}

func (p person) whyNoRole() string {
	return fmt.Sprintf("%s is in neither --operators nor --viewers. The issuer gives the verified address %q, and the groups %q.",
		p.name(), p.address(), p.Groups)
}
