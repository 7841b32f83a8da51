package oauth

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/schema"
)

const (
	maxScopes = 32
	maxParams = 32
)

// Key describes the oauth2 block for editors.
func Key() schema.Key {
	return schema.Block("oauth2", "Gets tokens by the client credentials grant.", schema.Keys{
		schema.Text("token_url", "The https URL that gives tokens.").Required(),
		schema.Text("client_id", "The client's id.").Required(),
		schema.Secret("client_secret_ref", "the client's secret").Required(),
		schema.List("scopes", "The scopes to ask for.", schema.Text("", "")),
		schema.Map("params", "Further parameters of the request for a token, such as audience.", schema.Text("", "")),
		schema.TLS("tls"),
	})
}

// Read reads an oauth2 block, and returns nil if there is none.
func Read(v config.Value) *config.OAuth2 {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	client := &config.OAuth2{
		TokenURL:     readTokenURL(b.Require("token_url", "https://login.example.com/oauth2/token")),
		ClientID:     b.Require("client_id", "bridge").Text(),
		ClientSecret: b.Require("client_secret_ref", "env:BUFFERBRIDGE_OAUTH").SecretRef(),
		Params:       readParams(b.Get("params")),
		TLS:          b.Get("tls").TLS(),
	}
	if client.TLS != nil && strings.HasPrefix(client.TokenURL, "http:") {
		b.Get("tls").Fail("would have no effect, since token_url begins with http://: write https://, or remove tls")
	}
	for _, scope := range b.Get("scopes").List(maxScopes) {
		client.Scopes = append(client.Scopes, scope.Text())
	}
	return client
}

// ownKeys gives the key of the block that sets a parameter.
var ownKeys = map[string]string{"client_id": "client_id", "client_secret": "client_secret_ref", "scope": "scopes"}

func readParams(v config.Value) map[string]string {
	b := v.Block()
	if b == nil || len(b.Keys()) == 0 {
		return nil
	}
	if len(b.Keys()) > maxParams {
		v.Fail("has %d parameters, and the limit is %d", len(b.Keys()), maxParams)
		return nil
	}
	params := make(map[string]string)
	for _, name := range b.Keys() {
		lower := strings.ToLower(name)
		value := b.Get(lower).Redacted()
		params[name] = value.Text()
		switch {
		case ownKeys[lower] != "":
			value.Fail("has a key of its own: use %s", ownKeys[lower])
		case params[name] == "":
			value.Fail("has no value: give it one, or remove the parameter")
		case config.LooksLikeRef.MatchString(params[name]):
			value.Warn("seems to be a reference to a secret, and would be sent as it is written")
		case config.LooksSecret.MatchString(name):
			value.Warn("seems to be a credential, and Temporal stores it in the clear")
		}
	}
	return params
}

// readTokenURL never quotes a URL that it refuses, which may hold a secret.
func readTokenURL(v config.Value) string {
	v = v.Redacted()
	if v.Absent() {
		return ""
	}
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
