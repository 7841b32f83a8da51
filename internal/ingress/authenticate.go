package ingress

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/signature"
)

// credentials are what a request must match.
type credentials struct {
	// tokens are hashed, so that comparing them does not show their length.
	tokens [][sha256.Size]byte
	// verify is nil unless a signature will do.
	verify *config.Verify
	keys   signature.Keys
}

// CheckSecrets returns an error if an ingress's token or signing secret cannot be used.
func CheckSecrets(settings *config.Ingress, secrets secret.Resolver) error {
	_, err := readCredentials(settings, secrets)
	return err
}

func readCredentials(settings *config.Ingress, secrets secret.Resolver) (credentials, error) {
	c := credentials{verify: settings.Verify}
	tokens, err := secrets.Resolve(settings.Token)
	if err != nil {
		return c, err
	}
	for token := range strings.FieldsSeq(tokens) {
		c.tokens = append(c.tokens, sha256.Sum256([]byte(token)))
	}
	if settings.Token != "" && len(c.tokens) == 0 {
		return c, fmt.Errorf("secret %s is empty", settings.Token)
	}
	if c.verify == nil {
		return c, nil
	}
	text, err := secrets.Resolve(c.verify.Secret)
	if err != nil {
		return c, err
	}
	c.keys, err = signature.ParseKeys(c.verify.Type, text)
	if err == nil && len(c.keys) == 0 {
		err = fmt.Errorf("secret %s is empty", c.verify.Secret)
	}
	return c, err
}

func (c credentials) checkToken(header http.Header) error {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	matches := 0
	for _, known := range c.tokens {
		matches |= subtle.ConstantTimeCompare(given[:], known[:])
	}
	switch {
	case len(c.tokens) == 0:
		return refuse(codeUnauthorized, "this needs a token, and the scheduler's ingress has no token_ref")
	case !strings.EqualFold(scheme, "Bearer"):
		return refuse(codeUnauthorized, "add the header Authorization: Bearer TOKEN")
	case matches == 0:
		return refuse(codeUnauthorized, "the token is wrong")
	default:
		return nil
	}
}

// readAuthenticated returns the body of a request that has a token or a signature, and the id that the signature covers.
// It reads nothing unless the headers could be right.
func (e *exchange) readAuthenticated(limit int64) (body []byte, signedID string, err error) {
	c := e.credentials
	err = c.checkToken(e.r.Header)
	switch {
	case err == nil:
		if err := e.checkNearMisses(e.r.Header); err != nil {
			return nil, "", err
		}
		body, err = e.readBody(limit, &e.memory.withToken)
		return body, "", err
	case c.verify == nil:
		return nil, "", err
	}
	claim, err := signature.Read(c.verify.Type, c.verify.Header, e.r.Header, time.Now())
	if err != nil {
		return nil, "", refuse(codeUnauthorized, "%v, and no valid token", err)
	}
	body, err = e.readBody(limit, &e.memory.unverified)
	if err == nil && !c.keys.Verify(claim, body) {
		return nil, "", refuse(codeUnauthorized, "the signature is not that of this body with the scheduler's secret")
	}
	return body, claim.ID, err
}
