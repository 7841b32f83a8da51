package kafkadriver

import (
	"context"
	"net/http"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// tokenSource implements kafka.TokenSource. It reads its secret whenever it needs it. Tokens change every few minutes,
// which is too often to restart a lane as a new password does.
type tokenSource struct {
	bearer  *config.Bearer
	secrets secret.Store
	grants  *oauth.Source // nil if the token itself is the secret
}

// newTokenSource fails if the secret cannot be read now.
func newTokenSource(bearer *config.Bearer, env driver.Environment) (source *tokenSource, err error) {
	source = &tokenSource{bearer: bearer, secrets: env.Secrets}
	if bearer.OAuth2 != nil {
		source.grants, err = oauth.New(bearer.OAuth2, env.Secrets, oauth.Route{Allowed: env.Egress, Proxy: http.ProxyFromEnvironment})
	} else {
		_, err = env.Secrets.Resolve(bearer.Token)
	}
	return source, err
}

func (t *tokenSource) Token(ctx context.Context) (token kafka.Token, err error) {
	token.Extensions = t.bearer.Extensions
	if t.grants != nil {
		token.Value, err = t.grants.Token(ctx)
	} else {
		token.Value, err = t.secrets.Resolve(t.bearer.Token)
	}
	return token, err
}
