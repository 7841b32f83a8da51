package oauth

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Client is an oauth2 block: a client that gets its tokens by the client credentials grant.
type Client struct {
	TokenURL     string            `json:"token_url"`
	ClientID     string            `json:"client_id"`
	ClientSecret secret.Ref        `json:"client_secret_ref"`
	Scopes       []string          `json:"scopes,omitempty"`
	Params       map[string]string `json:"params,omitempty"`
	TLS          *secret.TLS       `json:"tls,omitempty"`
}

// Key declares the block.
func Key(into **Client) keys.Key {
	return keys.Optional(into, "oauth2", keys.Pointer(keys.BlockOf((*Client).keys)).Titled("OAuth2"), "Gets tokens by the client credentials grant.")
}

func (c *Client) keys() keys.Set {
	return keys.Set{
		keys.Required(&c.TokenURL, "token_url", keys.One("", readTokenURL), "https://login.example.com/oauth2/token",
			"An `https` URL with no query. The workers' `--allow-http` must list its host."),
		keys.Required(&c.ClientID, "client_id", keys.Text, "bridge", "The client."),
		keys.Required(&c.ClientSecret, "client_secret_ref", keys.Secret, "env:BUFFERBRIDGE_OAUTH", "Its secret."),
		keys.Optional(&c.Scopes, "scopes", keys.List(32, keys.Text), "The scopes to ask for."),
		keys.Optional(&c.Params, "params", keys.Map(32, "parameters", keys.Text, readParam), "Such as `audience`. Temporal stores them in the clear."),
		keys.Optional(&c.TLS, "tls", keys.TLS, "For the token server."),
		keys.Check(func(b *keys.Block) {
			if c.TLS != nil && strings.HasPrefix(c.TokenURL, "http:") {
				b.Get("tls").Fail("would have no effect, since token_url begins with http://: write https://, or remove tls")
			}
		}),
	}
}

// ownKeys gives the key of the block that sets a parameter.
var ownKeys = map[string]string{"client_id": "client_id", "client_secret": "client_secret_ref", "scope": "scopes"}

func readParam(name string, v keys.Value) (_, value string) {
	v = v.Redacted()
	value = v.Text()
	switch own := ownKeys[strings.ToLower(name)]; {
	case own != "":
		v.Fail("has a key of its own: use %s", own)
	case value == "":
		v.Fail("has no value: give it one, or remove the parameter")
	case keys.LooksLikeRef.MatchString(value):
		v.Warn("seems to be a reference to a secret, and would be sent as it is written")
	case keys.LooksSecret.MatchString(name):
		v.Warn("seems to be a credential, and Temporal stores it in the clear")
	}
	return name, value
}

// readTokenURL never quotes a URL that it refuses, which may hold a secret.
func readTokenURL(v keys.Value) string {
	v = v.Redacted()
	text := v.Text()
	v.NamesURL(text, "")
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		v.Fail("write a URL, such as https://login.example.com/oauth2/token")
		return ""
	}
	ip, _ := netip.ParseAddr(address.Hostname()) // A name gives the zero address.
	local := ip.IsLoopback() || address.Hostname() == "localhost"
	switch {
	case address.User != nil || address.RawQuery != "":
		v.Fail("write it with no user, password or query: Temporal stores it in the clear")
	case address.Scheme != "https" && (address.Scheme != "http" || !local):
		v.Fail("write an https URL, since the client secret is sent there; http will do only on loopback")
	}
	return text
}
