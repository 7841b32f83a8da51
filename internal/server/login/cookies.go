package login

import (
	"crypto/hkdf"
	"crypto/sha256"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/securecookie"
)

const (
	// sessionLasts is a shift.
	sessionLasts = 12 * time.Hour
	// attemptLasts is the time that someone has to log in at the issuer.
	attemptLasts = 10 * time.Minute
)

type cookies struct {
	session cookie[User]
	attempt cookie[attempt]
}

// newCookies derives its keys from the secrets and the roles. So a session outlasts a restart and is good on every
// replica, and a change of a secret or a role ends all sessions.
func newCookies(settings string, page *url.URL) (cookies, error) {
	const size = 32
	keys, err := hkdf.Key(sha256.New, []byte(settings), nil, "bufferbridge page cookies", 2*size)
	if err != nil {
		return cookies{}, err
	}
	seal := func(lasts time.Duration) *securecookie.SecureCookie {
		return securecookie.New(keys[:size], keys[size:]).MaxAge(int(lasts.Seconds())).SetSerializer(securecookie.JSONEncoder{})
	}
	return cookies{
		session: cookie[User]{"bufferbridge_session", seal(sessionLasts), sessionLasts, http.SameSiteStrictMode, page},
		// This one must come along when the issuer's site sends the browser back.
		attempt: cookie[attempt]{"bufferbridge_attempt", seal(attemptLasts), attemptLasts, http.SameSiteLaxMode, page},
	}, nil
}

// cookie holds a value that a browser can neither read nor change, and that expires whatever the browser does.
type cookie[T any] struct {
	name     string
	seal     *securecookie.SecureCookie
	lasts    time.Duration
	sameSite http.SameSite
	page     *url.URL // may be nil
}

// nameAt includes the port, since browsers share cookies among the ports of a host.
func (c cookie[T]) nameAt(r *http.Request) string {
	return c.name + (&url.URL{Host: r.Host}).Port()
}

func (c cookie[T]) read(r *http.Request) (value T, ok bool) {
	sent, err := r.Cookie(c.nameAt(r))
	if err == nil {
		err = c.seal.Decode(c.name, sent.Value, &value)
	}
	return value, err == nil
}

func (c cookie[T]) write(w http.ResponseWriter, r *http.Request, value T) error {
	sealed, err := c.seal.Encode(c.name, value)
	if err == nil {
		c.set(w, r, sealed, int(c.lasts.Seconds()))
	}
	return err
}

func (c cookie[T]) clear(w http.ResponseWriter, r *http.Request) { c.set(w, r, "", -1) }

// set marks the cookie as secure if the browser has reached a proxy over TLS. The listener itself has none.
func (c cookie[T]) set(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	secure := strings.HasPrefix(r.Header.Get("Origin"), "https:") || c.page != nil && c.page.Scheme == "https"
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // See above.
		Name: c.nameAt(r), Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: secure, SameSite: c.sameSite,
	})
}
