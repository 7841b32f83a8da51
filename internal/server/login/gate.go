// Package login decides who may read the status page, and who may act there. People log in with a token or through OpenID
// Connect. It stores no password and no session: a session is a sealed cookie.
package login

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Role says what someone may do. Each role includes those before it.
type Role int

// The roles. A Viewer reads all but the keys and the bodies of messages.
const (
	Nobody Role = iota
	Viewer
	Operator
)

func (r Role) String() string { return [...]string{"nobody", "viewer", "operator"}[r] }

// User has no Name unless they have logged in.
type User struct {
	Name string
	Role Role
}

// tokenHolder is the name of whoever has logged in with the token.
const tokenHolder = "the page's token"

// Gate is the login of one listener.
type Gate struct {
	// MadeToken is empty unless the gate has made its own token, which its owner must then be shown.
	MadeToken string

	token       string
	page        *url.URL
	onLoopback  bool
	behindProxy bool
	cookies     cookies
	issuer      *issuer // nil without OIDC
	log         *slog.Logger
}

// New returns the gate of a listener, which may be on loopback. It does not ask the issuer, which need not be up yet.
func New(o Options, onLoopback bool, secrets secret.Resolver, log *slog.Logger) (*Gate, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	page, err := o.pageURL()
	if err != nil {
		return nil, err
	}
	g := &Gate{page: page, onLoopback: onLoopback, behindProxy: o.BehindProxy, log: log}
	g.token, err = secrets.Resolve(o.TokenRef)
	if err != nil {
		return nil, fmt.Errorf("--page-token-ref: %w", err)
	}
	clientSecret, err := secrets.Resolve(o.ClientSecretRef)
	if err != nil {
		return nil, fmt.Errorf("--oidc-client-secret-ref: %w", err)
	}
	switch {
	case o.TokenRef != "" && len(g.token) < shortestToken:
		return nil, fmt.Errorf("--page-token-ref: the token must have at least %d characters; `openssl rand -hex 16` makes one", shortestToken)
	case o.Issuer != "" && clientSecret == "":
		return nil, fmt.Errorf("--oidc-client-secret-ref: the secret %s is empty", o.ClientSecretRef)
	case o.Issuer != "":
		g.issuer = newIssuer(o, clientSecret, page)
	case o.TokenRef == "":
		g.token = rand.Text()
		g.MadeToken = g.token
	}
	g.cookies, err = newCookies(fmt.Sprintf("%q %q %q %q", g.token, clientSecret, o.Operators, o.Viewers), page)
	return g, err
}

// Route adds the routes by which people log in and out.
func (g *Gate) Route(mux *http.ServeMux) {
	mux.HandleFunc("GET /session.json", g.serveSession)
	mux.HandleFunc("POST /login/token", g.logInByToken)
	mux.HandleFunc("POST /logout", func(w http.ResponseWriter, r *http.Request) {
		g.cookies.session.clear(w, r)
		w.WriteHeader(http.StatusNoContent)
	})
	if g.issuer != nil {
		mux.HandleFunc("GET /login/oidc", g.sendToIssuer)
		mux.HandleFunc("GET /"+callbackPath, g.welcomeFromIssuer)
	}
}

type userKey struct{}

// UserOf returns the user of a request that Require has let through.
func UserOf(r *http.Request) User {
	user, _ := r.Context().Value(userKey{}).(User)
	return user
}

// Require lets only those through who have a role.
func (g *Gate) Require(role Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user := g.identify(r); {
		case user.Role >= role:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
		case user.Name == "":
			http.Error(w, "log in first", http.StatusUnauthorized)
		default:
			http.Error(w, "only an operator may do this", http.StatusForbidden)
		}
	})
}

func (g *Gate) identify(r *http.Request) User {
	if user, ok := g.cookies.session.read(r); ok {
		return user
	}
	if g.mayReadFreely(r) {
		return User{Role: Viewer}
	}
	return User{}
}

// mayReadFreely goes by the address of the listener, and not by the peer's, since a sidecar connects from loopback too.
// The Host is checked as well. Otherwise a web site could read the page by making its own name resolve to loopback.
func (g *Gate) mayReadFreely(r *http.Request) bool {
	if g.behindProxy {
		return !g.onLoopback || isLoopback(r.Host) || g.page != nil && strings.EqualFold(r.Host, g.page.Host)
	}
	isProxied := g.page != nil || r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	return g.onLoopback && isLoopback(r.Host) && !isProxied
}

// serveSession tells the page who its reader is, and which logins there are.
func (g *Gate) serveSession(w http.ResponseWriter, r *http.Request) {
	user := g.identify(r)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // An error only means that the reader has left.
		Name  string `json:"name"`
		Role  string `json:"role"`
		Token bool   `json:"token"`
		OIDC  bool   `json:"oidc"`
	}{user.Name, user.Role.String(), g.token != "", g.issuer != nil})
}

func (g *Gate) logInByToken(w http.ResponseWriter, r *http.Request) {
	const longestRequest = 8 << 10
	var given struct{ Token string }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestRequest)).Decode(&given)
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given.Token))), sha256.Sum256([]byte(strings.TrimSpace(g.token)))
	if err != nil || g.token == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		http.Error(w, "that is not the token; one that a process has made lasts only until it ends", http.StatusUnauthorized)
		return
	}
	if g.admit(w, r, User{Name: tokenHolder, Role: Operator}) {
		w.WriteHeader(http.StatusNoContent)
	}
}

// admit begins a session. If it reports false, it has answered the request.
func (g *Gate) admit(w http.ResponseWriter, r *http.Request, user User) bool {
	if err := g.cookies.session.write(w, r, user); err != nil {
		http.Error(w, "cannot begin a session: "+err.Error(), http.StatusInternalServerError)
		return false
	}
	g.log.Info("logged in to the page", "user", user.Name, "role", user.Role.String())
	return true
}
