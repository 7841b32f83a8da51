package kafka

import (
	"context"
	"fmt"
	"net/http"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	sasloauth "github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// saslSettings are a login. With the mechanism oauthbearer they have no user and no password.
type saslSettings struct {
	Mechanism Mechanism  `json:"mechanism"`
	Username  string     `json:"username,omitempty"`
	Password  secret.Ref `json:"password_ref,omitempty"`
}

// bearer is where the tokens for SASL OAUTHBEARER come from: Token or OAuth2.
type bearer struct {
	Token      secret.Ref        `json:"token_ref,omitempty"`
	OAuth2     *oauth.Client     `json:"oauth2,omitempty"`
	Extensions map[string]string `json:"extensions,omitempty"`
}

func (s *settings) loginKeys() keys.Set {
	usesTokens := func() bool { return s.SASL != nil && s.SASL.Mechanism == OAuthBearer }
	refuse := func(v keys.Value) { v.Redacted().Fail("needs sasl: {mechanism: oauthbearer} beside it") }
	return keys.Set{
		keys.Optional(&s.SASL, "sasl", keys.Pointer(keys.BlockOf(s.saslKeys)), "The login."),
		keys.Required(&s.Bearer, "oauthbearer", keys.Pointer(keys.BlockOf((*bearer).keys)), `{token_ref: "file:kafka-token"}`,
			"Where that mechanism gets its tokens.").When(usesTokens, refuse),
	}
}

func (s *settings) saslKeys(login *saslSettings) keys.Set {
	return append(keys.Set{
		keys.Required(&login.Mechanism, "mechanism", keys.Choice(Plain, ScramSHA256, ScramSHA512, OAuthBearer), "scram-sha-512",
			"All but the last need the next two keys."),
		keys.Check(func(b *keys.Block) {
			switch mechanism := b.Get("mechanism"); {
			case mechanism.Absent() || s.TLS != nil:
			case login.Mechanism == Plain:
				mechanism.Warn("sends the password in the clear: add tls: true")
			case login.Mechanism == OAuthBearer:
				mechanism.Warn("sends the token in the clear: add tls: true")
			}
		}),
	}, keys.Set{
		keys.Required(&login.Username, "username", keys.Text, "bridge", "The user."),
		keys.Required(&login.Password, "password_ref", keys.Secret, "env:BUFFERBRIDGE_KAFKA", "Its password."),
	}.When(func() bool { return login.Mechanism != OAuthBearer }, nil)...)
}

func (b *bearer) keys() keys.Set {
	return keys.Set{
		keys.Optional(&b.Token, "token_ref", keys.Secret, "A token that another program renews. It is read at each login. Give this or `oauth2`."),
		oauth.Key(&b.OAuth2),
		keys.Optional(&b.Extensions, "extensions", keys.Map(keys.MaxKeys, "extensions", keys.Text, readExtension), "SASL extensions. Temporal stores them in the clear."),
		keys.Check(func(block *keys.Block) {
			token := block.Get("token_ref")
			if token.Absent() == block.Get("oauth2").Absent() {
				block.Fail("give one of token_ref and oauth2, such as token_ref: file:kafka-token")
			}
			if !token.Absent() && b.Token == "" {
				token.Fail("is empty: name a secret, such as file:kafka-token")
			}
		}),
	}
}

// RFC 7628 defines the syntax of an extension.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[\x20-\x7e]+$`)
)

// readExtension keeps the letter case of the name, which matters to a broker.
func readExtension(name string, v keys.Value) (_, value string) {
	value = v.Text()
	if !extensionName.MatchString(name) || name == "auth" || !extensionValue.MatchString(value) {
		v.Fail("give an extension a name of letters other than auth, and a value of printable ASCII")
	}
	return name, value
}

// tokenSource implements TokenSource. It reads its secret whenever it needs it. Tokens change every few minutes,
// which is too often to restart a lane as a new password does.
type tokenSource struct {
	bearer  *bearer
	secrets secret.Store
	grants  *oauth.Source // nil if the token itself is the secret
}

// newTokenSource fails if the secret cannot be read now.
func newTokenSource(bearer *bearer, env driver.Environment) (source *tokenSource, err error) {
	source = &tokenSource{bearer: bearer, secrets: env.Secrets}
	if bearer.OAuth2 != nil {
		source.grants, err = oauth.New(bearer.OAuth2, env.Secrets, oauth.Route{Allowed: env.Egress, Proxy: http.ProxyFromEnvironment})
	} else {
		_, err = env.Secrets.Resolve(bearer.Token)
	}
	return source, err
}

func (t *tokenSource) Token(ctx context.Context) (token Token, err error) {
	token.Extensions = t.bearer.Extensions
	if t.grants != nil {
		token.Value, err = t.grants.Token(ctx)
	} else {
		token.Value, err = t.secrets.Resolve(t.bearer.Token)
	}
	return token, err
}

// TokenSource provides the tokens for SASL OAUTHBEARER.
type TokenSource interface {
	// Token is called for each new connection, and when a broker wants a connection to log in again. It is called
	// concurrently. Its errors are logged, so they must hold no secret.
	Token(ctx context.Context) (Token, error)
}

// Token is an OAuth 2 access token.
type Token struct {
	Value string
	// Extensions are SASL extensions, which are sent with the token. For example, Confluent Cloud needs logicalCluster.
	Extensions map[string]string
}

// bearerLogin wraps franz-go's OAUTHBEARER mechanism to give a clear error for a refused token. franz-go's own error
// says only "unexpected data".
type bearerLogin struct{ tokens TokenSource }

func (bearerLogin) Name() string { return "OAUTHBEARER" }

func (l bearerLogin) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	token, err := l.tokens.Token(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot get an OAuth token: %w", err)
	}
	_, greeting, err := sasloauth.Auth{Token: token.Value, Extensions: token.Extensions}.AsMechanism().Authenticate(ctx, host)
	return l, greeting, err
}

// Challenge checks the broker's response, which is empty if the broker accepts the token.
func (bearerLogin) Challenge(answer []byte) (done bool, reply []byte, err error) {
	if len(answer) > 0 {
		return false, nil, fmt.Errorf("the broker refuses the OAuth token, which may have expired or lack a scope: %w",
			kerr.SaslAuthenticationFailed)
	}
	return true, nil, nil
}
